"""The two feature sets that need nothing but core: sizes, and which node is which."""

from collections.abc import Mapping

import numpy as np

from .hashing import id_hashes
from .store import SIDES, IncidenceStore
from .table import Indices, Level, Matrix
from .transform import FitContext, Lookup, Transform


class Sizes(Transform):
    """For each incidence, the logarithm and the inverse of its hyperedge's size and of its node's degree."""

    with_clock = "past-sizes"

    def lookups(self, store: IncidenceStore) -> Mapping[Level, Lookup]:
        sides = [(store.grouping(side), store.index(side)) for side in SIDES]

        def look_up(rows: Indices) -> Matrix:
            sizes = np.stack([grouping.sizes_of(index[rows]) for grouping, index in sides], 1)
            return np.hstack([np.log(sizes) / 2, 1 / sizes], dtype=np.float32)

        return {"incidence": look_up}


class NodeIdentity(Transform):
    """A sparse one-hot of the node, from which a model learns an embedding. Unseen nodes get zeros.

    Args:
        least_degree: Nodes in fewer hyperedges get zeros too, so that training meets that case.
    """

    identifies_nodes = past_only = True
    needs_history = False

    def __init__(self, least_degree: int = 2) -> None:
        self.least_degree = least_degree

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        frequent = store.grouping("node").sizes >= self.least_degree
        self.state = {"keys": np.sort(id_hashes(store, "node", 0)[frequent].view(np.int64))}

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        from scipy.sparse import csr_array

        keys, known = id_hashes(store, "node", 0).view(np.int64), self.state["keys"]
        rows = np.flatnonzero(np.isin(keys, known))
        entries = np.ones(len(rows), np.float32), (rows, np.searchsorted(known, keys[rows]))
        return {"node": csr_array(entries, shape=(len(keys), max(len(known), 1)))}
