"""A table as a file holds it, before its columns have roles or types."""

from __future__ import annotations

import difflib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import HedgerowError, suggest

from .streams import Cells

MAX_COLUMNS = 20_000
MAX_TITLE_LINES = 100
ROW_NAMES = "column 1"  # The first column, where it has no heading: pandas' index, or R's row names.


def fold(name: str) -> str:
    """A column's name without the differences that a reader does not see as such."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def keys_named(row: Iterable[str], keys: Iterable[str]) -> int:
    return len(set(map(fold, row)) & set(map(fold, keys)))


def header_row(rows: Sequence[Sequence[str]], keys: Sequence[str]) -> int:
    """The header is the first row to name the most key columns. Whatever stands above it is a title."""
    return max(range(len(rows)), key=lambda row: (keys_named(rows[row], keys), any(map(fold, rows[row]))), default=0)


def check_width(source: object, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise HedgerowError(
            f"{source} has {columns:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Pass wide features as an array, with --node-features or --hyperedge-features."
        )


def is_text(cells: Any) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def blanks(cells: Any) -> NDArray[np.bool_]:
    """Which Arrow cells are null, or hold nothing but spaces."""
    if not is_text(cells):
        return np.asarray(cells.is_null(), bool)
    return np.asarray(pc.or_(pc.utf8_is_space(cells), pc.equal(pc.binary_length(cells), 0)).fill_null(True), bool)


def _repeats_header(headings: Sequence[tuple[str, Cells]], count: int) -> NDArray[np.bool_]:
    """Files that were joined end to end keep their headers. In a lone column, its name may be an id."""
    repeats = np.full(count, len(headings) > 1 and all(is_text(cells) for _, cells in headings))
    for heading, cells in headings:
        if not repeats.any():
            break
        for rows, piece in cells.with_rows():
            repeats[rows] &= np.asarray(pc.equal(pc.utf8_trim_whitespace(piece), heading).fill_null(False))
    return repeats


def _as_cells(columns: Mapping[str, Any]) -> Mapping[str, Cells]:
    return {name: Cells.of(cells) for name, cells in columns.items()}


@attrs.frozen(eq=False)
class RawTable:
    """Columns by name, given as `Cells` or as Arrow arrays.

    Attributes:
        source: What to call the table in messages.
        place: Where a row stands in the source, such as "line 5".
        notes: Sentences for the user about how it was read.
        warnings: Those that matter for new data too.
        advice: What to try when a column is missing.
        repeated: Names that the header has more than once.
        semicolons: Whether the delimiter is the one that goes with decimal commas, if there is a delimiter.
        free_form: The columns are attributes that an item may or may not have, as in JSON.
        nested: The columns whose texts are JSON for lists or records.
        dtypes: For typed data, the name that pandas has for the type of each column's values.
        index: A DataFrame's index. Only those of its levels that are also columns here have names.
        origins: For a table that joins several, the one that each column came from, with its rows in this order.
    """

    source: str
    columns: Mapping[str, Cells] = attrs.field(converter=_as_cells)
    count: int
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    advice: str = ""
    repeated: frozenset[str] = frozenset()
    semicolons: bool | None = None
    free_form: bool = False
    nested: frozenset[str] = frozenset()
    dtypes: Mapping[str, str] = attrs.field(factory=dict)
    index: pd.Index[Any] | None = None
    origins: Mapping[str, RawTable] = attrs.field(factory=dict)

    @classmethod
    def of(cls, source: str, header: Sequence[str | None], columns: Sequence[Any], **fields: Any) -> RawTable:
        """A table without its empty rows and repeated headers, with a name for each column that holds anything."""
        check_width(source, len(header))
        seen: Counter[str] = Counter()
        named, columns = {}, list(map(Cells.of, columns))
        headings = [(heading.strip(), cells) for heading, cells in zip(header, columns, strict=True) if heading]
        for number, (heading, cells) in enumerate(zip(header, columns, strict=True), 1):
            name = (heading or "").strip()
            if name or not all(blanks(piece).all() for piece in cells):
                name = name or f"column {number}"
                seen[name] += 1
                named[name if name not in named else f"{name} (column {number})"] = cells
        repeated = frozenset(name for name, times in seen.items() if times > 1)
        table = cls(source, named, columns[0].count if columns else 0, repeated=repeated, **fields)
        filled = np.zeros(table.count, bool)
        for cells in named.values():
            if filled.all():
                break
            for rows, piece in cells.with_rows():
                if not filled[rows].all():
                    filled[rows] |= ~blanks(piece)
        is_header = _repeats_header(headings, table.count)
        if is_header.any():
            note = f"Skipped rows that repeat the header: {is_header.sum():,}, first at {table.at(is_header.argmax())}."
            table = attrs.evolve(table, warnings=(*table.warnings, note))
        return table.filter(filled & ~is_header)

    def filter(self, kept: NDArray[np.bool_]) -> RawTable:
        if kept.all():
            return self

        def place(row: int) -> str:
            dropped = np.flatnonzero(~kept)
            return self.place(row + int(np.searchsorted(dropped - np.arange(len(dropped)), row, "right")))

        columns = {name: cells.filter(kept) for name, cells in self.columns.items()}
        index = None if self.index is None else self.index[kept]
        return attrs.evolve(self, columns=columns, count=int(np.count_nonzero(kept)), place=place, index=index)

    def is_nested(self, column: str) -> bool:
        return column in self.nested or bool(pa.types.is_nested(self.columns[column].type))

    def holding(self, column: str) -> RawTable:
        return self.origins.get(column, self)

    def at(self, row: int | np.integer) -> str:
        return f"{self.source}, {self.place(int(row))}"

    def find(self, name: str) -> str | None:
        """The column meant by a name, whatever its letter case and stray spaces."""
        wanted = fold(name)
        found = [name] if name in self.columns else [other for other in self.columns if fold(other) == wanted]
        if len(found) > 1 or self.repeated.intersection(found):
            raise HedgerowError(f"{self.source} has several columns called {name!r}. Rename all but one.")
        return found[0] if found else None

    def require(self, name: str, purpose: str) -> str:
        return locate([self], name, purpose)[1]


def locate(tables: Sequence[RawTable], name: str, purpose: str) -> tuple[RawTable, str]:
    """The first of some tables to have a column, and that column."""
    for table in tables:
        if column := table.find(name):
            return table, column
    names = [column for table in tables for column in table.columns]
    if difflib.get_close_matches(name, names):
        hint = suggest(name, names)
    else:
        hint = f"The columns are {listing(names, 30) or 'all empty'}. {tables[-1].advice}"
    sources = " or ".join(dict.fromkeys(table.source for table in tables))
    raise HedgerowError(f"There is no column {name!r} ({purpose}) in {sources}. {hint}".strip())


def quoted(text: object) -> str:
    """Users' text for a message: short, and with control characters spelled out."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(texts: Sequence[object] | NDArray[Any], most: int = 3) -> str:
    """The first few texts, quoted for a message, and how many more there are."""
    shown = ", ".join(map(quoted, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"
