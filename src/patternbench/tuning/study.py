"""An Optuna study in a journal file: it samples values with TPE, and stores each trial's result."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from patternbench.training.search_space import Domain, Range, SearchSpace
from patternbench.tuning.trial import TrialResult

_OPTUNA_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Study:
    """Resumes the study ``name`` in the journal at ``path``, or adds it to the journal.

    The caller must hold an exclusive lock for ``path``. ``results`` lists the finished trials in completion order.
    """

    def __init__(self, path: Path, name: str, space: SearchSpace) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space = space
        self._distributions = {option: _create_distribution(domain) for option, domain in space.items()}
        self._study = _load_or_create_study(path, name)
        for trial in self._study.get_trials(states=[TrialState.RUNNING]):  # left by an interrupted search
            self._study.tell(trial.number, state=TrialState.FAIL)
        records = [trial.user_attrs["record"] for trial in self._study.trials if "record" in trial.user_attrs]
        records.sort(key=lambda record: record["index"])
        self.results = [TrialResult(**record["result"]) for record in records]
        # The seed changes on resuming, so that the initial random samples are not repeated.
        self._study.sampler = optuna.samplers.TPESampler(seed=len(self.results))

    def sample_trial(self) -> tuple[optuna.Trial, dict[str, Any]]:
        """Return a running trial for `finish_trial`, and its option values."""
        trial = self._study.ask(self._distributions)
        return trial, {name: _decode_param(self._space[name], param) for name, param in trial.params.items()}

    def finish_trial(self, trial: optuna.Trial, result: TrialResult) -> None:
        """Store ``result`` for a ``trial`` from `sample_trial`."""
        trial.set_user_attr("record", self._create_record(result))
        self._study.tell(trial, result.score, _OPTUNA_STATES[result.state])
        self.results.append(result)

    def add_trial(self, values: dict[str, Any], result: TrialResult) -> None:
        """Store ``result`` for ``values`` that were not sampled. The sampler ignores values outside the space."""
        user_attrs = {"record": self._create_record(result)}
        try:
            trial = optuna.create_trial(
                params={name: _encode_param(self._space[name], value) for name, value in values.items()},
                distributions=self._distributions,
                state=_OPTUNA_STATES[result.state],
                value=result.score,
                user_attrs=user_attrs,
            )
        except ValueError, TypeError:
            trial = optuna.create_trial(state=TrialState.FAIL, user_attrs=user_attrs)
        self._study.add_trial(trial)
        self.results.append(result)

    def _create_record(self, result: TrialResult) -> dict[str, Any]:
        return {"index": len(self.results), "result": asdict(result)}


class _NullLock(JournalFileOpenLock):
    """Replaces Optuna's lock file, which outlives a killed process and then blocks the journal for 30 seconds."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def _open_storage(path: Path) -> JournalStorage:
    # A journal costs about 1 ms of CPU time a trial more than in-memory storage; SQLite costs over 20 ms.
    return JournalStorage(JournalFileBackend(str(path), _NullLock(str(path))))


def _load_or_create_study(path: Path, name: str) -> optuna.Study:
    with suppress(FileNotFoundError, LookupError, TypeError, ValueError, AssertionError):
        with path.open("r+b") as journal:  # an interrupted write leaves a partial line, which would corrupt the next
            journal.truncate(journal.read().rfind(b"\n") + 1)
        return optuna.create_study(
            study_name=name, storage=_open_storage(path), direction="maximize", load_if_exists=True
        )
    path.unlink(missing_ok=True)  # it is unreadable
    return optuna.create_study(study_name=name, storage=_open_storage(path), direction="maximize")


def _create_distribution(domain: Domain) -> BaseDistribution:
    if not isinstance(domain, Range):
        return CategoricalDistribution(range(len(domain)))  # indices, since Optuna supports only scalar choices
    if isinstance(domain.low, int) and isinstance(domain.high, int):
        return IntDistribution(domain.low, domain.high, domain.log)
    return FloatDistribution(domain.low, domain.high, domain.log)


def _decode_param(domain: Domain, param: Any) -> Any:
    """Floats are rounded to 3 significant digits before evaluation, so that ``--apply`` writes the scored value."""
    if not isinstance(domain, Range):
        return domain[param]
    if isinstance(param, int):
        return param
    return min(max(float(f"{param:.3g}"), domain.low), domain.high)


def _encode_param(domain: Domain, value: Any) -> Any:
    return value if isinstance(domain, Range) else domain.index(value)
