"""The context in which every stage script runs."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from patternbench.core.exceptions import exit_on_user_error, prefix_option_path, require_choice
from patternbench.pipeline import project
from patternbench.pipeline.input_guard import InputSnapshot
from patternbench.utils import progress
from patternbench.utils.dotted_paths import get_by_path


@contextmanager
def stage_context(section: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the name on the command line and its block in ``section`` of the params, or else all the params.

    A user error ends the process with one message, which has the block's path if it concerns an option.
    The stage fails if its inputs change while it runs.
    """
    progress.prepare_terminal()
    name = "".join(sys.argv[1:2])
    with exit_on_user_error(), ExitStack() as stack:
        inputs = InputSnapshot(Path(sys.argv[0]).stem, name)
        if os.environ.get(project.QUIET_VARIABLE):
            stack.enter_context(redirect_stdout(io.StringIO()))
        if section:
            blocks = get_by_path(inputs.params, section) or {}
            require_choice(name, blocks, "name", section)
            stack.enter_context(prefix_option_path(f"{section}.{name}"))
        yield name, blocks[name] if section else inputs.params
        inputs.require_unchanged()
