"""The entry point of ``stages/__init__.py``. Projects of every release import it, so its name is fixed."""

from pathlib import Path

from patternbench.utils.startup import configure_fast_startup, install_interrupt_handler


def prepare_stage_process(root: Path) -> None:
    """Configure this process, and exit unless the running package is the one that ``root`` pins."""
    install_interrupt_handler()
    configure_fast_startup()
    from patternbench.core.exceptions import exit_on_user_error
    from patternbench.pipeline.requirements import require_pinned_package

    with exit_on_user_error():
        require_pinned_package(root)
