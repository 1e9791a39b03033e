"""Degree, eigenvector centrality, PageRank and coreness, as Choe et al. (2023) define them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from hedgerow import HedgerowError, IncidenceStore, Level, Matrix, Transform

from .._cache import cached_features
from .._matrix import to_scipy

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Eigenvector = Literal["weighted", "unweighted"]
Vector = NDArray[np.float64]
Operator = Callable[[Vector], Vector]

_DAMPING = 0.85
_MAX_STEPS = 100
_TOLERANCE_PER_NODE = 1e-6
_MAX_CLIQUE_PAIRS = 10**9
_INCIDENCES_WORTH_CACHING = 1_000_000


class CentralityTransform(Transform):
    def __init__(self, eigenvector: Eigenvector = "weighted") -> None:
        if eigenvector not in get_args(Eigenvector):
            raise HedgerowError(f"eigenvector must be 'weighted' or 'unweighted', not {eigenvector!r}.")
        self.eigenvector = eigenvector


class Centralities(CentralityTransform):
    """Four node features: the logarithms of the centralities, on scales that do not grow with the data."""

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        nodes = store.count("node")
        scaled = centralities(store, self.eigenvector) * [1, np.sqrt(nodes), nodes, 1]
        return {"node": np.log1p(scaled).astype(np.float32)}


def centralities(store: IncidenceStore, eigenvector: Eigenvector = "weighted") -> Vector:
    """A row per node: degree, eigenvector centrality, PageRank, coreness. A repeated member counts twice.

    Only the unweighted eigenvector centrality builds the clique expansion.
    """

    def compute() -> Vector:
        incidence = to_scipy(store)
        weighted = _weighted_expansion(incidence)
        adjacency = weighted if eigenvector == "weighted" else _unweighted_expansion(incidence)
        nodes = store.count("node")
        degree = store.grouping("node").sizes
        return np.column_stack([degree, _eigenvector(adjacency, nodes), _pagerank(weighted, nodes), _coreness(store)])

    if not store.count("node"):
        return np.zeros((0, 4))
    if store.count("incidence") < _INCIDENCES_WORTH_CACHING:
        return compute()
    return cached_features("centralities", store, eigenvector, compute)


def _weighted_expansion(incidence: csr_array) -> Operator:
    """x ↦ (H Hᵀ − its diagonal) x, in time linear in the incidences."""
    transposed = incidence.T
    diagonal = incidence.power(2).sum(axis=1)
    return lambda x: np.asarray(incidence @ (transposed @ x) - diagonal * x)


def _unweighted_expansion(incidence: csr_array) -> Operator:
    pairs = min(np.square(incidence.sum(axis=0)).sum(), incidence.shape[0] ** 2)
    if pairs > _MAX_CLIQUE_PAIRS:
        raise HedgerowError(
            f"The unweighted eigenvector centrality would list up to {pairs:,.0f} pairs of nodes, over the "
            f"limit of {_MAX_CLIQUE_PAIRS:,}. Set eigenvector to 'weighted', which lists none."
        )
    adjacency = (incidence @ incidence.T).sign()
    diagonal = adjacency.diagonal()
    return lambda x: np.asarray(adjacency @ x - diagonal * x)


def _iterate(step: Operator, nodes: int) -> Vector:
    """Power iteration with NetworkX's start and stopping rule, which the published values follow."""
    x = np.full(nodes, 1 / nodes)
    for _ in range(_MAX_STEPS):
        previous, x = x, step(x)
        if np.abs(x - previous).sum() < nodes * _TOLERANCE_PER_NODE:
            break
    return x


def _eigenvector(adjacency: Operator, nodes: int) -> Vector:
    def step(x: Vector) -> Vector:
        x = x + adjacency(x)
        return np.asarray(x / np.sqrt(np.square(x).sum()))

    return _iterate(step, nodes)


def _pagerank(adjacency: Operator, nodes: int) -> Vector:
    strength = adjacency(np.ones(nodes))
    dangling = strength == 0
    share = np.divide(1, strength, out=np.zeros(nodes), where=~dangling)

    def step(x: Vector) -> Vector:
        return np.asarray(_DAMPING * (adjacency(x * share) + x[dangling].sum() / nodes) + (1 - _DAMPING) / nodes)

    return _iterate(step, nodes)


def _coreness(store: IncidenceStore) -> NDArray[np.int64]:
    """Peel off the nodes of least degree, a wave at a time. A node takes its whole hyperedges with it."""
    node_of, hyperedge_of = store.index("node"), store.index("hyperedge")
    degree = store.grouping("node").sizes.astype(np.int64)
    coreness = np.full(len(degree), -1, np.int64)
    standing = np.ones(store.count("hyperedge"), bool)
    left = np.arange(len(degree))
    while left.size:
        level = degree[left].min()
        wave = left[degree[left] == level]
        while wave.size:
            coreness[wave] = level
            touched = hyperedge_of[store.incidences_of("node", wave).order]
            falling = _distinct(touched[standing[touched]])
            standing[falling] = False
            members = node_of[store.incidences_of("hyperedge", falling).order]
            np.subtract.at(degree, members, 1)
            wave = _distinct(members[(degree[members] <= level) & (coreness[members] < 0)])
        left = left[coreness[left] < 0]
    return coreness


def _distinct(rows: NDArray[np.integer]) -> NDArray[np.int64]:
    # Several times faster than np.unique, which hashes.
    rows = np.sort(rows)
    return np.asarray(rows[np.diff(rows, prepend=-1) > 0], np.int64)
