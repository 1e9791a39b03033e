"""Commands about what is installed."""

from collections import defaultdict
from collections.abc import Iterator

import typer

import hedgerow

from ._terminal import print_rows

commands = typer.Typer()


@commands.command()
def plugins() -> None:
    """List the installed models, exchangers, formats and so on."""
    rows = [row for kind in hedgerow.KINDS for row in _rows(kind)]
    print_rows([*rows, *(("problem", "", problem) for problem in hedgerow.plugin_problems())])


def _rows(kind: str) -> Iterator[tuple[str, str, str]]:
    offers = defaultdict(list)
    for name, entry in sorted(hedgerow.plugins(kind).items()):
        offers[entry.plugin].append(name)
    for plugin, names in sorted(offers.items()):
        yield kind, plugin, ", ".join(names)
