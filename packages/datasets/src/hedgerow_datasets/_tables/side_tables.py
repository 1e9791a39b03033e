"""The --nodes or the --hyperedges tables, matched to the memberships and joined into one."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
import pyarrow.compute as pc

from hedgerow import HedgerowError, Indices, Side

from .cells import Texts, as_text, without_empty_fraction
from .items import Items, key_cells, number_keys, rows_of_items, without_copies
from .options import Options
from .raw import RawTable, quoted
from .respelling import respelled
from .streams import Cells


class SideTables(NamedTuple):
    """The nodes or hyperedges, with the tables that have a row for each.

    Attributes:
        tables: Those tables, with their ids as the memberships spell them.
        joined: All their columns, with a row for each item that any of them lists.
    """

    items: Items
    tables: Sequence[RawTable] = ()
    joined: RawTable | None = None

    @classmethod
    def of(cls, side: Side, memberships: RawTable, tables: Sequence[RawTable], options: Options) -> "SideTables":
        keys = options.keys(side)
        if not tables:
            return cls(Items.of(side, keys, memberships, None))
        matched = []
        for table in tables:
            table = without_copies(table, side, keys)
            items = Items.of(side, keys, memberships, table)
            if not table.free_form:
                if spelled := _respelled(table, items):
                    table, items = spelled, Items.of(side, keys, memberships, spelled)
                if options.like is None:
                    items.check_some_match(table)
                table = attrs.evolve(table, notes=(*table.notes, *items.notes_on_matching(table)))
            matched.append(table)
        if len(matched) == 1:
            return cls(items, matched, matched[0])
        joined = _joined(matched, side, keys)
        return cls(Items.of(side, keys, memberships, joined), matched, joined)


def _respelled(table: RawTable, items: Items) -> RawTable | None:
    """The table with its ids as the memberships spell them, if any look like theirs."""
    if items.size == items.listed:
        return None
    is_member = items.is_member()
    if is_member[: items.listed].all():
        return None
    columns, notes = dict(table.columns), []
    for key, texts in items.ids.items():
        ids, found = respelled(texts[: items.listed], texts.filter(is_member), table.source)
        if found:
            columns[table.require(key, "a key")] = ids
            notes += found
    if not notes:
        return None
    # An index that was the key keeps the table's own spelling, so it is the key no longer.
    index = None if table.index is None else table.index.set_names([None] * table.index.nlevels)
    return attrs.evolve(table, columns=columns, index=index, warnings=(*table.warnings, *notes))


def _joined(tables: Sequence[RawTable], side: Side, keys: Sequence[str]) -> RawTable:
    item, ids = number_keys([key_cells(table, side, keys) for table in tables])
    joined = RawTable(
        " with ".join(table.source for table in tables),
        dict(zip(keys, ids, strict=True)),
        len(ids[0]),
        notes=tuple(note for table in tables for note in table.notes),
        warnings=tuple(warning for table in tables for warning in table.warnings),
        repeated=frozenset().union(*(table.repeated for table in tables)),
    )
    starts = np.cumsum([table.count for table in tables])[:-1]
    for table, own_items in zip(tables, np.split(item, starts), strict=True):
        aligned = _aligned(table, rows_of_items(own_items, joined.count))
        own_keys = {table.find(key) for key in keys}
        columns, origins = dict(joined.columns), dict(joined.origins)
        for name in (name for name in table.columns if name not in own_keys):
            if (earlier := joined.find(name)) and earlier in origins:
                origins[earlier] = _merged_column(origins[earlier], earlier, aligned, name)
                columns[earlier] = origins[earlier].columns[earlier]
            else:
                origins[name], columns[name] = aligned, aligned.columns[name]
        joined = attrs.evolve(joined, columns=columns, origins=origins)
    return joined


def _aligned(table: RawTable, rows: Indices) -> RawTable:
    columns = {name: cells.take(rows) for name, cells in table.columns.items()}
    return attrs.evolve(table, columns=columns, count=len(rows), place=lambda row: table.place(int(rows[row])))


def _merged_column(first: RawTable, name: str, second: RawTable, other_name: str) -> RawTable:
    """The first table, with the blanks of a column filled from the second. Elsewhere the two must agree."""
    cells = [first.columns[name], second.columns[other_name]]
    texts = Texts.of(*cells).tidy().map(without_empty_fraction)
    own, other = np.split(texts.codes, 2)
    differs = (own != other) & (own >= 0) & (other >= 0)
    if differs.any():
        row = differs.argmax()
        values = [quoted(texts.values[codes[row]].as_py()) for codes in (own, other)]
        raise HedgerowError(
            f"{name!r} is {values[0]} in {first.at(row)}, but {values[1]} in {second.at(row)}. "
            "Rename the column in one of the tables, or make them agree."
        )
    is_filled_in = (own < 0) & (other >= 0)
    if not is_filled_in.any():
        return first
    if cells[0].type != cells[1].type:
        cells = [column.map(as_text) for column in cells]
    own_cells, other_cells = (column.to_arrow() for column in cells)
    return attrs.evolve(
        first,
        source=f"{first.source} with {second.source}",
        columns={**first.columns, name: Cells.of(pc.if_else(is_filled_in, other_cells, own_cells))},
        place=lambda row: (second if is_filled_in[row] else first).place(row),
        semicolons=first.semicolons or second.semicolons,
    )
