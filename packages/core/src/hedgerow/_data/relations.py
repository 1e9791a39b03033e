"""Telling the main table's items from those that other relations add."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.typing import NDArray

from .store import Hypergraph, IncidenceStore
from .table import LEVELS, Categorical, Column, Indices, Level, is_blank

# No column of a user's starts with a space, since headers are stripped.
_MARK = " hedgerow relation"


@attrs.frozen(eq=False)
class Relations:
    """A store's other membership tables. Their rows follow the main table's, and reserved columns mark them.

    Attributes:
        TYPE: A feature of the hyperedges: the key of each one's relation, blank for the main table.
        NAME: An attribute of the hyperedges: each one's id in its relation's table.
        MAIN: An attribute of the nodes: blank for those that only relations name.
        TIME: Before a column's name, an attribute of the incidences: what `times` returns.
    """

    TYPE: ClassVar[str] = _MARK
    NAME: ClassVar[str] = f"{_MARK} id"
    MAIN: ClassVar[str] = f"{_MARK} main"
    TIME: ClassVar[str] = f"{_MARK} time "

    store: IncidenceStore

    @property
    def types(self) -> Categorical:
        """For each hyperedge, its relation's key."""
        return self._of_hyperedges(self.store.table("hyperedge").columns.get(self.TYPE))

    @property
    def names(self) -> Categorical:
        """For each hyperedge, its id in its relation's table."""
        return self._of_hyperedges(self.store.table("hyperedge").attributes.get(self.NAME))

    @property
    def keys(self) -> list[str]:
        """The names of the relations' hyperedge columns."""
        return list(self.types.categories) if self.TYPE in self.store.table("hyperedge").columns else []

    def is_main(self, level: Level) -> NDArray[np.bool_]:
        """Which items are the main table's or its side tables'. Only those have labels and predictions."""
        if level == "node" and (marks := self.store.table(level).attributes.get(self.MAIN)) is not None:
            return ~is_blank(marks)
        if level == "node" or not self.keys:
            return np.broadcast_to(True, self.store.count(level))
        is_main = is_blank(self.types)
        return is_main if level == "hyperedge" else is_main[self.store.index("hyperedge")]

    def holds(self, key: str, level: Level) -> NDArray[np.bool_]:
        """Which items one relation names."""
        is_held = self.types.codes_in([key]) == 0
        if level == "hyperedge":
            return np.asarray(is_held)
        is_held = is_held[self.store.index("hyperedge")]
        if level == "incidence":
            return np.asarray(is_held)
        return np.bincount(self.store.index("node")[is_held], minlength=self.store.count("node")) > 0

    def times(self, column: str) -> NDArray[np.float64]:
        """For a relation's incidences, a column as a clock counts it. It is -inf where their table lacks it."""
        times = self.store.table("incidence").attributes.get(self.TIME + column)
        return times if isinstance(times, np.ndarray) else np.broadcast_to(-np.inf, self.store.count("incidence"))

    def undated(self, column: str) -> list[str]:
        """The keys of the relations that have rows without a column."""
        return [key for key in self.keys if np.isneginf(self.times(column)[self.holds(key, "incidence")]).any()]

    def marks(self, level: Level) -> dict[str, Column]:
        """The reserved attributes of a level."""
        return {name: x for name, x in self.store.table(level).attributes.items() if name.startswith(_MARK)}

    def main_rows(self) -> Mapping[Level, Indices]:
        """Where the items of `main_part` stand in the store."""
        return {level: np.flatnonzero(self.is_main(level)) for level in LEVELS}

    def main_part(self) -> IncidenceStore:
        """The store as it would be without its relations."""
        if not self.keys:
            return self.store
        rows, tables = self.main_rows(), dict[str, Any]()
        for level in LEVELS:
            table = self.store.gather(level, rows[level])
            tables[f"{level}s"] = attrs.evolve(
                table, columns=_unmarked(table.columns), attributes=_unmarked(table.attributes)
            )
        hyperedge, node = (
            (np.cumsum(self.is_main(side)) - 1)[self.store.index(side)[rows["incidence"]]]
            for side in ("hyperedge", "node")
        )
        return Hypergraph(hyperedge, node, metadata=self.store.metadata, **tables)

    def cut_by_time(self, column: str) -> IncidenceStore:
        """The store with a relation's hyperedge cut into one for each time of its rows. No item changes its row.

        Whole, it would show its later members to earlier rows, or move in time whenever it gained one.
        """
        if not self.keys:
            return self.store
        store, times = self.store.in_memory(), self.times(column)
        rows, hyperedge = np.flatnonzero(~self.is_main("incidence")), store.hyperedge_index.copy()
        ticks, tick = np.unique(times[rows], return_inverse=True)
        pieces, piece = np.unique(hyperedge[rows] * len(ticks) + tick, return_inverse=True)
        whole = pieces // max(len(ticks), 1)
        is_later = np.diff(whole, prepend=-1) == 0
        hyperedge[rows] = np.where(is_later, store.count("hyperedge") + np.cumsum(is_later) - 1, whole)[piece]
        hyperedges = store.gather("hyperedge", np.append(np.arange(store.count("hyperedge")), whole[is_later]))
        store = store.replace("incidence", attributes={**store.incidences.attributes, self.TIME + column: times})
        return attrs.evolve(store, hyperedge_index=hyperedge, hyperedges=hyperedges)

    def _of_hyperedges(self, column: Column | None) -> Categorical:
        return column if isinstance(column, Categorical) else Categorical.blanks(self.store.count("hyperedge"))


def _unmarked(columns: Mapping[str, Column]) -> dict[str, Column]:
    return {name: column for name, column in columns.items() if not name.startswith(_MARK)}
