"""Asking whether sets of nodes are hyperedges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..._data.hashing import id_hashes
from ..._data.relations import Relations
from ..._data.store import Hypergraph, IncidenceStore, Side
from ..._data.table import Level, Mask, Table
from ..._data.transform import Lookups
from ..._nn.batch import Batch
from ..._nn.network import Network
from ..._nn.segments import Segments
from ..._nn.transfers import mirrored, sent
from ..query import Query
from .member_sets import keys_of, owners_of, part_of, sets_of, sizes_of
from .negatives import Method, NegativeSampler
from .network import CandidateNetwork
from .overlap import overlap_features
from .walks import walk_features

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@attrs.frozen(eq=False, slots=False)
class Candidates(Query):
    """A query whose items are `sets` of the store's nodes. The model never sees them."""

    sets: csr_array = attrs.field(kw_only=True)
    _overlaps: list[Tensor] = attrs.field(factory=list, init=False)

    def run(self, network: Network, batch: Batch, features: Lookups) -> tuple[Tensor, Tensor | None]:
        assert isinstance(network, CandidateNetwork)
        if not self._overlaps:  # validation asks again and again
            self._overlaps.append(torch.from_numpy(self._overlap_features(network, features)))
        by_candidate, by_node = (
            Segments(
                mirrored(torch.tensor(index, dtype=torch.int64), batch.device), count, backend=batch.by_node.backend
            )
            for index, count in zip((owners_of(self.sets), self.sets.indices), self.sets.shape, strict=True)
        )
        return network.score(batch, by_candidate, by_node, sent(self._overlaps[0], batch.device))

    def _overlap_features(self, network: CandidateNetwork, features: Lookups) -> NDArray[np.float32]:
        if not network.overlap:
            return np.zeros((self.sets.nnz, 0), np.float32)
        of_nodes = features["node"](np.arange(self.store.count("node"))) if "node" in features else None
        structure = sets_of(self.store)
        overlaps = overlap_features(self.sets, structure, of_nodes)
        return np.hstack([overlaps, walk_features(self.sets, structure, network.walk_lengths)])

    def sizes(self, level: Level) -> Mapping[Side, NDArray[Any]]:
        degrees = self.sets @ sets_of(self.store).sum(axis=0)
        return {"hyperedge": sizes_of(self.sets), "node": degrees / sizes_of(self.sets)}

    def as_hypergraph(self) -> Hypergraph:
        table = Table(len(self.targets), labels=np.where(self.targets[:, 0].cpu(), "real", "drawn"))
        return Hypergraph(owners_of(self.sets), self.sets.indices, nodes=self.store.table("node"), hyperedges=table)


class RealSets:
    """Some of a store's hyperedges and their nodes, with no trace of the others or of the order of the rows.

    Those of other relations are structure alone. They come last in `store`, as do the nodes that only they hold.

    Attributes:
        rows: The store's row for each main hyperedge here.
        sets: The members of each of those.
        keys: Equal for hyperedges with the same members, which are adjacent.
    """

    def __init__(self, store: IncidenceStore, chosen: Mask) -> None:
        sets, node_keys = sets_of(store), id_hashes(store, "node", 0)
        keys = keys_of(sets, node_keys)
        order = np.lexsort((id_hashes(store, "hyperedge", 0), keys))
        is_main = Relations(store).is_main("hyperedge")
        self.rows, context = order[(chosen & is_main)[order]], order[(chosen & ~is_main)[order]]
        nodes = np.unique(sets[self.rows].indices)
        nodes, others = (x[np.argsort(node_keys[x])] for x in (nodes, np.setdiff1d(sets[context].indices, nodes)))
        self.store = part_of(store, np.append(self.rows, context), np.append(nodes, others))
        self.sets, self.keys = sets_of(self.store)[: len(self.rows), : len(nodes)], keys[self.rows]
        self.sampler = NegativeSampler(self.sets, node_keys[nodes])

    def scorable(self, among: Mask | bool = True) -> NDArray[np.intp]:
        """One row for each distinct set of two or more nodes."""
        rows = np.flatnonzero(among & (sizes_of(self.sets) > 1))
        return rows[np.unique(self.keys[rows], return_index=True)[1]]

    def against_negatives(
        self, visible: Mask, scored: Mask, methods: Sequence[Method], random: np.random.Generator
    ) -> Candidates | None:
        """The `scored` sets and as many negatives, on the structure of the `visible` ones. None if none is found."""
        context = np.arange(len(self.rows), self.store.count("hyperedge"))
        structure = part_of(self.store, np.append(np.flatnonzero(visible), context))
        real, in_view = self.sets[self.scorable(scored)], visible @ self.sets > 0
        paired, negatives = self.sampler.draw(real, methods, in_view, random)
        if not len(paired):
            return None
        items = np.arange(2 * len(paired))
        is_real = torch.from_numpy(items < len(paired))[:, None]
        sets = scipy.sparse.vstack([real[paired], negatives], format="csr")
        sets.resize(len(items), structure.count("node"))
        return Candidates(structure, items, targets=is_real.float(), groups=items % len(paired), sets=sets)
