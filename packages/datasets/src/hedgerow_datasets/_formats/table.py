"""Membership tables, in files and DataFrames."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from hedgerow import Format, HedgerowError, Hypergraph, IncidenceStore, Relations

from .._tables.options import Options

if TYPE_CHECKING:
    import pandas as pd

    from .._tables.imported import ImportedStore

_TEXT = (".csv", ".tsv", ".txt", ".tab", ".psv", ".dat")


class _Table(Format):
    """`ending` says how to read a file, whatever its name. Without one, the name decides."""

    ending: ClassVar[str | None] = None
    reads_parts = True

    def read(self, source: Any, *, like: IncidenceStore | None = None, **options: Any) -> IncidenceStore:
        from .._tables.assemble import read_tables

        chosen = Options.of(options, like)
        if self.ending in (None, ".csv") and _holds_baskets(source, chosen):
            return Baskets().read(source, like=like, **options)
        return _named(read_tables(source, chosen, self.ending), source)


class Baskets(Format):
    """A text file with one hyperedge's members on each line, and no header."""

    suffixes: ClassVar[tuple[str, ...]] = (".basket", ".basket.gz")
    reads_parts = True
    has_names = False

    def read(self, source: Any, *, like: IncidenceStore | None = None, **options: Any) -> IncidenceStore:
        from .._tables.assemble import read_tables
        from .._tables.sources import BASKETS, GMT

        unused = ("members", "member_separator", "sheet", "label", *(() if self.has_names else ("hyperedge",)))
        chosen = Options.of(options, like, without=unused)
        if len(chosen.hyperedge) > 1:
            raise HedgerowError("A GMT file has one name for each set. Give --hyperedge once, or not at all.")
        hyperedge = chosen.keys("hyperedge") if self.has_names else ()
        chosen = attrs.evolve(chosen, hyperedge=hyperedge, members=chosen.keys("node")[0])
        graph = _named(read_tables(source, chosen, GMT if self.has_names else BASKETS), source)
        # A later table has no column of members, though these files were read as one.
        reading = graph.metadata["reading"]
        reading = {**reading, "options": {key: value for key, value in reading["options"].items() if key != "members"}}
        return attrs.evolve(graph, metadata={**graph.metadata, "reading": reading})


class Gmt(Baskets):
    """Gene sets: a name, a description and the members on each line."""

    suffixes = (".gmt", ".gmt.gz")
    has_names = True


def _named(graph: Hypergraph | ImportedStore, source: Any) -> Hypergraph | ImportedStore:
    name = {"name": Path(source.name.removesuffix(".gz")).stem} if isinstance(source, Path) else {}
    return attrs.evolve(graph, metadata={**name, **graph.metadata})


def _holds_baskets(source: Any, options: Options) -> bool:
    """Asked only where no option speaks of a header, and no run was trained on a table."""
    if not isinstance(source, Path | list) or options.hyperedge or options.members or options.label:
        return False
    if options.given("node") or (options.like is not None and not options.like["node"].ids):
        return False
    from .._tables.set_lines import has_baskets
    from .._tables.sources import table_files

    [first, *_], _ = table_files(source if isinstance(source, list) else [source])
    return first.name.lower().removesuffix(".gz").endswith(_TEXT) and has_baskets(first, options)


class AnyTable(_Table):
    """A DataFrame, or a table in any text file."""

    suffixes = (".txt", ".txt.gz", ".tab", ".psv", ".dat", ".xls", ".ods")

    def recognises(self, source: Any) -> bool:
        pandas = sys.modules.get("pandas")
        return (pandas is not None and isinstance(source, pandas.DataFrame)) or super().recognises(source)


class _WritableTable(_Table):
    def write(self, store: IncidenceStore, path: Path) -> None:
        from .._tables.export import log, to_frame, warn_of_lost_features

        self.write_frame(to_frame(Relations(store).main_part()), path)
        for key in Relations(store).keys:
            log.warning("%s does not hold the relation %r. A .h5 store or a .hif file does.", path.name, key)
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
