"""What a model sees: tensors on one device, with both groupings and any virtual incidences."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.chunks import chunks
from .._data.store import OPPOSITE, SIDES, Hypergraph, IncidenceStore, Side
from .._data.table import LEVELS, Indices, Level, Matrix, Table
from .._data.transform import Lookups
from .reductions import Backend
from .segments import Segments
from .sparse import Features, append_columns, as_features
from .transfers import mirrored, on_host

_MINIATURE_ITEMS = 2**12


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

    def owners(self, store: IncidenceStore) -> dict[Side, NDArray[np.bool_]]:
        """Whether each node and each hyperedge gets one."""
        looped = np.full(store.count("node"), self.node or self.self_loops)
        if self.self_loops and not self.node:
            order, offsets = store.grouping("hyperedge")
            for chunk in chunks(store.count("hyperedge")):
                starts = offsets[chunk]
                looped[store.index("node")[order[starts[offsets[1:][chunk] - starts == 1]]]] = False
        return {"node": looped, "hyperedge": np.full(store.count("hyperedge"), self.hyperedge)}


@attrs.frozen(eq=False, kw_only=True)
class Outline:
    """A batch's structure as arrays, with the attributes that `Batch` describes.

    Attributes:
        index: Each real incidence's node and hyperedge.
        owners: The nodes and hyperedges whose virtual incidence is in the batch.
        true_sizes: In a part of a store, each item's incidences in the whole, with any virtual one.
    """

    index: Mapping[Side, Indices]
    counts: Mapping[Level, int]
    owners: Mapping[Side, Indices]
    virtual: Virtual
    true_sizes: Mapping[Side, Indices] | None = None
    real_sizes: Mapping[Side, Indices] | None = None
    items: Mapping[Level, Indices] | None = None
    seeds: int | None = None

    def segments(self, side: Side, device: torch.device, backend: Backend) -> Segments:
        """A virtual incidence joins its owner to a private item on the other side."""
        private = len(self.owners[OPPOSITE[side]])
        added = {side: self.owners[side], OPPOSITE[side]: self.counts[side] + np.arange(private)}
        index = np.concatenate([self.index[side], *(added[kind] for kind in SIDES)], dtype=np.int64)
        true_sizes = None
        if self.true_sizes:
            true_sizes = mirrored(torch.tensor(np.append(self.true_sizes[side], np.ones(private, np.int64))), device)
        return Segments(
            mirrored(torch.from_numpy(index), device),
            self.counts[side] + private,
            true_sizes=true_sizes,
            backend=backend,
        )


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
        items: In a part of a store, the store's row for each real item.
        seeds: In a sample, how many leading items of the labelled level it was drawn for.
        real_sizes: In a part of a store, each node's and hyperedge's real incidences in the whole.
    """

    by_hyperedge: Segments
    by_node: Segments
    counts: Mapping[Level, int]
    features: Mapping[Level, Features]
    virtual: Virtual = Virtual()
    read: range | Tensor | None = None
    items: Mapping[Level, Indices] | None = None
    seeds: int | None = None
    real_sizes: Mapping[Side, Indices] | None = None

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
        outline = Outline(
            index={side: store.index(side) for side in SIDES},
            counts={level: store.count(level) for level in LEVELS},
            owners={side: np.flatnonzero(owns) for side, owns in virtual.owners(store).items()},
            virtual=virtual,
        )
        if features is None:
            features = store.ready_features()
        tensors = {level: as_features(matrix, device, keep_sparse) for level, matrix in features.items()}
        return cls.build(outline, tensors, device, backend)

    @classmethod
    def miniature(
        cls,
        store: IncidenceStore,
        lookups: Lookups,
        virtual: Virtual | None = None,
        items: int = _MINIATURE_ITEMS,
        **options: Any,
    ) -> Batch:
        """A small batch with the store's proportions and sizes of hyperedges, and the features of its first rows.

        No level has more than so many `items`. The options are those of `of`, but features stay sparse by default.
        """
        shrink = max(1, *(store.count(level) / items for level in LEVELS))
        nodes, hyperedges, incidences = (
            max(int(np.ceil(count / shrink)), min(count, 2)) for count in map(store.count, LEVELS)
        )
        ranks = (np.arange(hyperedges) + 0.5) * store.count("hyperedge") / max(hyperedges, 1)
        sizes = np.sort(store.grouping("hyperedge").sizes)[ranks.astype(np.int64)].clip(1, max(nodes, 1))
        hyperedge = np.sort(np.resize(np.repeat(np.arange(hyperedges), sizes), incidences))
        node = np.arange(incidences) % max(nodes, 1)
        graph = Hypergraph(hyperedge, node, nodes=Table(nodes), hyperedges=Table(hyperedges))
        features = {level: look_up(np.arange(graph.count(level))) for level, look_up in lookups.items()}
        options.setdefault("keep_sparse", True)
        return cls.of(graph, virtual, features=features, **options)

    @classmethod
    def build(
        cls, outline: Outline, features: Mapping[Level, Features], device: torch.device, backend: Backend
    ) -> Batch:
        """From a structure as arrays, and features that are on the device already."""
        return cls(
            by_hyperedge=outline.segments("hyperedge", device, backend),
            by_node=outline.segments("node", device, backend),
            counts=outline.counts,
            features=features,
            virtual=outline.virtual,
            items=outline.items,
            seeds=outline.seeds,
            real_sizes=outline.real_sizes,
        )

    @property
    def device(self) -> torch.device:
        """Where its tensors are."""
        return self.by_node.index.device

    def by(self, side: Side) -> Segments:
        """The incidences grouped by one side."""
        return self.by_node if side == "node" else self.by_hyperedge

    def seed_items(self, level: Level) -> Indices:
        """In a part of a store, the store's rows of the items that it was drawn for."""
        assert self.items is not None
        return self.items[level][: self.seeds]

    def real(self, side: Side) -> Segments:
        """A grouping of the real incidences alone."""
        segments, rows = self.by(side), self.counts["incidence"]
        if rows == len(segments.index) and self.real_sizes is None:
            return segments

        def without_virtual() -> Segments:
            whole = None if self.real_sizes is None else segments.from_host(torch.tensor(self.real_sizes[side]).long())
            index = segments.from_host(on_host(segments.index)[:rows])
            return Segments(index, self.counts[side], true_sizes=whole, backend=segments.backend)

        return segments.cached("real", without_virtual)

    def rows(self, level: Level) -> range:
        """The incidence rows that stand for a level's items: the real ones, or virtual ones of that kind."""
        real, total = self.counts["incidence"], len(self.by_node.index)
        if level == "node":
            return range(real, real + self.counts["node"] * self.virtual.node)
        if level == "hyperedge":
            return range(total - self.counts["hyperedge"] * self.virtual.hyperedge, total)
        return range(real)

    def needed(self, hops: int) -> range | Tensor | None:
        """The incidence rows within so many hops of those that will be read, or None for all."""
        if not hops or self.read is None:
            return self.read
        if self.seeds is None:  # in a whole hypergraph that is nearly all
            return None
        return self.by_node.cached(("needed", self.read, hops), lambda: self.around(self.needed(hops - 1)))

    def around(self, rows: range | Tensor | None) -> Tensor:
        """The incidence rows that share a node or a hyperedge with one of these."""
        by_node, by_hyperedge = (
            on_host(self.by(side).holding(rows)).index_select(0, on_host(self.by(side).index)) for side in SIDES
        )
        return mirrored((by_node | by_hyperedge).nonzero()[:, 0], self.device)

    def dense(self, level: Level) -> Tensor:
        """A level's features as a tensor, even if they are sparse."""
        features = self.features[level]
        return features if isinstance(features, Tensor) else features.to_dense()

    def with_columns(self, columns: Mapping[Level, Tensor], *more: Mapping[Level, Tensor]) -> Batch:
        """A copy with more feature columns at some levels. Several sets are added in one go."""
        added = {level: [of[level] for of in (columns, *more) if level in of] for level in LEVELS}
        extended = {level: append_columns(self.features.get(level), *x) for level, x in added.items() if x}
        return attrs.evolve(self, features={**self.features, **extended})
