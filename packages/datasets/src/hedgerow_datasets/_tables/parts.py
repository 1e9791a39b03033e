"""One table that lies in several files, such as the parts that Spark writes."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import chain, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import attrs
import numpy as np
import pyarrow as pa

from hedgerow import HedgerowError

from .cells import as_text
from .raw import RawTable, fold, listing
from .streams import USUAL_PACKING, Cells, shelf

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read_parts(
    name: str,
    files: Sequence[Path],
    keys: Sequence[str],
    read: Callable[[Path, ExitStack], RawTable],
    scratch: ExitStack,
) -> RawTable:
    """The files' rows end to end, with their columns matched by name."""
    files = [file for file in files if file.stat().st_size]  # Spark writes an empty part for an idle worker.
    if not files:
        raise HedgerowError(f"The files of {name} are all empty. Export them again.")
    keep = shelf(USUAL_PACKING * sum(file.stat().st_size for file in files), scratch)
    parts = []
    for file in files:
        with ExitStack() as own_scratch:
            part = _with_partitions(read(file, own_scratch), file)
            for key in keys:
                part.require(key, f"which every file of {name} needs")
            parts.append(attrs.evolve(part, columns={column: keep(cells) for column, cells in part.columns.items()}))
    table = _stacked(name, [part for part in parts if part.count] or parts[:1])
    note = f"Read {len(files):,} files as one table: {listing([file.name for file in files])}."
    return attrs.evolve(table, notes=(note, *table.notes)) if len(files) > 1 else table


def _with_partitions(part: RawTable, file: Path) -> RawTable:
    """Folders named as in `year=2024` hold a column that their files leave out."""
    columns, dtypes = dict(part.columns), dict(part.dtypes)
    for folder in reversed(list(takewhile(lambda folder: "=" in folder.name, file.parents))):
        name, value = map(unquote, folder.name.split("=", 1))
        if part.find(name):
            continue
        is_number = bool(part.dtypes and _WHOLE_NUMBER.fullmatch(value))
        cell = pa.array([None if value == _NO_VALUE else int(value) if is_number else value])
        columns[name] = Cells.of(cell).repeat(np.array([part.count]))
        dtypes |= {name: "int64"} if is_number else {}
    return attrs.evolve(part, columns=columns, dtypes=dtypes)


def _stacked(source: str, parts: Sequence[RawTable]) -> RawTable:
    # A column takes the spelling of the first file that has it.
    names = list(parts[0].columns)
    for part in parts[1:]:
        known = set(map(fold, names))
        names += [name for name in part.columns if fold(name) not in known]
    columns, dtypes, warnings = {}, {}, [warning for part in parts for warning in part.warnings]
    for name in names:
        own = {part: found for part in parts if (found := name if name in part.columns else part.find(name))}
        if lacking := next((part for part in parts if part not in own), None):
            warnings.append(f"{lacking.source} has no column {name!r}, so it is blank for the rows of that file.")
        pieces = [part.columns[own[part]] if part in own else Cells.of(pa.nulls(part.count)) for part in parts]
        columns[name] = _end_to_end(pieces)
        kinds = {part.dtypes.get(found) for part, found in own.items() if part.columns[found].type != pa.null()}
        if len(kinds) == 1 and (kind := kinds.pop()):
            dtypes[name] = kind
    starts = np.cumsum([0, *(part.count for part in parts)])

    def place(row: int) -> str:
        number = int(np.searchsorted(starts, row, "right")) - 1
        return f"{parts[number].place(row - int(starts[number]))} of {parts[number].source}"

    marks = {part.semicolons for part in parts} - {None}
    return RawTable(
        source,
        columns,
        int(starts[-1]),
        place,
        notes=tuple(note for part in parts for note in part.notes),
        warnings=tuple(warnings),
        advice=parts[0].advice,
        repeated=frozenset().union(*(part.repeated for part in parts)),
        semicolons=any(marks) if marks else None,
        dtypes=dtypes,
    )


def _end_to_end(pieces: Sequence[Cells]) -> Cells:
    """Where the files disagree on a column's type, it is text, as a CSV file would spell it."""
    types = {cells.type for cells in pieces} - {pa.null()} or {pa.null()}
    shared = types.pop()

    def same(piece: Any) -> Any:
        return pa.nulls(len(piece), shared) if piece.type == pa.null() else piece

    pieces = [cells.map(as_text if types else same) for cells in pieces]
    return Cells(pieces[0].type, sum(cells.count for cells in pieces), lambda: chain(*pieces))
