"""Predicting the same items again after a change."""

from collections.abc import Sequence

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..._data.store import Hypergraph
from ..._data.table import Indices, Mask, mask_of
from ..._fitted.inputs import Inputs
from ..._fitted.outputs import finite_outputs
from ..._tasks.query import Query
from .measures import measured
from .reasons import Change


class Trials:
    """The queries of `predict` for some items. Each item keeps the labels that it is shown there, and gains none.

    Attributes:
        items: Those of all queries, in rising order.
        start: Their outputs with nothing changed.
    """

    def __init__(self, inputs: Inputs, queries: Sequence[Query]) -> None:
        self.inputs, self.queries, self.task = inputs, queries, inputs.fitted.task
        self.store = inputs.store.in_memory()
        self.items = np.sort(np.concatenate([query.items for query in queries]))
        self.start = self._outputs(inputs, queries)

    def measure(self, change: Change) -> NDArray[np.float64]:
        """For each item, the measure after a change, or NaN if the change takes the item itself away."""
        count, inputs = self.store.count(self.task.level), self.inputs
        if change.altered:
            inputs = inputs.of(change.altered())
        elif len(change.removed):
            inputs = inputs.of(self._without(change.removed))
        is_kept = ~mask_of(count, change.removed) if self.task.level == "incidence" else np.ones(count, bool)
        may_show = ~mask_of(count, change.hidden)
        values, remains = np.full(len(self.items), np.nan), is_kept[self.items]
        if remains.any():
            outputs = self._outputs(inputs, [_moved(query, inputs, is_kept, may_show) for query in self.queries])
            values[remains] = measured(self.task, outputs, self.start[torch.from_numpy(remains)])
        return values

    def _without(self, incidences: Indices) -> Hypergraph:
        store, clock = self.store, self.inputs.fitted.transforms.clock
        if clock:  # a hyperedge keeps its time even if the rows that held it go
            times = {clock.column: clock.times(store)}
            store = store.replace("hyperedge", attributes={**store.hyperedges.attributes, **times})
        kept = np.flatnonzero(~mask_of(store.count("incidence"), incidences))
        return attrs.evolve(
            store,
            hyperedge_index=store.hyperedge_index[kept],
            node_index=store.node_index[kept],
            incidences=store.gather("incidence", kept),
        )

    @staticmethod
    def _outputs(inputs: Inputs, queries: Sequence[Query]) -> Tensor:
        asked = [query for query in queries if len(query.items)]
        items, rows = zip(*finite_outputs(inputs.fitted, inputs, asked), strict=True)
        return torch.cat(rows)[np.argsort(np.concatenate(items))]


def _moved(query: Query, inputs: Inputs, is_kept: Mask, may_show: Mask) -> Query:
    """The same question about a store that has only the kept items."""
    items = np.flatnonzero(mask_of(len(is_kept), np.asarray(query.items))[is_kept])
    return Query(inputs.store, items, None if query.shown is None else (np.asarray(query.shown) & may_show)[is_kept])
