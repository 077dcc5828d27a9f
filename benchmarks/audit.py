"""`patternbench audit`: planted wrong labels, its precision beside cleanlab's, and its time."""

import json
import os
import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from helpers.projects import Project, run_command
from helpers.synthetic_images import save_image
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.evaluation.audit import FOLD_COUNT, audit_labels
from patternbench.model.config import ExperimentConfig
from patternbench.preprocessing.embed import Embed
from pretrained import list_photos, read_photos
from timing import measure_process, print_table, select_cases

NEU = Path(os.environ.get("PATTERNBENCH_DATA", ""), "neu").resolve()
BAYES = {"classifier": "bayes", "options": {"shrinkage": 0.6, "pooling": 1.0}}
NOISE_SEEDS = (0, 1, 2)  # the cut-off and alpha were chosen on the seeds 100 and 101


def plant_labels(labels, count, seed):
    """Return ``labels`` with ``count`` of them changed to another class, uniformly at random."""
    rng = np.random.default_rng(seed)
    indices = rng.choice(len(labels), count, replace=False)
    class_count = labels.max() + 1
    noisy_labels = labels.copy()
    noisy_labels[indices] = (labels[indices] + rng.integers(1, class_count, count)) % class_count
    return noisy_labels


def create_project(root, steps):
    """Return a project whose data set `images` is ingested from ``root``/images. No model is trained."""
    project = Project(root / "project")
    run_command("patternbench", "init", project.root)
    datasets = {"ingest": {"images": {"path": str(root / "images")}}}
    experiments = {"bayes": {"dataset": "images", "preprocess": steps, **BAYES}}
    project.write("params.yaml", json.dumps({"datasets": datasets, "experiments": experiments}))
    project.repro("ingest@images", program="patternbench")
    return project


def neu():
    """Thirty of NEU's files in a wrong class directory, through the command."""
    sources = sorted(NEU.glob("*.jpg"))
    classes, labels = np.unique([source.stem.rpartition("_")[0] for source in sources], return_inverse=True)
    steps = [{"embed": {"model": "mobilenetv3", "layers": [5, 6], "pooling": ["mean", "deviation"]}}, "standardise"]
    with TemporaryDirectory() as directory:
        for source, label in zip(sources, plant_labels(labels, 30, seed=0), strict=True):
            class_directory = Path(directory, "images", classes[label])
            class_directory.mkdir(parents=True, exist_ok=True)
            source.copy_into(class_directory)
        output = create_project(Path(directory), steps).run("patternbench", "audit", "images", "--format", "json")
    findings = json.JSONDecoder().raw_decode(output)[0]
    suspects = [finding for finding in findings if finding["issue"] == "label"]
    true_classes = [Path(finding["path"]).stem.rpartition("_")[0] for finding in suspects]
    planted = [(name, row) for name, row in zip(true_classes[:40], suspects, strict=False) if name != row["label"]]
    row = [len(suspects), len(planted), sum(name == row["suggested"] for name, row in planted)]
    print_table("30 wrong labels in NEU", ["Labels listed", "Planted, in the first 40", "Right suggestions"], [row])


def rank_with_cleanlab(features, labels):
    """Return cleanlab's label issues, and its ranking of all samples, from out-of-fold logistic regression."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    # alpha=100 gives cleanlab a higher precision than the default, 1.
    classifier = make_pipeline(StandardScaler(), LogisticRegression(alpha=100, max_iter=1000))
    folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
    probabilities = cross_val_predict(classifier, features, labels, cv=folds, method="predict_proba")
    issues = find_label_issues(labels, probabilities, return_indices_ranked_by="self_confidence", n_jobs=1)
    return issues, np.argsort(get_label_quality_scores(labels, probabilities))


def plantdoc():
    """5% of PlantDoc's training labels changed. Only these count as wrong, although the data has errors of its own."""
    paths, labels = list_photos("train")
    step = Embed("dinov2-small", precision="int8", layers=[11, 12], pooling=["global", "mean", "deviation"])
    features = step.fit_transform(read_photos(paths))
    metadata = DatasetMetadata(list(map(str, np.unique(labels))))
    config = ExperimentConfig("", preprocess=["standardise"], **BAYES)
    planted_count = round(0.05 * len(labels))
    rows = []
    for seed in NOISE_SEEDS:
        noisy_labels = plant_labels(labels, planted_count, seed)
        is_planted = noisy_labels != labels
        ours = audit_labels(config, Split(features, noisy_labels, metadata))
        suspects = ours.select_suspects()
        issues, ranking = rank_with_cleanlab(features, noisy_labels)
        lists = {
            "Each one's own list": (suspects, issues),
            "As many as planted": (ours.ranking[:planted_count], ranking[:planted_count]),
            "As many as we list": (suspects, ranking[: len(suspects)]),
            "As many as cleanlab lists": (ours.ranking[: len(issues)], issues),
        }
        for name, pair in lists.items():
            cells = [f"{is_planted[rows].mean():.1%} ({is_planted[rows].sum()} of {len(rows)})" for rows in pair]
            rows.append([name, seed, *cells])
    title = f"Precision with {planted_count} wrong labels in PlantDoc"
    print_table(title, ["List", "Seed", "patternbench", "cleanlab"], sorted(rows))


def scale():
    """Generated 32x32 files in ten classes, with 1% wrong labels."""
    rng = np.random.default_rng(0)
    patterns = rng.integers(100, size=(10, 32, 32))
    rows = []
    for count in (1_000, 10_000):
        labels = np.arange(count) % len(patterns)
        with TemporaryDirectory() as directory:
            for index, label in enumerate(plant_labels(labels, count // 100, seed=0)):
                image = patterns[labels[index]] + rng.integers(156, size=(32, 32))
                save_image(image.astype(np.uint8), Path(directory, "images", str(label), f"{index}.png"))
            project = create_project(Path(directory), [{"resize": 16}, "standardise"])
            for options in ([], ["--html", "audit.html"]):
                start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                seconds, megabytes = measure_process("patternbench", "audit", "images", *options, cwd=project.root)
                cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
                cells = [f"{seconds:.1f} s", f"{cpu_seconds:.1f} s", f"{megabytes:.0f} MB"]
                rows.append([f"{count:,}", "Page" if options else "Table", *cells])
    print_table("patternbench audit", ["Images", "Output", "Time", "CPU time", "Memory"], rows)


def main(only):
    for case in select_cases([neu, plantdoc, scale], only):
        case()
