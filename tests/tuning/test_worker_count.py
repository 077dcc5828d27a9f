from dataclasses import replace

import pytest

from patternbench.model.config import ExperimentConfig
from patternbench.utils import resources

pytest.importorskip("optuna", reason="needs the 'tune' extra")

from patternbench.tuning.search import Search
from patternbench.tuning.worker_count import choose_worker_count, estimate_worker_memory


@pytest.fixture
def search(digits, tmp_path):
    return Search(ExperimentConfig("digits", "bayes"), {"ridge": [1, 2]}, digits.train, tmp_path / "search.journal")


@pytest.mark.parametrize(
    ("remaining_trial_count", "requested_count", "memory_in_workers", "expected", "message"),
    [
        (30, None, 100, 8, ""),
        (3, None, 100, 3, ""),
        (3, 6, 100, 3, ""),
        (0, None, 100, 1, ""),  # only the baseline trial remains
        (30, 2, 100, 2, ""),
        (30, 20, 100, 8, "from 20 to the CPU count, 8"),
        (30, None, 5.5, 5, "Memory limits the worker count to 5 instead of 8"),
        (30, 4, 0.5, 1, "Memory limits the worker count to 1 instead of 4"),
    ],
)
def test_the_worker_count_is_the_smallest_limit(
    search, monkeypatch, caplog, remaining_trial_count, requested_count, memory_in_workers, expected, message
):
    available_bytes = int(memory_in_workers * estimate_worker_memory(search.evaluator, search.config))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(resources, "count_cpus", lambda: 8)
    monkeypatch.setattr(resources, "read_available_memory", lambda: available_bytes)
    assert choose_worker_count(search, remaining_trial_count, requested_count) == expected
    assert message in caplog.text if message else not caplog.text


def test_the_memory_estimate_includes_the_features_of_every_fold(search):
    small_bytes, large_bytes = (
        estimate_worker_memory(search.evaluator, replace(search.config, preprocess=[{"resize": size}]))
        for size in (8, 256)
    )
    assert large_bytes - small_bytes > 5 * len(search.evaluator.data.images) * 256**2
