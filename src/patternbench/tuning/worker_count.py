"""The number of local worker processes that a search can use."""

import logging
from contextlib import suppress

import numpy as np

from patternbench.model.config import ExperimentConfig
from patternbench.training import trainer
from patternbench.tuning.experiments import list_input_variants
from patternbench.tuning.search import Search
from patternbench.tuning.trial import TrialEvaluator
from patternbench.utils import resources

_PROCESS_BYTES = 400 * 2**20  # the interpreter, the libraries, compiled kernels and a typical model
_BACKBONE_BYTES = 400 * 2**20
_MAX_EMBEDDING_LENGTH = 4096
_FIT_BYTES_PER_FEATURE = 16  # two float64 copies

_logger = logging.getLogger("patternbench")


def choose_worker_count(search: Search, remaining_trial_count: int, requested_count: int | None) -> int:
    """Return the smallest of ``requested_count``, ``remaining_trial_count`` and the CPU and memory limits, or 1."""
    cpu_count = resources.count_cpus()
    worker_count = max(1, min(requested_count or resources.get_thread_count(), remaining_trial_count))
    if worker_count > cpu_count:
        _logger.warning(f"Reducing the worker count from {worker_count} to the CPU count, {cpu_count}.")
        worker_count = cpu_count
    if worker_count == 1:
        return 1
    configs = list_input_variants(search.config, search.space)
    worker_bytes = max(estimate_worker_memory(search.evaluator, config) for config in configs)
    available_bytes = resources.read_available_memory()
    memory_limited_count = max(1, available_bytes // worker_bytes)
    if memory_limited_count < worker_count:
        _logger.warning(
            f"Memory limits the worker count to {memory_limited_count} instead of {worker_count}: "
            f"each worker needs about {worker_bytes / 2**30:.1f} GB, and {available_bytes / 2**30:.1f} GB is available."
        )
    return min(worker_count, memory_limited_count)


def estimate_worker_memory(evaluator: TrialEvaluator, config: ExperimentConfig) -> int:
    """Estimate the peak bytes of a process in which ``evaluator`` runs a trial of ``config``."""
    images = evaluator.data.images
    fixed_bytes = _PROCESS_BYTES + 2 * images.nbytes  # the training split, and its pickle while it is received
    sample_length = images[0].size
    item_size = images.itemsize
    if config.find_step("embed") is not None:  # loading the backbone to measure its output would be slow
        fixed_bytes += _BACKBONE_BYTES
        sample_length = _MAX_EMBEDDING_LENGTH
        item_size = 4
    else:
        with suppress(Exception):  # the trial reports the error
            _, remaining_config, features = trainer.apply_stateless_steps(config, evaluator.data[np.arange(1)])
            sample_length = features.images.size
            item_size = max(features.images.itemsize, 4 if remaining_config.preprocess else 1)
    copy_count = 1 + len(evaluator.validation_masks)  # the features, and a copy for each cached fold
    fit_bytes = 0 if config.classifier == "network" else _FIT_BYTES_PER_FEATURE  # a network converts one batch
    return fixed_bytes + len(images) * sample_length * (copy_count * item_size + fit_bytes)
