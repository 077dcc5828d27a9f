"""The ``patternbench`` command."""

from typing import Any

import click

from patternbench.cli import audit, evaluate, export, predict, projects, refit, review, serve, tune
from patternbench.core.exceptions import exit_on_user_error
from patternbench.utils.progress import prepare_terminal
from patternbench.utils.startup import configure_fast_startup, install_interrupt_handler

configure_fast_startup()  # at import time, because spawned processes import this module without calling main


class _CommandGroup(click.Group):
    """Lists commands in registration order, and reports user errors without a traceback."""

    def invoke(self, context: click.Context) -> Any:
        install_interrupt_handler()
        prepare_terminal()
        with exit_on_user_error():
            return super().invoke(context)

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="patternbench")
def main() -> None:
    """Image pattern classification as a DVC pipeline."""


for command in (
    projects.init, projects.add, projects.repro, projects.offline, projects.leaderboard, predict.predict,
    evaluate.evaluate, audit.audit, refit.refit, export.export, serve.serve, tune.tune, review.compare,
    review.history, review.merge, projects.upgrade,
):  # fmt: skip
    main.add_command(command)
