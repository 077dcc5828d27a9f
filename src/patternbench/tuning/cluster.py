"""Running trials on the workers of a Dask scheduler."""

import logging
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any

import dask
from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from distributed.comm import CommClosedError

from patternbench.core.exceptions import InputError
from patternbench.tuning.trial import Trial, TrialEvaluator, TrialResult, hash_trial_code
from patternbench.utils.modules import hash_modules

_CONNECT_TIMEOUT = 10  # seconds, for the scheduler and again for its first worker


class _EvaluatorPlugin(WorkerPlugin):
    """Carries ``evaluator``. The scheduler sends a plugin once to each worker, including those that join later."""

    def __init__(self, evaluator: TrialEvaluator) -> None:
        self.evaluator = evaluator


def _evaluate_trial(plugin_name: str, code_hash: str, trial: Trial) -> TrialResult:
    worker = get_worker()
    _require_code_hash(f"the worker at {worker.address}", hash_trial_code(trial.config.classifier), code_hash)
    return worker.plugins[plugin_name].evaluator.evaluate_trial(trial)  # type: ignore[attr-defined]


def _require_code_hash(process_name: str, code_hash: str | Exception, expected: str) -> None:
    """Raise `InputError` unless ``code_hash``, the result of a `_make_code_hasher` function, is ``expected``."""
    if code_hash == expected:
        return
    if isinstance(code_hash, Exception):
        problem = f"cannot import patternbench: {code_hash}"
    else:
        problem = f"has another version of patternbench: got the source hash {code_hash}; expected {expected}"
    raise InputError(
        f"{process_name} {problem}. "
        "Install this project's requirements.txt there, add the project's src/ to PYTHONPATH, and restart it"
    )


def _make_code_hasher(hash_function: Callable[[Any], str], argument: Any) -> Callable[[], str | Exception]:
    """Return a function that calls a remote process's own ``hash_function``, and returns the hash or the error."""
    module_name = hash_function.__module__
    function_name = hash_function.__name__

    # A nested function is pickled by value, so it also runs in a process that lacks this module.
    def hash_remote_code() -> str | Exception:
        try:
            return getattr(import_module(module_name), function_name)(argument)
        except Exception as error:  # converted, since the client may lack the class of the exception
            return ImportError(f"{type(error).__name__}: {error}")

    return hash_remote_code


class ClusterPool:
    """A `WorkerPool` of the workers of ``client``, which must all have the same source for ``classifier``."""

    crash_error = KilledWorker

    def __init__(self, client: Client, classifier: str) -> None:
        self.client = client
        self.executor = client.get_executor(pure=False)
        self.code_hash = hash_trial_code(classifier)
        self.plugin_name = f"patternbench-{uuid.uuid4()}"

        # The scheduler unpickles the plugin and the trials, so it needs the package, but not the classifier.
        hasher = _make_code_hasher(hash_modules, [__name__])
        scheduler_name = f"the scheduler at {client.scheduler.address}"
        _require_code_hash(scheduler_name, client.run_on_scheduler(hasher), hash_modules([__name__]))
        hasher = _make_code_hasher(hash_trial_code, classifier)
        for address, code_hash in client.run(hasher).items():
            _require_code_hash(f"the worker at {address}", code_hash, self.code_hash)

    def get_capacity(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def submit_trial(self, trial: Trial) -> Future[TrialResult]:
        return self.executor.submit(_evaluate_trial, self.plugin_name, self.code_hash, trial)


@contextmanager
def connect_cluster_pool(evaluator: TrialEvaluator, classifier: str, address: str) -> Iterator[ClusterPool]:
    """Connect to the scheduler at ``address``, and send ``evaluator`` to its workers until exit."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}))
        # These log tracebacks for the errors that are handled below.
        for name in ("distributed", "distributed.client", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            client = stack.enter_context(Client(address, timeout=_CONNECT_TIMEOUT))
            client.wait_for_workers(1, _CONNECT_TIMEOUT)
        except (OSError, ValueError) as error:
            raise InputError(f"found no Dask scheduler with a worker at {address} ({error})") from None
        pool = ClusterPool(client, classifier)
        client.register_plugin(_EvaluatorPlugin(evaluator), pool.plugin_name)
        try:
            yield pool
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise InputError(f"lost the scheduler at {address}. Run the command again to resume") from None
        finally:
            if client.status == "running":
                with suppress(CommClosedError):
                    client.unregister_worker_plugin(pool.plugin_name)
