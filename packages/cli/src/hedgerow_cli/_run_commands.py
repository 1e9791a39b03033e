"""Commands that use a finished run."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import hedgerow

from ._options import AsJson, Data, Device, Force, Keywords, RunPath, Verbatim, as_source, reads_data
from ._terminal import print_json, print_lines, printing, say, stdout

if TYPE_CHECKING:
    import pandas as pd

commands = typer.Typer()

_NewData = Annotated[list[str] | None, typer.Argument(metavar="DATA", help="New data. By default, the run's own.")]
_Memory = Annotated[float | None, typer.Option(metavar="N", help="The memory to keep within. 0 is what is free.")]
_KnownHyperedges = Annotated[
    Literal["extend", "new"] | None,
    typer.Option(help="Whether hyperedges under known ids extend the old ones, or are new because ids start again."),
]
_Out = Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv or .parquet file. By default, CSV on stdout.")]


@commands.command()
@reads_data
def predict(
    run: RunPath,
    data: _NewData = None,
    out: _Out = None,
    top_k: Annotated[int, typer.Option(metavar="K", min=1, help="Give the K likeliest classes.")] = 1,
    all_probabilities: Annotated[bool, typer.Option("--all-probabilities", help="Add a column per class.")] = False,
    unlabelled_only: Annotated[bool, typer.Option("--unlabelled-only", help="Leave out labelled rows.")] = False,
    consistent: Annotated[
        bool, typer.Option("--consistent", help="Keep the run's counts per hyperedge, and known labels.")
    ] = False,
    known_hyperedges: _KnownHyperedges = None,
    verbatim: Verbatim = False,
    device: Device = None,
    memory_gb: _Memory = None,
    force: Force = False,
    *,
    data_options: Keywords,
) -> None:
    """Predict a label for each row, under the data's own ids."""
    if out:
        hedgerow.refuse_to_overwrite(out, force)
    predictions = _open(run, device, memory_gb).predict_in_chunks(
        as_source(data),
        top_k=top_k,
        all_probabilities=all_probabilities,
        unlabelled_only=unlabelled_only,
        consistent=consistent,
        known_hyperedges=known_hyperedges,
        **data_options,
    )
    _write(predictions, out, force, verbatim)


@commands.command()
@reads_data
def evaluate(
    run: RunPath,
    data: Data,
    as_json: AsJson = False,
    known_hyperedges: _KnownHyperedges = None,
    device: Device = None,
    memory_gb: _Memory = None,
    *,
    data_options: Keywords,
) -> None:
    """Score a run on other labelled data."""
    scores = _open(run, device, memory_gb).evaluate(as_source(data), known_hyperedges=known_hyperedges, **data_options)
    if as_json:
        print_json(scores | scores.details())
    else:
        print_lines(scores.lines())


@commands.command()
@reads_data
def embed(
    run: RunPath,
    data: _NewData = None,
    out: _Out = None,
    level: Annotated[
        Literal["node", "hyperedge", "incidence"] | None, typer.Option(help="By default, the labelled level.")
    ] = None,
    known_hyperedges: _KnownHyperedges = None,
    verbatim: Verbatim = False,
    device: Device = None,
    memory_gb: _Memory = None,
    force: Force = False,
    *,
    data_options: Keywords,
) -> None:
    """Write a vector for each node, hyperedge or incidence."""
    if out:
        hedgerow.refuse_to_overwrite(out, force)
    vectors = _open(run, device, memory_gb).embed_in_chunks(
        as_source(data), level=level, known_hyperedges=known_hyperedges, **data_options
    )
    _write(vectors, out, force, verbatim)


@commands.command()
@reads_data
def append(run: RunPath, data: Data, known_hyperedges: _KnownHyperedges = None, *, data_options: Keywords) -> None:
    """Add rows and labels to a run's history, without retraining."""
    added = _open(run, "cpu").append(as_source(data), known_hyperedges=known_hyperedges, **data_options)
    say(f"Added to {run}: {', '.join(f'{count:,} {what}' for what, count in added.items())}.")


def _open(run: Path, device: str | None, memory_gb: float | None = None) -> hedgerow.Run:
    return hedgerow.open_run(run, device=device or "auto", memory_gb=memory_gb)


def _write(frames: Iterator[pd.DataFrame], out: Path | None, force: bool, verbatim: bool) -> None:
    sizes = []

    def counted(frame: pd.DataFrame) -> pd.DataFrame:
        sizes.append(len(frame))
        return frame

    if out:
        hedgerow.save(map(counted, frames), out, force=force, verbatim=verbatim)
        say(f"Wrote {sum(sizes):,} rows to {out}.")
        return
    # Through a file, so that the writer and its escaping of formulas are those of --out.
    with hedgerow.scratch_folder(0, "Printing the table") as folder:
        path = folder / "stdout.csv"
        hedgerow.save(frames, path, verbatim=verbatim)
        if stdout.file.isatty():
            with path.open(encoding="utf-8") as lines:
                print_lines(line.removesuffix("\n") for line in lines)
        else:
            with path.open("rb") as written, printing():
                shutil.copyfileobj(written, stream := typer.get_binary_stream("stdout"))
                stream.flush()  # here, where Typer ends quietly on a closed pipe
