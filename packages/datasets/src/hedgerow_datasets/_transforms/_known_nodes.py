"""Finding the nodes that a transform was fitted on, in other data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow import IncidenceStore, Indices, id_hashes

from .._matrix import to_scipy


def node_keys(store: IncidenceStore) -> NDArray[np.int64]:
    """Numbers that stand for the nodes' ids, so that they can be saved as an array."""
    return id_hashes(store, "node", 0).view(np.int64)


def known_rows(store: IncidenceStore, known_keys: NDArray[np.int64]) -> Indices:
    """Each node's position among the known keys, or -1."""
    keys = node_keys(store)
    order = np.argsort(known_keys)
    rows = order[np.searchsorted(known_keys, keys, sorter=order) % len(order)]
    return np.where(known_keys[rows] == keys, rows, -1)


def vectors_of(store: IncidenceStore, known: Mapping[str, Any], from_neighbours: bool) -> NDArray[np.float32]:
    """Each node's row of the known `vectors`, by its key among their `ids`. A new one has its neighbours' mean."""
    rows = known_rows(store, known["ids"])
    is_known = rows >= 0
    vectors = np.where(is_known[:, None], known["vectors"][rows], np.float32(0))
    if from_neighbours and not is_known.all():
        incidence = to_scipy(store)
        sizes = np.maximum(incidence.sum(axis=0), 1)[:, None]
        sums = incidence[np.flatnonzero(~is_known)] @ (incidence.T @ np.column_stack([vectors, is_known]) / sizes)
        vectors[~is_known] = sums[:, :-1] / np.where(sums[:, -1:] > 0, sums[:, -1:], 1)
    return vectors
