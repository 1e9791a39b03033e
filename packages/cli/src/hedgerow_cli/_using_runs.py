"""What the commands on a finished run share: their options, opening the run, and writing a table."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import hedgerow

from ._terminal import print_lines, printing, say, stdout

if TYPE_CHECKING:
    import pandas as pd

NewData = Annotated[list[str] | None, typer.Argument(metavar="DATA", help="New data. By default, the run's own.")]
Memory = Annotated[float | None, typer.Option(metavar="N", help="The memory to keep within. 0 is what is free.")]
KnownHyperedges = Annotated[
    Literal["extend", "new"] | None,
    typer.Option(help="Whether hyperedges under known ids extend the old ones, or are new because ids start again."),
]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv or .parquet file. By default, CSV on stdout.")]


def opened(run: Path, device: str | None, memory_gb: float | None = None) -> hedgerow.Run:
    return hedgerow.open_run(run, device=device or "auto", memory_gb=memory_gb)


def write_table(frames: Iterator[pd.DataFrame], out: Path | None, force: bool, verbatim: bool) -> None:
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
