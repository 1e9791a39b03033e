"""The list of commands, and what happens around every one of them."""

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import hedgerow

from . import (
    _data_commands,
    _experiment_commands,
    _explain_command,
    _plugin_commands,
    _run_commands,
    _training_commands,
)
from ._options import RefusingRepeats
from ._terminal import say, showing_logs, stderr, stdout

app = typer.Typer(
    cls=RefusingRepeats,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (
    _data_commands,
    _training_commands,
    _run_commands,
    _explain_command,
    _experiment_commands,
    _plugin_commands,
):
    app.add_typer(group.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"hedgerow {hedgerow.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Label the nodes, hyperedges and memberships of a hypergraph."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 2 after a user's mistake, and with 130 after Ctrl-C."""
    # Full garbage collections walk every object of torch, pandas and Numba: make them rare, and skip those at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    # As an exception, so that scratch files are removed on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    stdout.quiet = stderr.quiet = hedgerow.is_follower()
    try:
        with showing_logs():
            app(arguments, prog_name="hedgerow")
    except (hedgerow.HedgerowError, MemoryError) as error:
        stderr.quiet = False
        say(f"Error: {'Ran out of memory.' if isinstance(error, MemoryError) else error}", style="red")
        raise SystemExit(2) from None
