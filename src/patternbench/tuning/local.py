"""Running trials in local processes. Starting a Dask cluster would take longer than many searches."""

import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager

from patternbench.tuning.trial import Trial, TrialEvaluator, TrialResult
from patternbench.utils import processes, resources

_evaluator: TrialEvaluator  # set in each worker process


def _set_evaluator(evaluator: TrialEvaluator) -> None:
    global _evaluator
    _evaluator = evaluator


def _evaluate_trial(trial: Trial) -> TrialResult:
    return _evaluator.evaluate_trial(trial)


class _Worker:
    """An executor with one process, so that a crash fails only the trial that caused it."""

    def __init__(self, evaluator: TrialEvaluator) -> None:
        self.evaluator = evaluator
        self.last_future: Future[TrialResult] | None = None
        self._start_process()

    @property
    def is_idle(self) -> bool:
        return self.last_future is None or self.last_future.done()

    def _start_process(self) -> None:
        # A new interpreter, since libraries read the thread limits on import.
        self.executor = processes.start_process_pool(1, __name__)
        self.executor.submit(_set_evaluator, self.evaluator)

    def submit_trial(self, trial: Trial) -> Future[TrialResult]:
        try:
            self.last_future = self.executor.submit(_evaluate_trial, trial)
        except BrokenExecutor:
            self._start_process()
            self.last_future = self.executor.submit(_evaluate_trial, trial)
        return self.last_future


class LocalPool:
    """A `WorkerPool` of ``worker_count`` processes, each with a copy of ``evaluator``."""

    crash_error = BrokenExecutor

    def __init__(self, evaluator: TrialEvaluator, worker_count: int) -> None:
        self.workers = [_Worker(evaluator) for _ in range(worker_count)]

    def get_capacity(self) -> int:
        return len(self.workers)

    def submit_trial(self, trial: Trial) -> Future[TrialResult]:
        return next(worker for worker in self.workers if worker.is_idle).submit_trial(trial)


@contextmanager
def start_local_pool(evaluator: TrialEvaluator, worker_count: int) -> Iterator[LocalPool]:
    """Start ``worker_count`` processes that divide the cores equally, and kill them on exit."""
    threads_per_worker = max(1, resources.get_thread_count() // worker_count)
    os.environ.update(dict.fromkeys(resources.THREAD_LIMIT_VARIABLES, str(threads_per_worker)))
    pool = LocalPool(evaluator, worker_count)
    try:
        yield pool
    finally:
        for worker in pool.workers:  # trials are still running after a timeout
            worker.executor.kill_workers()
