"""The table with one row per hyperedge and all its members in one cell."""

import ast
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow import HedgerowError

from .cells import as_text
from .items import without_copies
from .options import Options
from .raw import RawTable, blanks, is_text, quoted
from .streams import Cells, spool

# Joins the two tables where hyperedges have no ids. No header has this name, since headers are stripped.
ROW_KEY = " row"
_LISTS = pa.list_(pa.string())
_GROWTH_WHEN_SPLIT = 3  # Each member gains an 8-byte offset.


def unpack_members(table: RawTable, options: Options, scratch: ExitStack) -> tuple[RawTable, RawTable]:
    """The memberships, and what remains: a table of the hyperedges."""
    if len(options.node) > 1:
        raise HedgerowError("With --members, a node's id is one piece of text. Give --node once, or not at all.")
    column = table.require(str(options.members), "--members")
    if options.hyperedge and not options.hyperedges:
        table = without_copies(table, "hyperedge", options.hyperedge)
    rest = {name: cells for name, cells in table.columns.items() if name != column}
    keys = {name: table.columns[table.require(name, "--hyperedge")] for name in options.hyperedge}
    dtypes = {name: dtype for name in keys if (dtype := table.dtypes.get(table.require(name, "--hyperedge")))}
    if table.is_nested(column) and column in table.dtypes:
        dtypes[options.keys("node")[0]] = table.dtypes[column]
    if not keys:
        keys = {ROW_KEY: Cells.of(pa.array(np.arange(table.count)))}
        rest |= keys
        dtypes |= {ROW_KEY: "int64"} if table.dtypes else {}
    sizes = np.zeros(table.count, np.int32)
    if not options.member_separator and _has_only_semicolons(table.columns[column]):
        options = attrs.evolve(options, member_separator=";")
        table = attrs.evolve(table, notes=(*table.notes, f"The members in {column!r} are split at semicolons."))
    table = _without_final_stops(table, column, options.member_separator or ",")

    def batches() -> Iterator[list[Any]]:
        for rows, lists in _as_lists(table, column, options).with_rows():
            members = as_text(pc.list_flatten(lists))
            listed = ~blanks(members)
            sizes[rows] = np.bincount(np.asarray(pc.list_parent_indices(lists))[listed], minlength=len(lists))
            yield [members.filter(listed)]

    def place(member: int) -> str:
        return table.place(int(np.searchsorted(np.cumsum(sizes), member, "right")))

    size = _GROWTH_WHEN_SPLIT * sum(piece.nbytes for piece in table.columns[column])
    [members] = spool(batches(), [pa.large_string()], size, scratch)
    columns = {name: cells.repeat(sizes) for name, cells in keys.items()} | {options.keys("node")[0]: members}
    return RawTable(table.source, columns, members.count, place, dtypes=dtypes), attrs.evolve(table, columns=rest)


def _has_only_semicolons(cells: Cells) -> bool:
    return is_text(cells) and cells.contains(";") and not cells.contains(r"[,|\t\n]|^\s*[\[{(]['\"]")


def _without_final_stops(table: RawTable, column: str, separator: str) -> RawTable:
    """PubMed ends each list of authors with a full stop, which would make another node of whoever comes last."""
    cells, escaped = table.columns[column], _escaped(separator)
    if not is_text(cells) or cells.contains(r"[^.\s]\s*$") or not cells.contains(rf"[^.\s]\s*{escaped}"):
        return table
    if cells.contains(rf"\.\s*{escaped}"):  # The stop belongs to names, as in 'Lee K.'.
        return table
    cells = cells.map(lambda piece: pc.replace_substring_regex(piece, r"\.\s*$", ""))
    note = f"Each list in {column!r} ends with a full stop, which is not taken as part of its last member."
    return attrs.evolve(table, columns={**table.columns, column: cells}, notes=(*table.notes, note))


def _escaped(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def _as_lists(table: RawTable, column: str, options: Options) -> Cells:
    cells = table.columns[column]
    if pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type"):
        return cells
    cells = cells.map(as_text).map(pc.utf8_trim_whitespace)
    separator = options.member_separator or ","
    escaped = _escaped(separator)
    if not options.member_separator:
        if _all_bracketed(cells):
            return _literal_lists(table, cells)
        _check_separator(table, column, cells, "[;|\t\n]" if cells.contains(",") else r"[;|/+&\s]")
    elif "member_separator" in options.inherited:
        if cells.contains(r"^\[['\"]") and _all_bracketed(cells):
            return _literal_lists(table, cells)
        if not cells.contains(escaped):
            _check_separator(table, column, cells, "[,;|\t\n]")
    if not separator.strip(" "):
        return cells.map(pc.utf8_split_whitespace)
    return cells.map(lambda piece: pc.split_pattern_regex(piece, rf"\s*{escaped}\s*"))


def _all_bracketed(cells: Cells) -> bool:
    pattern = r"(?s)^([\[{(].*[\]})])?$"
    return all(pc.all(pc.match_substring_regex(piece, pattern), min_count=0).as_py() for piece in cells)


def _literal_lists(table: RawTable, cells: Cells) -> Cells:
    def read() -> Iterator[Any]:
        for rows, piece in cells.with_rows():
            texts = enumerate(piece.to_pylist(), rows.start)
            yield pa.array([_literal_list(table, row, text) for row, text in texts], _LISTS)

    return Cells(_LISTS, cells.count, read)


def _literal_list(table: RawTable, row: int, text: str | None) -> list[str]:
    """A cell such as ['a', 'b'], which is how pandas and JSON write a list."""
    try:
        members = ast.literal_eval(text or "[]")
        return [str(member) for member in (sorted(members, key=str) if isinstance(members, set) else members)]
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError) as error:
        raise HedgerowError(
            f"{table.at(row)}: {quoted(text)} is not a list such as ['a', 'b']. "
            "Put the members in quotes, or remove the brackets."
        ) from error


def _check_separator(table: RawTable, column: str, cells: Cells, others: str) -> None:
    """A separator is assumed only where none of its `others` could be what stands between the members."""
    for rows, piece in cells.with_rows():
        if (doubtful := np.asarray(pc.match_substring_regex(piece, others).fill_null(False))).any():
            row = int(doubtful.argmax())
            raise HedgerowError(
                f"{table.at(rows.start + row)}: cannot tell what separates the members {quoted(piece[row].as_py())} "
                f"in column {column!r}. Pass it, as in --member-separator ';'."
            )
