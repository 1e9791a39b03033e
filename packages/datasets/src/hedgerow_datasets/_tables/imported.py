"""A hypergraph as the table reader builds it: 32-bit indices, packed ids, and its long arrays in scratch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from hedgerow import LEVELS, Grouping, Hypergraph, IncidenceStore, Indices, Level, Side, Table

from .._long_arrays import collect, pieces, release
from .._store_layout import index_type


@attrs.frozen(eq=False, repr=False)
class ImportedStore(IncidenceStore):
    """A large table's hypergraph. Its scratch files have no names, and go when it does."""

    indices: Mapping[Side, Indices]
    tables: Mapping[Level, Table]
    metadata: Mapping[str, Any] = attrs.field(factory=dict)
    _groupings: dict[Side, Grouping] = attrs.field(factory=dict, init=False)

    def __repr__(self) -> str:
        return f"ImportedStore({', '.join(f'{self.count(level)} {level}s' for level in LEVELS)})"

    def index(self, side: Side) -> Indices:
        return self.indices[side]

    def grouping(self, side: Side) -> Grouping:
        if side not in self._groupings:
            grouping = Grouping.of(self.index(side), self.count(side), index_type(self))
            release(self.index(side))
            self._groupings[side] = Grouping(*(collect(pieces(part), len(part), part.dtype) for part in grouping))
        return self._groupings[side]

    def table(self, level: Level) -> Table:
        return self.tables[level]

    def in_memory(self) -> Hypergraph:
        tables: dict[str, Any] = {f"{level}s": table for level, table in self.tables.items()}
        return Hypergraph(self.index("hyperedge"), self.index("node"), metadata=self.metadata, **tables)

    def replace(self, level: Level, **changes: Any) -> ImportedStore:
        return attrs.evolve(self, tables={**self.tables, level: attrs.evolve(self.table(level), **changes)})
