"""The columns that a run reads, and stores in which some rows have other rows' values."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._data.hashing import column_hashes, row_hashes
from ..._data.relations import Relations
from ..._data.store import SIDES, Hypergraph, IncidenceStore
from ..._data.table import LEVELS, Categorical, Indices, Level, Mask, is_blank, mask_of
from ..._tasks.query import RunData


class InputColumn(NamedTuple):
    """A column of one level's table. Without a name, it is that level's ready features, as a whole."""

    level: Level
    name: str | None

    @property
    def kind(self) -> str:
        return "membership column" if self.level == "incidence" else f"{self.level} column"

    @property
    def title(self) -> str:
        return self.name or "(features)"

    def copied(self, store: Hypergraph, rows: Indices, donors: Indices | int) -> Hypergraph:
        """The store in which `rows` have the values of `donors`."""
        table, source = store.table(self.level), np.arange(store.count(self.level))
        source[rows] = donors
        if self.name is not None:
            return store.replace(self.level, columns={**table.columns, self.name: table.columns[self.name][source]})
        assert table.features is not None
        return store.replace(self.level, features=table.features[source])

    def sort_keys(self, store: IncidenceStore, rows: Indices) -> NDArray[Any]:
        """For some rows, keys that are equal where their values are, and in the same order if those have one."""
        if self.name is None:
            return row_hashes(store, self.level, rows, 0)
        column = store.table(self.level).columns[self.name][rows]
        return column_hashes(column) if isinstance(column, Categorical) or column.ndim == 2 else column

    def texts(self, store: IncidenceStore, level: Level, items: Indices) -> list[str | None]:
        """The value of each of some items of a level, where it has just one that can be written down."""
        if self.name is None or level not in (self.level, "incidence"):
            return [None] * len(items)
        rows = items if self.level in (level, "incidence") else store.index(self.level)[items]
        column = store.table(self.level).columns[self.name][rows]
        if isinstance(column, Categorical):
            return list(column.texts())
        if column.ndim == 2:
            return [None] * len(items)
        texts = np.datetime_as_string(column, "auto") if column.dtype.kind == "M" else [f"{x:.15g}" for x in column]
        return [None if blank else str(text) for text, blank in zip(texts, is_blank(column), strict=True)]


def input_columns(data: RunData) -> list[InputColumn]:
    """All but the clock, since another time would be another history, and the mark of a hyperedge's relation."""
    found = []
    for level in LEVELS:
        table, clock = data.store.table(level), data.clock.column if data.clock and level != "node" else None
        found += [InputColumn(level, None)] if table.features is not None else []
        found += [InputColumn(level, name) for name in sorted(table.columns) if name not in (clock, Relations.TYPE)]
    return found


def rows_around(store: IncidenceStore, level: Level, items: Indices) -> dict[Level, Indices]:
    """At each level, the main table's rows that some items of one level are, hold or belong to."""
    is_item: Mask = mask_of(store.count(level), items)
    is_touched = is_item if level == "incidence" else is_item[store.index(level)]
    incidences = np.flatnonzero(is_touched & Relations(store).is_main("incidence"))
    rows: dict[Level, Indices] = {side: np.unique(store.index(side)[incidences]) for side in SIDES}
    return {**rows, "incidence": incidences, level: items}
