"""The `shapleyvic` command. Its modules import nothing heavy until a command runs."""

import importlib
from typing import Any

import click

from shapleyvic import __version__
from shapleyvic.cli.output import plain_messages

# Each command's module in this package, in the order of the help page.
COMMANDS = {
    "demo": "analyze", "analyze": "analyze", "show": "analyze", "select": "select",
    "validate": "validate", "export": "export", "fairness": "fairness", "compare": "compare",
    "stability": "stability", "counterfactual": "counterfactual", "app": "app",
}  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}"), cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with plain_messages():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with plain_messages():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="shapleyvic")
def main() -> None:
    """Variable importance with prediction intervals, from many near-optimal regressions.

    Results go to standard output; notes, progress and errors to standard error.
    """
