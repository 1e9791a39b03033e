"""What takes the place of a value or a history. A blank may be something that the model has never seen."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from ..._data.hashing import id_hashes
from ..._data.store import Hypergraph
from ..._data.table import Indices, Mask

_MOST = 4


def stand_ins(rows: Indices, keys: NDArray[Any]) -> dict[int, float]:
    """A few of `rows`, with the share that each stands for: one for each key, or even steps through many keys."""
    _, first, sizes = np.unique(keys, return_index=True, return_counts=True)
    if len(first) > _MOST:
        steps = (2 * np.arange(_MOST) + 1) * len(rows) // (2 * _MOST)
        reached, sizes = np.unique(np.searchsorted(sizes.cumsum(), steps, "right"), return_counts=True)
        first = first[reached]
    return dict(zip(rows[first].tolist(), (sizes / sizes.sum()).tolist(), strict=True))


def typical_nodes(store: Hypergraph, is_history: Mask, but: Indices) -> dict[int, float]:
    """The members of some incidences, from rare to busy. Hashes settle ties."""
    members = store.node_index[is_history]
    members = members[~np.isin(members, but)]
    order = np.lexsort((id_hashes(store, "node", 0), np.bincount(members, minlength=store.count("node"))))
    return stand_ins(members, np.argsort(order)[members])


def with_histories_swapped(store: Hypergraph, is_history: Mask, one: int, other: int) -> Hypergraph:
    """Two nodes take each other's places in some incidences, and keep their own columns."""
    nodes = store.node_index.copy()
    nodes[is_history & (store.node_index == one)] = other
    nodes[is_history & (store.node_index == other)] = one
    return attrs.evolve(store, node_index=nodes)
