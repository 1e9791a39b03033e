"""Finding the nodes that a transform was fitted on, in other data."""

import numpy as np
from numpy.typing import NDArray

from hedgerow import IncidenceStore, Indices, id_hashes


def node_keys(store: IncidenceStore) -> NDArray[np.int64]:
    """Numbers that stand for the nodes' ids, so that they can be saved as an array."""
    return id_hashes(store, "node", 0).view(np.int64)


def known_rows(store: IncidenceStore, known_keys: NDArray[np.int64]) -> Indices:
    """Each node's position among the known keys, or -1."""
    keys = node_keys(store)
    order = np.argsort(known_keys)
    rows = order[np.searchsorted(known_keys, keys, sorter=order) % len(order)]
    return np.where(known_keys[rows] == keys, rows, -1)
