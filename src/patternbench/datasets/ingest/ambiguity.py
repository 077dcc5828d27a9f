"""The error for data that has more than one plausible reading."""

from patternbench.core.exceptions import InputError


def create_ambiguity_error(problem: str, candidates: dict[str, str]) -> InputError:
    """Return an error that lists ``candidates``, which maps each setting to a sample of its effect."""
    lines = [f"  set '{setting}': {sample}" for setting, sample in candidates.items()]
    return InputError("\n".join([f"{problem}. Choose one:", *lines]))
