"""Membership tables, in files and DataFrames."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from hedgerow import Format, IncidenceStore

from .._tables.options import Options

if TYPE_CHECKING:
    import pandas as pd


class _Table(Format):
    """`ending` says how to read a file, whatever its name. Without one, the name decides."""

    ending: ClassVar[str | None] = None

    def read(self, source: Any, *, like: IncidenceStore | None = None, **options: Any) -> IncidenceStore:
        from .._tables.assemble import read_tables

        graph = read_tables(source, Options.of(options, like), self.ending)
        name = {"name": Path(source.name.removesuffix(".gz")).stem} if isinstance(source, Path) else {}
        return attrs.evolve(graph, metadata={**name, **graph.metadata})


class AnyTable(_Table):
    """A DataFrame, or a table in any text file."""

    suffixes = (".txt", ".txt.gz", ".tab", ".psv", ".dat", ".xls", ".ods")

    def recognises(self, source: Any) -> bool:
        pandas = sys.modules.get("pandas")
        return (pandas is not None and isinstance(source, pandas.DataFrame)) or super().recognises(source)


class _WritableTable(_Table):
    def write(self, store: IncidenceStore, path: Path) -> None:
        from .._tables.export import to_frame, warn_of_lost_features

        self.write_frame(to_frame(store), path)
        warn_of_lost_features(store, path)

    def write_frame(self, frame: pd.DataFrame, path: Path) -> None:
        self.write_frames([frame], path)


class Csv(_WritableTable):
    """A table of text, with any delimiter."""

    suffixes: ClassVar[tuple[str, ...]] = (".csv", ".csv.gz")
    ending = ".csv"
    written_delimiter = ","

    def write_frames(self, frames: Iterable[pd.DataFrame], path: Path) -> None:
        from .._tables.writers import write_delimited

        write_delimited(frames, path, self.written_delimiter, self.verbatim)


class Tsv(Csv):
    """A table of text, written with tabs."""

    suffixes = (".tsv", ".tsv.gz")
    written_delimiter = "\t"


class Parquet(_WritableTable):
    """A Parquet table."""

    suffixes = (".parquet", ".pq")
    ending = ".parquet"

    def write_frames(self, frames: Iterable[pd.DataFrame], path: Path) -> None:
        from .._tables.writers import write_parquet

        write_parquet(frames, path)


class Xlsx(_Table):
    """A sheet of an Excel workbook."""

    suffixes = (".xlsx", ".xlsm")
    ending = ".xlsx"
