"""The table with one row per hyperedge and all its members in one cell."""

import ast
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow import HedgerowError

from .cells import as_text
from .options import Options
from .raw import RawTable, blanks, quoted

# Joins the two tables where hyperedges have no ids. No header has this name, since headers are stripped.
ROW_KEY = " row"
_LISTS = pa.list_(pa.string())


def unpack_members(table: RawTable, options: Options) -> tuple[RawTable, RawTable]:
    """The memberships, and what remains: a table of the hyperedges."""
    if len(options.node) > 1:
        raise HedgerowError("With --members, a node's id is one piece of text. Give --node once, or not at all.")
    column = table.require(str(options.members), "--members")
    rest = {name: cells for name, cells in table.columns.items() if name != column}
    keys = {name: table.columns[table.require(name, "--hyperedge")] for name in options.hyperedge}
    if not keys:
        keys = {ROW_KEY: pa.array(np.arange(table.count))}
        rest |= keys
    lists = _as_lists(table, column, options.member_separator)
    members = as_text(pc.list_flatten(lists))
    listed = ~blanks(members)
    row = np.asarray(pc.list_parent_indices(lists))[listed]
    columns = {name: cells.take(row) for name, cells in keys.items()}
    columns[options.keys("node")[0]] = members.filter(listed)
    memberships = RawTable(table.source, columns, len(row), lambda member: table.place(int(row[member])))
    return memberships, attrs.evolve(table, columns=rest)


def _as_lists(table: RawTable, column: str, separator: str | None) -> Any:
    cells = table.columns[column]
    if pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type"):
        return cells
    cells = pc.utf8_trim_whitespace(as_text(cells))
    if separator is None:
        if pc.all(pc.match_substring_regex(cells, r"(?s)^([\[{(].*[\]})])?$")).as_py():
            return pa.array([_literal_list(table, row, text) for row, text in enumerate(cells.to_pylist())], _LISTS)
        _check_commas(table, column, cells)
    if separator is not None and not separator.strip(" "):
        return pc.utf8_split_whitespace(cells)
    escaped = "".join(f"\\x{{{ord(character):x}}}" for character in separator or ",")
    return pc.split_pattern_regex(cells, rf"\s*{escaped}\s*")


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


def _check_commas(table: RawTable, column: str, cells: Any) -> None:
    """Commas are assumed only where nothing else could be what stands between the members."""
    rivals = "[;|\t\n]" if pc.any(pc.match_substring(cells, ",")).as_py() else r"[;|/+&\s]"
    if (doubtful := np.asarray(pc.match_substring_regex(cells, rivals).fill_null(False))).any():
        row = int(doubtful.argmax())
        raise HedgerowError(
            f"{table.at(row)}: cannot tell what separates the members {quoted(cells[row].as_py())} "
            f"in column {column!r}. Pass it, as in --member-separator ';'."
        )
