"""What a model sees: tensors on one device, with both groupings and any virtual incidences."""

from __future__ import annotations

from collections.abc import Mapping

import attrs
import numpy as np
import torch
from torch import Tensor

from .._data.store import IncidenceStore, Side
from .._data.table import LEVELS, Level, Matrix
from .segments import Backend, Segments
from .sparse import Features, SparseFeatures, append_columns


@attrs.frozen(kw_only=True)
class Virtual:
    """Which incidences are added after the real ones, in this order.

    Attributes:
        node: Each node gets a private virtual hyperedge: a virtual node-incidence.
        self_loops: Likewise, but only for nodes that are not alone in some hyperedge already.
        hyperedge: Each hyperedge gets a private virtual node: a virtual hyperedge-incidence.
    """

    node: bool = False
    self_loops: bool = False
    hyperedge: bool = False


@attrs.define(eq=False, kw_only=True)  # not frozen, because torch.compile cannot trace the building of one
class Batch:
    """A hypergraph as tensors. Virtual nodes, hyperedges and incidences come after the real ones.

    Attributes:
        by_hyperedge: The incidences grouped by hyperedge, virtual ones included.
        by_node: The same grouped by node.
        counts: The number of real items at each level.
        features: A row per real item, for the levels that have features.
        virtual: The kinds of virtual incidence present.
        read: The incidence rows that will be read out. A model may leave the others unfinished.
    """

    by_hyperedge: Segments
    by_node: Segments
    counts: Mapping[Level, int]
    features: Mapping[Level, Features]
    virtual: Virtual = Virtual()
    read: range | None = None

    @classmethod
    def of(
        cls,
        store: IncidenceStore,
        virtual: Virtual | None = None,
        *,
        features: Mapping[Level, Matrix] | None = None,
        device: torch.device | str = "cpu",
        keep_sparse: bool = False,
        backend: Backend = "torch",
    ) -> Batch:
        """The whole of a store, with its tables' ready features unless others are given."""
        virtual, device = virtual or Virtual(), torch.device(device)
        counts = {level: store.count(level) for level in LEVELS}
        hyperedge, node = store.index("hyperedge"), store.index("node")
        looped = np.arange(counts["node"] if virtual.node or virtual.self_loops else 0)
        if virtual.self_loops and not virtual.node:
            looped = np.setdiff1d(looped, node[store.grouping("hyperedge").sizes[hyperedge] == 1])
        extended = np.arange(counts["hyperedge"] if virtual.hyperedge else 0)

        def segments(parts: list[np.ndarray], count: int) -> Segments:
            return Segments(torch.tensor(np.concatenate(parts), device=device), count, backend=backend)

        def tensor(matrix: Matrix) -> Features:
            if isinstance(matrix, np.ndarray):
                return torch.tensor(matrix, device=device)
            return SparseFeatures.of(matrix, device) if keep_sparse else tensor(matrix.toarray())

        if features is None:
            features = {level: x for level in LEVELS if (x := store.table(level).features) is not None}
        m, n = counts["hyperedge"], counts["node"]
        return cls(
            by_hyperedge=segments([hyperedge, m + np.arange(len(looped)), extended], m + len(looped)),
            by_node=segments([node, looped, n + extended], n + len(extended)),
            counts=counts,
            features={level: tensor(matrix) for level, matrix in features.items()},
            virtual=virtual,
        )

    @property
    def device(self) -> torch.device:
        return self.by_node.index.device

    def by(self, side: Side) -> Segments:
        return self.by_node if side == "node" else self.by_hyperedge

    def real(self, side: Side) -> Segments:
        """A grouping of the real incidences alone."""
        segments, rows = self.by(side), self.counts["incidence"]
        if rows == len(segments.index):
            return segments
        return segments.cached(
            "real", lambda: Segments(segments.index[:rows], self.counts[side], backend=segments.backend)
        )

    def rows(self, level: Level) -> range:
        """The incidence rows that stand for a level's items: the real ones, or virtual ones of that kind."""
        real, total = self.counts["incidence"], len(self.by_node.index)
        if level == "node":
            return range(real, real + self.counts["node"] * self.virtual.node)
        if level == "hyperedge":
            return range(total - self.counts["hyperedge"] * self.virtual.hyperedge, total)
        return range(real)

    def dense(self, level: Level) -> Tensor:
        features = self.features[level]
        return features if isinstance(features, Tensor) else features.to_dense()

    def with_columns(self, columns: Mapping[Level, Tensor]) -> Batch:
        """A copy with more feature columns at some levels."""
        extended = {level: append_columns(self.features.get(level), x) for level, x in columns.items()}
        return attrs.evolve(self, features={**self.features, **extended})
