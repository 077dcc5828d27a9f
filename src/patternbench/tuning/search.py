"""The search loop: sample trials, evaluate them on workers, and store each result as it arrives."""

import hashlib
import math
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import optuna

from patternbench.core.exceptions import InputError
from patternbench.datasets.split import Split
from patternbench.model.config import ExperimentConfig
from patternbench.training import trainer
from patternbench.training.search_space import SearchSpace, get_option, replace_options
from patternbench.tuning.study import Study
from patternbench.tuning.trial import Trial, TrialEvaluator, TrialResult, hash_trial_code


class WorkerPool(Protocol):
    """Local processes, or the workers of a Dask cluster."""

    @property
    def crash_error(self) -> type[Exception]:
        """The exception that a trial's future raises if its worker process died."""

    def get_capacity(self) -> int:
        """Return the number of trials that can run concurrently."""

    def submit_trial(self, trial: Trial) -> Future[TrialResult]:
        """Start evaluating ``trial``."""


class Search:
    """A search of ``space`` around ``config``, validated on ``data`` with the experiment's validation settings.

    It resumes the journal at ``journal_path`` if the configuration, space, data and code are unchanged.
    """

    def __init__(self, config: ExperimentConfig, space: SearchSpace, data: Split, journal_path: Path) -> None:
        self.config = config
        self.space = space
        self.journal_path = journal_path
        validation = config.get_validation_config()
        if validation.folds == 0:  # trials cannot be ranked without validation
            validation = replace(validation, folds=None)
        masks = trainer.make_validation_masks(validation, data)
        if not masks:
            raise InputError("cannot validate: expected a class with at least 2 training images or groups; got none")
        self.evaluator = TrialEvaluator(data, masks)
        data_key = (data.compute_content_hash(), data.images.shape, data.metadata)
        inputs = (config, space, data_key, hash_trial_code(config.classifier))
        input_hash = hashlib.sha256(repr(inputs).encode() + np.packbits(masks).tobytes()).hexdigest()[:16]
        self._study = Study(journal_path, input_hash, space)

    @property
    def results(self) -> list[TrialResult]:
        """The finished trials, in completion order."""
        return self._study.results

    @property
    def baseline(self) -> TrialResult | None:
        """The result of the experiment's current options, once that trial has finished."""
        return next((result for result in self.results if not result.values), None)

    def list_complete_results(self) -> list[TrialResult]:
        """Return the results that have a score, with the baseline first so that it wins ties."""
        complete = [result for result in self.results if result.state == "complete"]
        return sorted(complete, key=lambda result: bool(result.values))

    def get_best_result(self) -> TrialResult:
        """Return the result with the highest score, or raise `InputError` if no trial completed."""
        complete = self.list_complete_results()
        if not complete:
            raise InputError(f"every trial failed, the last with: {self.results[-1].error}")
        return max(complete, key=lambda result: result.score or 0)

    def get_option_values(self, result: TrialResult) -> dict[str, Any]:
        """Return the value of each option of the space in ``result``, which may be the baseline."""
        return result.values or {name: get_option(self.config, name) for name in self.space}

    def run_trials(self, pool: WorkerPool, trial_count: int, timeout: float | None) -> Iterator[TrialResult]:
        """Yield results until there are ``trial_count`` in total or ``timeout`` seconds have elapsed.

        The baseline trial always finishes, even after the timeout.
        """
        deadline = time.monotonic() + (timeout or math.inf)
        running: dict[Future[TrialResult], tuple[optuna.Trial | None, dict[str, Any]]] = {}
        if self.baseline is None:
            future = pool.submit_trial(Trial(self.config))
            running[future] = (None, {})

        def count_remaining_trials() -> int:
            return trial_count - len(self.results) if time.monotonic() < deadline else 0

        while self.baseline is None or count_remaining_trials() > 0:
            for _ in range(min(pool.get_capacity(), count_remaining_trials()) - len(running)):
                sampled_trial, values = self._study.sample_trial()
                trial = Trial(replace_options(self.config, values), values, self._compute_pruning_thresholds())
                running[pool.submit_trial(trial)] = (sampled_trial, values)
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                optuna_trial, values = running.pop(future)
                try:
                    result = future.result()
                except pool.crash_error:
                    result = TrialResult(values, "failed", error="its worker died, possibly out of memory")
                if optuna_trial is None:
                    self._study.add_trial(self.get_option_values(result), result)
                else:
                    self._study.finish_trial(optuna_trial, result)
                yield result

    def _compute_pruning_thresholds(self) -> list[float]:
        """After the first quarter of the epochs, prune above an error rate of 2 * median error rate + 0.01."""
        curves = [result.learning_curve for result in self.list_complete_results() if result.learning_curve]
        if len(curves) < 3:
            return []
        epoch_count = min(map(len, curves))
        median_scores = np.median([curve[:epoch_count] for curve in curves], axis=0)  # (epoch_count,)
        thresholds = 2 * median_scores - 1.01
        thresholds[: epoch_count // 4] = 0
        return thresholds.tolist()
