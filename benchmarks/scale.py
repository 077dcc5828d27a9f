"""Each dimension at the usual size and at ten times that, through `dvc repro` and `patternbench repro`."""

import json
import tempfile
from pathlib import Path

import numpy as np

from helpers import synthetic_images
from helpers.projects import Project, run_command
from timing import load_public_dataset, measure_process, print_table

INGESTED_DATASETS = {"ingest": {"custom": {"path": "data/custom"}}}
BAYES = {"dataset": "custom", "preprocess": [{"pca": 40}], "classifier": "bayes"}


def generate_noisy_digits(count):
    train = load_public_dataset("mnist").train
    rng = np.random.default_rng(0)
    indices = np.arange(count) % len(train.labels)
    return train.images[indices] ^ rng.integers(64, size=(count, 28, 28), dtype=np.uint8), train.labels[indices]


# Each case writes its data to `directory`, and returns a title and the `datasets` and `experiments` params.


def create_images_case(directory, scale):
    X, y = generate_noisy_digits(60_000 * scale)
    test = load_public_dataset("mnist").test
    directory.mkdir()
    np.savez(directory / "digits.npz", x_train=X, y_train=y, x_test=test.images, y_test=test.labels)
    layers = [{"conv": {"filters": 8, "size": 3}}, "relu", {"max_pool": 2}, {"dense": 128}, "relu"]
    network = {"dataset": "custom", "classifier": "network", "options": {"layers": layers, "epochs": 1}}
    return f"{len(X):,} images", INGESTED_DATASETS, {"network": network}


def create_files_case(directory, scale):
    for index, (image, label) in enumerate(zip(*generate_noisy_digits(10_000 * scale), strict=True)):
        synthetic_images.save_image(image, directory / str(label) / f"{index}.png")
    return f"{10_000 * scale:,} files", INGESTED_DATASETS, {"bayes": BAYES}


def create_classes_case(directory, scale):
    rng = np.random.default_rng(0)
    for label, pattern in enumerate(rng.integers(100, size=(50 * scale, 24, 24))):
        for index in range(20):
            image = pattern + rng.integers(156, size=pattern.shape)
            synthetic_images.save_image(image.astype(np.uint8), directory / f"class{label}" / f"{index}.png")
    experiments = {"bayes": BAYES, "network": {"dataset": "custom", "classifier": "network"}}
    return f"{50 * scale} classes", INGESTED_DATASETS, experiments


def create_experiments_case(directory, scale):
    experiments = {
        f"bayes{index}": {"dataset": "digits", "classifier": "bayes", "options": {"shrinkage": (index + 1) / 250}}
        for index in range(20 * scale)
    }
    return f"{len(experiments)} experiments", {"fetch": {"digits": {"source": "digits"}}}, experiments


CASES = {
    "images": create_images_case,
    "files": create_files_case,
    "classes": create_classes_case,
    "experiments": create_experiments_case,
}


def format_cells(measurements):
    return [f"{seconds:.1f} s, {megabytes:,.0f} MB" for seconds, megabytes in measurements]


def measure_case(case_name, scale, program):
    """Yield the table rows of one case at ``scale`` times its usual size, run by ``program``."""
    with tempfile.TemporaryDirectory() as temporary:
        project = Project(Path(temporary, "project"))
        run_command("patternbench", "init", project.root)
        title, datasets, experiments = CASES[case_name](project.root / "data/custom", scale)
        project.write("params.yaml", json.dumps({"datasets": datasets, "experiments": experiments}))
        [data_stage] = datasets
        target_lists = [[data_stage], [], []]
        measurements = [measure_process(program, "repro", *targets, cwd=project.root) for targets in target_lists]
        if case_name == "experiments":
            measurements.append(measure_option_change(project, program))
        yield [title, program, *format_cells(measurements)]
        if case_name == "experiments" and program != "dvc":
            measurements = [measure_process("dvc", "repro", cwd=project.root), measure_option_change(project, "dvc")]
            yield [title, "dvc", "", "", *format_cells(measurements)]


def measure_option_change(project, program):
    project.edit('"shrinkage": 0.0', '"shrinkage": 0.00')
    return measure_process(program, "repro", cwd=project.root)


def main(only=()):
    for case_name in CASES:
        if only and case_name not in only:
            continue
        runs = [(1, "dvc"), (10, "dvc")]
        headers = ["Size", "Through", "Reading the data", "The other stages", "Nothing to do"]
        if case_name == "experiments":  # the time of a first `dvc repro` is quadratic in their number
            runs = [(1, "dvc"), (2, "dvc"), (1, "patternbench"), (10, "patternbench")]
            headers.append("One option changed")
        rows = [row for scale, program in runs for row in measure_case(case_name, scale, program)]
        print_table(case_name, headers, rows)
