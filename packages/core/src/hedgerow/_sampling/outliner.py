"""The structure of a part of a store."""

from collections.abc import Mapping

import numpy as np

from .._data.store import SIDES, IncidenceStore, Side
from .._data.table import Indices, Level
from .._nn.batch import Outline, Virtual


class Outliner:
    """Outlines parts of a store, in which every segment knows its size in the whole."""

    def __init__(self, store: IncidenceStore, virtual: Virtual) -> None:
        self.store, self.virtual, self.owners = store, virtual, virtual.owners(store)

    def outline(
        self,
        items: Mapping[Level, Indices],
        index: Mapping[Side, Indices],
        *,
        virtual_of: tuple[Side, ...] = SIDES,
        seeds: int | None = None,
    ) -> Outline:
        """The part with the store's rows `items`, which `index` joins, and the virtual incidences of some sides."""
        owns = {side: self.owners[side][items[side]] for side in SIDES}
        sizes = {side: self.store.grouping(side).sizes_of(items[side]) for side in SIDES}
        return Outline(
            index=index,
            counts={level: len(rows) for level, rows in items.items()},
            owners={side: np.flatnonzero(owns[side] & (side in virtual_of)) for side in SIDES},
            virtual=Virtual(
                node=self.virtual.node and "node" in virtual_of,
                self_loops=self.virtual.self_loops and "node" in virtual_of,
                hyperedge=self.virtual.hyperedge and "hyperedge" in virtual_of,
            ),
            true_sizes={side: sizes[side] + owns[side] for side in SIDES},
            real_sizes=sizes,
            items=items,
            seeds=seeds,
        )
