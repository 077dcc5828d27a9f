"""Exceptions for user errors, which commands report without a traceback."""

import difflib
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An invalid file, option or argument. The message states the cause and the remedy."""


class OptionError(InputError):
    """An invalid option.

    Parameters
    ----------
    path : str
        Dotted path of the option, to which `prefix_option_path` adds the enclosing keys. May be empty.
    problem : str
        The received and the expected value.

    Examples
    --------
    >>> print(OptionError("epochs", "got 0; expected at least 1"))
    epochs: got 0; expected at least 1
    """

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}" if self.path else self.problem


def require_choice(name: object, choices: Collection[str], noun: str, path: str = "") -> None:
    """Raise `OptionError`, with the closest match, unless ``name`` is in ``choices``.

    Parameters
    ----------
    name : object
        The received value.
    choices : collection of str
        The valid values.
    noun : str
        What ``name`` denotes, for the message.
    path : str, default=""
        Dotted path of the option.

    Examples
    --------
    >>> try:
    ...     require_choice("rleu", ["relu", "dense"], "layer")
    ... except OptionError as error:
    ...     print(error)
    unknown layer 'rleu'. Did you mean 'relu'? Valid choices: relu, dense
    """
    if isinstance(name, str) and name in choices:
        return
    close_matches = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean '{close_matches[0]}'?" if close_matches else ""
    raise OptionError(path, f"unknown {noun} {name!r}.{hint} Valid choices: {', '.join(choices) or 'none'}")


@contextmanager
def prefix_option_path(path: str) -> Iterator[None]:
    """Prepend ``path`` to the path of any `OptionError` raised in the block.

    Parameters
    ----------
    path : str
        Dotted path of the enclosing mapping or list.

    Examples
    --------
    >>> try:
    ...     with prefix_option_path("options"):
    ...         raise OptionError("epochs", "is required")
    ... except OptionError as error:
    ...     print(error)
    options.epochs: is required
    """
    try:
        yield
    except OptionError as error:
        separator = "." if error.path and not error.path.startswith("[") else ""
        raise OptionError(f"{path}{separator}{error.path}", error.problem) from None


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Convert `InputError`, `OSError`, `MemoryError` and Ctrl-C to an exit without a traceback.

    Examples
    --------
    >>> with exit_on_user_error():
    ...     raise InputError("no images found")
    Traceback (most recent call last):
    SystemExit: error: no images found
    """
    try:
        yield
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory. Use fewer or smaller images, or a smaller model.")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
