"""Hyperedges as sets of nodes: sparse rows of ones, in which a repeated member counts once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import NDArray

from ..._base.errors import HedgerowError
from ..._data import parts
from ..._data.hashing import id_hashes, member_set_keys
from ..._data.store import Grouping, Hypergraph, IncidenceStore
from ..._data.table import LEVELS, Indices

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Keys = NDArray[np.uint64]
_MOST_PAIRS = 50_000_000


def sets_from(rows: Indices, nodes: Indices, shape: tuple[int, int]) -> csr_array:
    return scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, nodes)), shape=shape).sign()


def sets_of(store: IncidenceStore) -> csr_array:
    return sets_from(store.index("hyperedge"), store.index("node"), (store.count("hyperedge"), store.count("node")))


def sizes_of(sets: csr_array) -> Indices:
    return np.asarray(np.diff(sets.indptr), np.int64)


def owners_of(sets: csr_array) -> Indices:
    """The row of each entry."""
    return np.repeat(np.arange(sets.shape[0]), sizes_of(sets))


def keys_of(sets: csr_array, node_keys: Keys) -> Keys:
    """A 64-bit key for each set, equal for equal sets."""
    return member_set_keys(owners_of(sets), sets.indices, sets.shape[0], node_keys)


def hyperedge_keys(store: IncidenceStore) -> Keys:
    return keys_of(sets_of(store), id_hashes(store, "node", 0))


def shared_counts(sets: csr_array) -> csr_array:
    """For two different nodes, the number of sets that hold both: the weighted clique expansion."""
    check_pairs(sets)
    counts = (sets.T @ sets).tocsr()
    counts.data[owners_of(counts) == counts.indices] = 0
    counts.eliminate_zeros()
    counts.sort_indices()
    return counts


def fellow_members(sets: csr_array) -> Grouping:
    """For each entry, the nodes of its set, its own included."""
    check_pairs(sets)
    return Grouping(sets.indices, sets.indptr).take(owners_of(sets))


def check_pairs(sets: csr_array) -> None:
    if (pairs := np.square(sizes_of(sets)).sum()) > _MOST_PAIRS:
        raise HedgerowError(
            f"These sets hold {pairs:,} pairs of nodes, over the limit of {_MOST_PAIRS:,}. Leave out the largest, "
            "or train with --set task.overlap=false and sized or uniform negatives, which list no pairs."
        )


def part_of(store: IncidenceStore, hyperedges: Indices, nodes: Indices | None = None) -> Hypergraph:
    """Some hyperedges, without labels, on all nodes or on some that include their members."""
    part = parts.part_of(store, hyperedges, np.arange(store.count("node")) if nodes is None else nodes)[0]
    for level in LEVELS:
        part = part.replace(level, labels=None, split=None)
    return part
