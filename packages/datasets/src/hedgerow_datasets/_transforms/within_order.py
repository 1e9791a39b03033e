"""WithinOrderPE (Choe et al. 2023): where a member stands among the members of its hyperedge."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hedgerow import IncidenceStore, Indices, Level, Matrix

from .centralities import CentralityTransform, Vector, centralities

# Summation order moves a centrality by far less than this, and must not decide a rank.
_RELATIVE_TIE = 1e-9
_UNDERFLOW = 1e-280


class WithinOrder(CentralityTransform):
    """Four incidence features: the member's rank by each centrality, over the size of the hyperedge."""

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        ranks = [within_order(store, values) for values in centralities(store, self.eigenvector).T]
        return {"incidence": np.column_stack(ranks)}


def within_order(store: IncidenceStore, values: Vector) -> NDArray[np.float32]:
    """For each incidence, how many distinct values in its hyperedge are at most its node's, over the size."""
    hyperedge_of = store.index("hyperedge")
    keys = hyperedge_of * len(values) + _dense_ranks(values)[store.index("node")]
    order = np.argsort(keys)
    distinct_so_far = np.cumsum(np.diff(keys[order], prepend=-1) > 0)
    grouping = store.grouping("hyperedge")
    before = np.concatenate([[0], distinct_so_far])[grouping.offsets[:-1]]
    encoding = np.empty(len(keys), np.float32)
    sizes = grouping.sizes
    encoding[order] = (distinct_so_far - np.repeat(before, sizes)) / np.repeat(sizes, sizes)
    return encoding


def _dense_ranks(values: Vector) -> Indices:
    order = np.argsort(values)
    ascending = values[order]
    rises = np.diff(ascending, prepend=ascending[:1]) > _RELATIVE_TIE * np.abs(ascending) + _UNDERFLOW
    ranks = np.empty(len(values), np.int64)
    ranks[order] = np.cumsum(rises)
    return ranks
