import numpy as np
from PIL import Image
from sklearn.neighbors import NearestCentroid

from helpers.projects import Project, run_command
from patternbench.datasets.split import DatasetMetadata, Split, join_splits
from patternbench.model.model import Model


def test_refit_trains_on_both_splits_and_changes_no_result(project, digits, tmp_path):
    path = tmp_path / "final.npz"
    for _ in range(2):
        assert "1,257 training and 540 test" in project.run("patternbench", "refit", "nearest", path)
    assert project.run("git", "status", "--porcelain") == ""

    model = Model.load(path)
    splits = (digits.train, digits.test)
    X = np.concatenate([split.images.reshape(-1, 64) for split in splits])
    expected = NearestCentroid().fit(X, np.concatenate([split.labels for split in splits])).centroids_
    np.testing.assert_allclose(model.classifier.means_.reshape(10, 64), expected)
    assert model.includes_test_data
    assert not Model.load(project.root / "models/nearest.npz").includes_test_data
    assert "was trained on its test split" in project.run("patternbench", "evaluate", path, ok=False)


def test_refit_overwrites_no_other_file_and_needs_current_data(project):
    project.write("mine.npz", "data")
    assert "did not write" in project.run("patternbench", "refit", "nearest", "mine.npz", ok=False)
    assert project.read("mine.npz") == "data"
    assert "pipeline's models" in project.run("patternbench", "refit", "nearest", "models/nearest.npz", ok=False)
    project.edit("test_size: 0.3", "test_size: 0.2")
    assert "is stale" in project.run("patternbench", "refit", "nearest", "final.npz", ok=False)


def test_refit_reads_image_files_and_evaluate_warns_of_them(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(16):
        path = tmp_path / "pictures" / "ab"[index % 2] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 100 + 100 * (index % 2), (10, 10), np.uint8)).save(path)
    run_command("patternbench", "init", tmp_path / "project", "--data", tmp_path / "pictures")
    project = Project(tmp_path / "project")
    project.repro("ingest@pictures")
    project.run("patternbench", "refit", "pictures_min_distance", "final.npz")
    assert "trained on 16 of" in project.run("patternbench", "evaluate", "final.npz", tmp_path / "pictures")


def test_joined_splits_share_no_group():
    metadata = DatasetMetadata(["a"])
    train = Split(np.zeros((3, 2)), np.zeros(3, int), metadata, np.array([0, 0, 1]))
    test = Split(np.ones((2, 2)), np.zeros(2, int), metadata)
    assert join_splits(train, test).groups.tolist() == [0, 0, 1, 2, 3]
