"""The `embed` step beside timm on channels-last PyTorch, and the starter beside a fine-tuned MobileNetV3."""

import csv
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from helpers.backbones import create_timm_model
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.images.decode import read_image
from patternbench.images.resize import fit_to_shape
from patternbench.model.config import ExperimentConfig
from patternbench.preprocessing.embed import Embed
from patternbench.preprocessing.embed.backbones import HUB_BACKBONES
from patternbench.scaffold.starter_pretrained import design_pretrained
from patternbench.training.cross_validation import cross_validate, split_folds
from patternbench.training.folds import make_fold_masks
from patternbench.training.trainer import fit_model, train_model
from patternbench.utils.fs import get_cache_directory
from patternbench.utils.parallel import map_in_threads
from timing import measure_process, print_table, select_cases, time_command, time_functions

PLANTDOC = Path(os.environ.get("PATTERNBENCH_DATA", ""), "plantdoc").resolve()


def list_photos(split_name):
    paths = sorted((PLANTDOC / split_name).glob("*/*.jpg"))
    return paths, np.unique([path.parent.name for path in paths], return_inverse=True)[1]


def read_photos(paths):
    def read_photo(path):
        return fit_to_shape(read_image(str(path), 256, True), (256, 256, 3))

    return np.array(list(map_in_threads(read_photo, paths, "reading")))


def read_batch_for_torch(paths):
    import torch

    def read_photo(path):
        return np.asarray(Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        pixels = torch.from_numpy(np.array(list(pool.map(read_photo, paths)))).float()
    pixels.sub_(255 * torch.tensor([0.485, 0.456, 0.406])).div_(255 * torch.tensor([0.229, 0.224, 0.225]))
    return pixels.permute(0, 3, 1, 2)  # channels last in memory


def load_torch_model(name):
    import torch

    return create_timm_model(name, HUB_BACKBONES[name].fetch_weights()).to(memory_format=torch.channels_last)


def features():
    """Images a second from JPEG files to vectors, without the cache. timm gets the better of two batch sizes."""
    import torch

    os.environ["PATTERNBENCH_EMBEDDING_CACHE_MB"] = "0"
    rows = []
    for name, precision, count in [("mobilenetv3", "float32", 256), ("dinov2-small", "int8", 32)]:
        paths = list_photos("train")[0][::9][:count]
        model = load_torch_model(name)
        step = Embed(name, precision=precision)

        @torch.inference_mode()
        def run_timm(batch_size, model=model, paths=paths):
            return [model(read_batch_for_torch(batch)) for batch in batched(paths, batch_size, strict=False)]

        contenders = {"ours": lambda step=step, paths=paths: step.fit_transform(read_photos(paths))}
        contenders |= {size: lambda size=size, run=run_timm: run(size) for size in (8, 32)}
        ours, *peers = time_functions(contenders).values()
        rows.append(
            [f"{name}, {precision}", f"{count / ours:.1f}", f"{count / min(peers):.1f}", f"{min(peers) / ours:.2f}x"]
        )
    print_table("Images a second at 224", ["Backbone", "patternbench", "timm", "Ratio"], rows)
    del os.environ["PATTERNBENCH_EMBEDDING_CACHE_MB"]


def precision():
    """The starter's five-fold accuracy on PlantDoc's training photos, with each precision."""
    paths, labels = list_photos("train")
    data = Split(read_photos(paths), labels, DatasetMetadata(list(map(str, np.unique(labels)))))
    step = {"model": "dinov2-small", "layers": [11, 12], "pooling": ["global", "mean", "deviation"]}
    rows = []
    for name in ("int8", "float32"):
        steps = [{"embed": step | {"precision": name}}, "standardise"]
        configs = [
            ExperimentConfig("", "bayes", steps, {"pooling": 1, "shrinkage": 0.6}, {"seed": seed}) for seed in range(3)
        ]
        rows.append([name, f"{np.mean([train_model(config, data).validation['score'] for config in configs]):.2%}"])
    print_table("DINOv2's validation accuracy, mean of three fold assignments", ["Precision", "Accuracy"], rows)


def fine_tune():
    """Three epochs of AdamW with a one-cycle schedule and flips, on all layers of MobileNetV3."""
    import torch

    start = time.perf_counter()
    torch.manual_seed(0)
    paths, labels = list_photos("train")
    model = load_torch_model("mobilenetv3")
    model.reset_classifier(int(labels.max()) + 1)
    optimiser = torch.optim.AdamW(model.train().parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=3 * (len(paths) // 32))
    for _ in range(3):
        for indices in torch.randperm(len(paths)).split(32)[: len(paths) // 32]:
            pixels = read_batch_for_torch([paths[index] for index in indices])
            logits = model(pixels.flip(3) if torch.rand(1) < 0.5 else pixels)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels)[indices]).backward()
            optimiser.step()
            schedule.step()
    paths, labels = list_photos("test")
    with torch.inference_mode():
        logits = torch.cat([model.eval()(read_batch_for_torch(batch)) for batch in batched(paths, 32, strict=False)])
    row = [f"{np.mean(logits.argmax(1).numpy() == labels):.1%}", f"{time.perf_counter() - start:.0f} s"]
    print_table("MobileNetV3 fine-tuned in PyTorch on PlantDoc", ["Accuracy", "Time"], [row])


def project():
    """A PlantDoc project from an empty cache, and its pretrained starter after ten more photos."""
    with TemporaryDirectory() as directory:
        root = Path(directory)
        shutil.copytree(PLANTDOC, root / "plantdoc")
        added_paths = sorted((root / "plantdoc/train").glob("*/*.jpg"))[::234]
        for path in added_paths:
            path.rename(root / path.name)
        options = {"cwd": root / "project", "PATTERNBENCH_CACHE": str(root / "cache")}
        if (kernels := get_cache_directory() / "kernels").exists():
            shutil.copytree(kernels, root / "cache/kernels")
        (root / "project").mkdir()
        commands = {
            "init": ("patternbench", "init", ".", "--data", root / "plantdoc"),
            "The pretrained starter": ("dvc", "repro", "evaluate@plantdoc_pretrained"),
            "The other stages": ("dvc", "repro"),
        }
        rows = []
        for name, command in commands.items():
            seconds, megabytes = measure_process(*command, **options)
            rows.append([name, f"{seconds:.1f} s", f"{megabytes:.0f} MB"])
        for path in added_paths:
            (root / path.name).rename(path)
        seconds = time_command(*commands["The pretrained starter"], **options)
        rows.append(["The pretrained starter after ten more photos", f"{seconds:.1f} s", ""])
        accuracy = json.loads((root / "project/metrics.json").read_text())["plantdoc_pretrained"]["accuracy"]
    print_table(f"PlantDoc: accuracy {accuracy:.1%}", ["Command", "Time", "Memory"], rows)


def tiles():
    """Five folds by part of the magnetic tiles. The starter is chosen anew on each fold's training photos."""
    with (PLANTDOC.parent / "magnetic-tiles-parts.csv").open() as file:
        rows = list(csv.DictReader(file))
    photos = [read_image(str(PLANTDOC.parent / "magnetic-tiles" / row["file"]), 384, False) for row in rows]
    classes, labels = np.unique([row["file"].partition("/")[0] for row in rows], return_inverse=True)
    parts = np.array([int(row["part"]) for row in rows])
    images = np.array([fit_to_shape(photo, (384, 384)) for photo in photos])
    data = Split(images, labels, DatasetMetadata(classes.tolist(), "balanced_accuracy"), parts)

    def fit_starter(fold):
        block, _ = design_pretrained(fold.train, print)
        return fit_model(ExperimentConfig("", **block), fold.train)

    result = cross_validate(fit_starter, split_folds(data, make_fold_masks(labels, parts, 5, seed=0)))
    print_table("Magnetic tiles, five folds by part", ["Balanced accuracy"], [[f"{result.score:.1%}"]])


def main(only):
    for case in select_cases([features, precision, fine_tune, project, tiles], only):
        case()
