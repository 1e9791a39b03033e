"""Recording what results need to look like the typed data that they are about: its types, and its index."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow import LEVELS, Column, Indices, Level, Side

from .cells import Texts, as_text
from .export import PRIVATE_PREFIX
from .imported import ImportedStore
from .members import ROW_KEY
from .options import KEYED_BY
from .python_types import dtype_name, python_type, type_record
from .raw import RawTable
from .side_tables import SideTables
from .sources import to_cells
from .streams import Cells


def with_provenance(
    graph: ImportedStore,
    memberships: RawTable,
    sides: Mapping[Side, SideTables],
    labels: Mapping[Level, tuple[RawTable, str]],
    member_lists: RawTable | None,
) -> ImportedStore:
    """`labels` has the table and column of each level's labels, and `member_lists` a row for each list of members."""
    types: dict[str, Any] = {}
    for level in LEVELS:
        keys = [key for side in KEYED_BY[level] for key in sides[side].items.ids]
        own = [] if level == "incidence" else sides[level].tables
        found: dict[str, Any] = {
            "ids": _id_types(keys, [memberships, *own]),
            "labels": python_type(*labels[level]) if level in labels else None,
        }
        if level == "incidence":
            candidates = [memberships]
        else:
            with_labels = [table for table in own if level in labels and table.find(labels[level][1])]
            candidates = [*([member_lists] if member_lists and level == "hyperedge" else []), *with_labels, *own]
        if indexed := next((table for table in candidates if table.index is not None), None):
            rows = np.arange(indexed.count) if level == "incidence" else sides[level].items.rows_in(indexed)
            found["index"], attributes = _index(indexed, rows, keys)
            graph = graph.replace(level, attributes={**graph.table(level).attributes, **attributes})
        if any(found.values()):
            types[level] = {part: value for part, value in found.items() if value}
    return attrs.evolve(graph, metadata={**graph.metadata, "python_types": types}) if types else graph


def _id_types(keys: Iterable[str], tables: Sequence[RawTable]) -> dict[str, Any]:
    """Each key has the type of the first table in which it is more than text."""
    types = {}
    for key in keys:
        for table in reversed(tables):
            if found := python_type(table, table.require(key, "a key")):
                types["hyperedge" if key == ROW_KEY else key] = found
    return types


def _index(table: RawTable, rows: Indices, keys: Sequence[str]) -> tuple[list[dict[str, Any]], dict[str, Column]]:
    """How to rebuild each level of a table's index for the items in `rows`, and the attributes that this takes."""
    assert table.index is not None
    key_of = {table.find(key): key for key in keys}
    parts, attributes = [], {}
    for number, name in enumerate(table.index.names):
        part: dict[str, Any] = {"name": name} if isinstance(name, str | int) else {}
        values = table.index.get_level_values(number)
        cells = Cells.of(to_cells(values))
        if found := type_record(dtype_name(values, cells.type), cells):
            part["type"] = found
        if name is not None and name in key_of:
            part["key"] = key_of[name]
        else:
            column = _index_column(values, cells, rows)
            if not (isinstance(column, np.ndarray) and np.array_equal(column, np.arange(len(rows)))):
                part["attribute"] = f"{PRIVATE_PREFIX}index {number}"
                attributes[part["attribute"]] = column
        parts.append(part)
    return parts, attributes


def _index_column(values: "pd.Index[Any]", cells: Cells, rows: Indices) -> Column:
    """Items that the table lacks get labels that it does not use, so that assigning to it passes them over."""
    is_unlisted = rows < 0
    if values.dtype == np.int64:
        column = np.append(values.to_numpy(), 0)[rows]
        column[is_unlisted] = values.to_numpy().max(initial=-1) + 1 + np.arange(is_unlisted.sum())
        return np.asarray(column)
    texts = cells.take(rows).map(as_text).to_arrow().combine_chunks()
    unlisted = pa.array([f"(unlisted {item})" for item in np.flatnonzero(is_unlisted)], texts.type)
    return Texts.of(pc.replace_with_mask(texts, is_unlisted, unlisted)).categorical()
