"""Degree, eigenvector centrality, PageRank and coreness, as Choe et al. (2023) define them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from hedgerow import OPPOSITE, Grouping, HedgerowError, IncidenceStore, Indices, Level, Matrix, Side, Transform, chunks

from .._cache import cached_if_large
from .._matrix import to_scipy
from ._members import members_by_stretch

Eigenvector = Literal["weighted", "unweighted"]
Vector = NDArray[np.float64]
Operator = Callable[[Vector], Vector]

_DAMPING = 0.85
_MAX_STEPS = 100
_TOLERANCE_PER_NODE = 1e-6
_MAX_CLIQUE_PAIRS = 10**9


class CentralityTransform(Transform):
    """A transform built on the centralities, with the choice of which eigenvector centrality to take."""

    def __init__(self, eigenvector: Eigenvector = "weighted") -> None:
        if eigenvector not in get_args(Eigenvector):
            raise HedgerowError(f"eigenvector must be 'weighted' or 'unweighted', not {eigenvector!r}.")
        self.eigenvector = eigenvector


class Centralities(CentralityTransform):
    """Four node features: the logarithms of the centralities, on scales that do not grow with the data."""

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        nodes = store.count("node")
        values, features = centralities(store, self.eigenvector), np.empty((nodes, 4), np.float32)
        for rows in chunks(nodes):
            features[rows] = np.log1p(values[rows] * [1, np.sqrt(nodes), nodes, 1])
        return {"node": features}


def centralities(store: IncidenceStore, eigenvector: Eigenvector = "weighted") -> Vector:
    """A row per node: degree, eigenvector centrality, PageRank, coreness. A repeated member counts twice.

    Only the unweighted eigenvector centrality builds the clique expansion.
    """

    def compute() -> Vector:
        values = np.empty((nodes, 4))
        values[:, 0] = store.grouping("node").sizes
        values[:, 3] = _coreness(store)
        weighted = _weighted_expansion(store)
        values[:, 1] = _eigenvector(weighted if eigenvector == "weighted" else _unweighted_expansion(store), nodes)
        values[:, 2] = _pagerank(weighted, nodes)
        return values

    nodes = store.count("node")
    return cached_if_large("centralities", store, eigenvector, compute) if nodes else np.zeros((0, 4))


def _weighted_expansion(store: IncidenceStore) -> Operator:
    """x ↦ (H Hᵀ − its diagonal) x, in time linear in the incidences."""
    stretches, diagonal = list(members_by_stretch(store)), np.zeros(store.count("node"))
    for members in stretches:
        pairs = np.sort(members.sort_keys(members.nodes, len(diagonal)))
        firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
        np.add.at(diagonal, pairs[firsts] % len(diagonal), np.diff(firsts, append=len(pairs)) ** 2.0)

    def apply(x: Vector) -> Vector:
        result = np.zeros_like(x)
        for members in stretches:
            sums = np.add.reduceat(x.take(members.nodes), members.starts)
            np.add.at(result, members.nodes, np.repeat(sums, members.sizes))
        result -= diagonal * x
        return result

    return apply


def _unweighted_expansion(store: IncidenceStore) -> Operator:
    pairs = min(np.square(store.grouping("hyperedge").sizes, dtype=float).sum(), store.count("node") ** 2)
    if pairs > _MAX_CLIQUE_PAIRS:
        raise HedgerowError(
            f"The unweighted eigenvector centrality would list up to {pairs:,.0f} pairs of nodes, over the "
            f"limit of {_MAX_CLIQUE_PAIRS:,}. Set eigenvector to 'weighted', which lists none."
        )
    incidence = to_scipy(store)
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
    degree = store.grouping("node").sizes.astype(np.int64)
    coreness = np.full(len(degree), -1, np.int64)
    hyperedge_is_left = np.ones(store.count("hyperedge"), bool)
    nodes_left = np.arange(len(degree))
    while nodes_left.size:
        level = degree[nodes_left].min()
        wave = nodes_left[degree[nodes_left] == level]
        while wave.size:
            coreness[wave] = level
            next_wave = [wave[:0]]
            for touched in _neighbours(store, "node", wave):
                removed = _distinct(touched[hyperedge_is_left[touched]])
                hyperedge_is_left[removed] = False
                for members in _neighbours(store, "hyperedge", removed):
                    np.subtract.at(degree, members, 1)
                    next_wave.append(_distinct(members[(degree[members] <= level) & (coreness[members] < 0)]))
            wave = _distinct(np.concatenate(next_wave))
        nodes_left = nodes_left[coreness[nodes_left] < 0]
    return coreness


def _neighbours(store: IncidenceStore, side: Side, rows: Indices) -> Iterator[Indices]:
    """The hyperedges of some nodes, or the members of some hyperedges, a stretch at a time."""
    grouping, other = store.grouping(side), store.index(OPPOSITE[side])
    outline = Grouping(rows[:0], np.concatenate([[0], np.cumsum(grouping.sizes_of(rows))]))  # offsets alone
    for stretch in outline.stretches():
        yield other[grouping.take(rows[stretch.start : stretch.stop]).order]


def _distinct(rows: NDArray[np.integer]) -> NDArray[np.int64]:
    # Several times faster than np.unique, which hashes.
    rows = np.sort(rows)
    return np.asarray(rows[np.diff(rows, prepend=-1) > 0], np.int64)
