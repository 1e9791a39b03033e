"""A sheet of an xlsx workbook."""

import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
import pyarrow as pa
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange

from hedgerow import HedgerowError, suggest

from .options import Options
from .raw import MAX_TITLE_LINES, RawTable, fold, header_row, keys_named
from .streams import Cells

MAX_WORKBOOK_BYTES = 2 * 2**30

# The cells that hold something, by the number of their column. Rows and columns count from 1.
_Row = dict[int, Any]


class _Sheet(NamedTuple):
    title: str
    siblings: int
    rows: dict[int, _Row]
    merged: list[CellRange]


def read_workbook(path: Path, keys: Sequence[str], options: Options) -> RawTable:
    """A sheet's cells. Unless the options say otherwise, the sheet and the header are those that name the `keys`."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            title, siblings, rows, merged = _read_sheet(path, file, keys, options)
        except HedgerowError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
            raise HedgerowError(f"{path} is cut short or is not an xlsx workbook. Save it again.") from error
    numbers = [number for number in rows if number > (options.skip_rows or 0)]
    if not numbers:
        raise HedgerowError(f"The sheet {title!r} of {path} is empty. Name another with --sheet.")
    if options.skip_rows is None:
        numbers = numbers[header_row([_names(rows[number]) for number in numbers[:MAX_TITLE_LINES]], keys) :]
    top, *below = numbers
    key_columns = [column for column, name in rows[top].items() if fold(str(name)) in map(fold, keys)]
    for area in merged:
        if area.min_row > top:
            _fill(rows, area, key_columns)
    used = set[int]().union(*(rows[number] for number in numbers))
    columns, nothing = range(1, max(used) + 1), Cells(pa.null(), len(below), list)
    return RawTable.of(
        f"{path}#{title}" if siblings else str(path),
        [str(rows[top].get(column, "")) for column in columns],
        [
            _to_cells([rows[row].get(column) for row in below], options.decimal or ".") if column in used else nothing
            for column in columns
        ],
        place=lambda row: f"row {below[row]}",
        warnings=(f"Read the sheet {title!r} of {path.name}, one of {siblings + 1}.",) if siblings else (),
        advice=f"If that is not its header, pass --skip-rows or --sheet, or name a side table as {path.name}#SHEET.",
    )


def _read_sheet(path: Path, file: Any, keys: Sequence[str], options: Options) -> _Sheet:
    if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
        raise HedgerowError(f"{path} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GiB. Save it as CSV.")
    workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if options.sheet is None:
        title = max(sheets, key=lambda title: _fit(sheets[title], keys, options))
    elif (title := str(options.sheet)) not in sheets:
        raise HedgerowError(f"{path} has no sheet {title!r}. {suggest(title, sheets)}")
    merged: list[CellRange] = []
    return _Sheet(title, len(sheets) - 1, dict(_rows(sheets[title], merged)), merged)


def _fit(sheet: Any, keys: Sequence[str], options: Options) -> tuple[int, bool]:
    """The memberships name a side table's keys too, so a sheet fits better if it is not theirs."""
    rows = [_names(row) for _, row in islice(_rows(sheet, []), MAX_TITLE_LINES)]
    header = rows[header_row(rows, keys)] if rows else []
    return keys_named(header, keys), keys_named(header, options.main_keys()) < len(options.main_keys())


def _rows(sheet: Any, merged: list[CellRange]) -> Iterator[tuple[int, _Row]]:
    """The rows that hold something, and then the `merged` areas.

    openpyxl's public readers pad each row to its last formatted cell, or build an object for every cell.
    """
    book = sheet.parent
    with sheet._get_source() as xml:
        parser = WorkSheetParser(
            xml, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        for number, cells in parser.parse():
            if row := {cell["column"]: cell["value"] for cell in cells if cell["value"] is not None}:
                yield number, row
    merged += parser.merged_cells.mergeCell if parser.merged_cells else []


def _names(row: _Row) -> list[str]:
    return list(map(str, row.values()))


def _fill(rows: dict[int, _Row], area: CellRange, key_columns: Collection[int]) -> None:
    """Give a merged cell's value to all the cells that it covers."""
    value = rows.get(area.min_row, {}).get(area.min_col)
    if value is None:
        return
    columns = range(area.min_col, area.max_col + 1)
    if any(column in columns for column in key_columns):
        columns = columns[:1]  # A heading across the table is not both a hyperedge and a node.
    for number in range(area.min_row, area.max_row + 1):
        if number in rows:  # A row with nothing of its own only makes the one above it taller.
            rows[number].update(dict.fromkeys(columns, value))


def _to_cells(cells: Sequence[Any], decimal: str) -> Any:
    """Fractions stay numbers, so that no decimal mark is read into them. Mixed columns become text."""
    types = set(map(type, cells))
    if decimal == "." and float in types and types <= {float, int, type(None)}:
        return pa.array([None if cell is None else float(cell) for cell in cells])
    texts = [
        None if cell is None else str(cell).replace(".", decimal) if isinstance(cell, float) else str(cell)
        for cell in cells
    ]
    return pa.array(texts, pa.string())
