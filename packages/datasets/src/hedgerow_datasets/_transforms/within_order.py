"""WithinOrderPE (Choe et al. 2023): where a member stands among the members of its hyperedge."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hedgerow import IncidenceStore, Indices, Level, Lookup

from .._cache import cached_if_large
from ._members import members_by_stretch
from .centralities import CentralityTransform, Vector, centralities

# Summation order moves a centrality by far less than this, and must not decide a rank.
_RELATIVE_TIE = 1e-9
_UNDERFLOW = 1e-280


class WithinOrder(CentralityTransform):
    """Four incidence features: the member's rank by each centrality, over the size of the hyperedge."""

    with_clock = "past-sizes"

    def lookups(self, store: IncidenceStore) -> Mapping[Level, Lookup]:
        def compute() -> Indices:
            return _ranks_within(store, _ranks_overall(centralities(store, self.eigenvector)))

        ranks = cached_if_large("within-order", store, self.eigenvector, compute)
        return {"incidence": lambda rows: _over_size(store, ranks, rows)}


def within_order(store: IncidenceStore, values: Vector) -> NDArray[np.float32]:
    """For each incidence, how many distinct values in its hyperedge are at most its node's, over the size."""
    ranks = _ranks_within(store, _ranks_overall(values[:, None]))
    return _over_size(store, ranks, np.arange(len(ranks)))[:, 0]


def _ranks_overall(values: Vector) -> Indices:
    """Dense ranks from 0 up, in each column."""
    ranks = np.empty(values.shape, np.min_scalar_type(-len(values)))
    for column, column_ranks in zip(values.T, ranks.T, strict=True):
        order = np.argsort(column)
        ascending = column[order]
        rises = np.diff(ascending, prepend=ascending[:1]) > _RELATIVE_TIE * np.abs(ascending) + _UNDERFLOW
        column_ranks[order] = np.cumsum(rises)
    return ranks


def _ranks_within(store: IncidenceStore, overall: Indices) -> Indices:
    """Dense ranks from 1 up within each hyperedge, in the narrowest type that holds the largest one's size."""
    narrowest = np.min_scalar_type(store.grouping("hyperedge").sizes.max(initial=0))
    ranks = np.empty((store.count("incidence"), overall.shape[1]), narrowest)
    for members in members_by_stretch(store):
        stretch, starts = np.empty((len(members.nodes), overall.shape[1]), narrowest), members.starts
        for column, column_ranks in zip(overall.take(members.nodes, axis=0).T, stretch.T, strict=True):
            keys = members.sort_keys(column, len(overall))
            order = np.argsort(keys, kind="stable")  # the quickest kind for keys that are nearly in order
            distinct_so_far = np.cumsum(np.diff(keys[order], prepend=-1) > 0)
            column_ranks[order] = distinct_so_far - np.repeat(distinct_so_far[starts] - 1, members.sizes)
        ranks[members.incidences] = stretch
    return ranks


def _over_size(store: IncidenceStore, ranks: Indices, rows: Indices) -> NDArray[np.float32]:
    sizes = store.grouping("hyperedge").sizes_of(store.index("hyperedge")[rows])
    return ranks.take(rows, axis=0).astype(np.float32) / sizes.astype(np.float32)[:, None]
