"""A sheet of an xlsx workbook."""

import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
import pyarrow as pa
from openpyxl.worksheet.cell_range import CellRange

from hedgerow import HedgerowError, suggest

from .options import Options
from .raw import MAX_TITLE_LINES, RawTable, fold, header_row

MAX_WORKBOOK_BYTES = 2 * 2**30
_BLOCK_BYTES = 2**22
_MERGED = re.compile(rb"""mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")


class _Sheet(NamedTuple):
    title: str
    siblings: int
    rows: list[list[Any]]
    merged: list[CellRange]


def read_workbook(path: Path, keys: Sequence[str], options: Options) -> RawTable:
    """A sheet's cells. Unless --skip-rows says otherwise, the header is the row that names the `keys`."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            title, siblings, rows, merged = _read_sheet(path, file, options)
        except HedgerowError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
            raise HedgerowError(f"{path} is cut short or is not an xlsx workbook. Save it again.") from error
    top = options.skip_rows
    if top is None:
        top = header_row([map(str, filter(None, row)) for row in rows[:MAX_TITLE_LINES]], keys)
    if not any(rows[top:]):
        raise HedgerowError(f"The sheet {title!r} of {path} is empty. Name another with --sheet.")
    key_columns = [number for number, name in enumerate(rows[top]) if fold(str(name)) in map(fold, keys)]
    for area in merged:
        if top + 1 < area.min_row <= len(rows):
            _fill(rows, area, key_columns)
    columns = list(zip_longest(*rows[top:]))
    return RawTable.of(
        str(path),
        [None if cells[0] is None else str(cells[0]) for cells in columns],
        [_to_cells(cells[1:], options.decimal or ".") for cells in columns],
        place=lambda row: f"row {top + row + 2}",
        warnings=(f"Read the sheet {title!r} of {path.name}, one of {siblings + 1}.",) if siblings else (),
        advice="If that is not its header, pass --skip-rows or --sheet.",
    )


def _read_sheet(path: Path, file: Any, options: Options) -> _Sheet:
    if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
        raise HedgerowError(f"{path} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GiB. Save it as CSV.")
    workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    titles = [sheet.title for sheet in workbook.worksheets]
    title = titles[0] if options.sheet is None else str(options.sheet)
    if title not in titles:
        raise HedgerowError(f"{path} has no sheet {title!r} (--sheet). {suggest(title, titles)}")
    sheet: Any = workbook[title]
    sheet.reset_dimensions()  # Some programs record a wrong size, and the rows beyond it would be lost.
    return _Sheet(title, len(titles) - 1, list(map(list, sheet.values)), list(_merged_areas(sheet)))


def _merged_areas(sheet: Any) -> Iterator[CellRange]:
    """openpyxl tells them only if it builds an object for every cell, which takes several times the memory."""
    with sheet._get_source() as xml:
        unfinished = b""
        while block := xml.read(_BLOCK_BYTES):
            tags, _, unfinished = (unfinished + block).rpartition(b"<")
            yield from (CellRange(area.decode()) for area in _MERGED.findall(tags))


def _fill(rows: list[list[Any]], area: CellRange, key_columns: Collection[int]) -> None:
    """Give a merged cell's value to all the cells that it covers."""
    first, last = area.min_col - 1, area.max_col
    values = rows[area.min_row - 1][first : first + 1]
    if not values:
        return
    if any(first <= column < last for column in key_columns):
        last = first + 1  # A heading across the table is not both a hyperedge and a node.
    for row in rows[area.min_row - 1 : area.max_row]:
        # A row with nothing of its own only makes the one above it taller.
        if any(cell is not None for cell in row):
            row += [None] * (last - len(row))
            row[first:last] = values * (last - first)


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
