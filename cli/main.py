"""The `tauwatch` command."""

import sys
from importlib import import_module

import click

from .process import configure

# Each command lives in the module of its name, which keeps its heavy imports inside the function.
_COMMANDS = (
    "demo", "train", "adopt", "score", "evaluate", "replay", "consume", "monitor", "backtest", "status",
    "reset", "alerts", "labels", "flags", "threshold", "model", "export", "dead", "synth", "fetch",
)  # fmt: skip


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(import_module(f".commands.{cmd_name}", __package__), cmd_name)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="tauwatch")
def tauwatch() -> None:
    """Score transactions for fraud, and learn when the threshold has gone stale. Start with `tauwatch demo`."""


def main() -> None:
    configure()
    from ..domain.errors import TauwatchError

    try:
        tauwatch(prog_name="tauwatch")
    except (TauwatchError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
