"""The command that says what moves a prediction."""

from typing import Annotated

import typer

import hedgerow

from ._options import Device, Force, Keywords, RunPath, Verbatim, as_source, reads_data
from ._using_runs import KnownHyperedges, Memory, NewData, Out, opened, write_table

commands = typer.Typer()

_Id = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="The one to explain. Repeat it for a key of several columns.")
]
_Passes = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="The most passes of the model. By default, 30 to 300 by size.")
]


@commands.command()
@reads_data
def explain(
    run: RunPath,
    data: NewData = None,
    hyperedge_id: _Id = None,
    node_id: _Id = None,
    out: Out = None,
    passes: _Passes = None,
    known_hyperedges: KnownHyperedges = None,
    verbatim: Verbatim = False,
    device: Device = None,
    memory_gb: Memory = None,
    force: Force = False,
    *,
    data_options: Keywords,
) -> None:
    """Say what moves the predictions of one hyperedge or node."""
    if out:
        hedgerow.refuse_to_overwrite(out, force)
    table = opened(run, device, memory_gb).explain(
        as_source(data),
        hyperedge_id=hyperedge_id or None,
        node_id=node_id or None,
        passes=passes,
        known_hyperedges=known_hyperedges,
        **data_options,
    )
    write_table(iter([table]), out, force, verbatim)
