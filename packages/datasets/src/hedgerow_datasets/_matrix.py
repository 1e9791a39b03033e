"""A hypergraph as a sparse matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from hedgerow import IncidenceStore

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def to_scipy(store: IncidenceStore) -> csr_array:
    """The incidence matrix: a row per node, a column per hyperedge, and how often each is listed."""
    from scipy.sparse import csr_array

    entries = np.ones(store.count("incidence")), (store.index("node"), store.index("hyperedge"))
    return csr_array(entries, shape=(store.count("node"), store.count("hyperedge")))
