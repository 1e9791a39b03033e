"""Second-order random walks, drawn by rejection so that no table over pairs of nodes is needed.

From v, a neighbour x is proposed with weight d_x^(-1/2) Σ_{e∋v,x} 1/|e|. Having come from t, it is
accepted in proportion to a bias that grows with its distance from t.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hedgerow import IncidenceStore, jit

from .._matrix import to_scipy

_BIAS_SAME_HYPEREDGE, _BIAS_NEIGHBOUR, _BIAS_FAR = 0.5, 1.0, 4.0


class _Lists(NamedTuple):
    """Sorted lists end to end, with the running total of their entries' weights."""

    offsets: NDArray[np.int64]
    entries: NDArray[np.int64]
    totals: NDArray[np.float64]


def random_walks(store: IncidenceStore, walks: int, length: int, seed: int) -> NDArray[np.int32]:
    """`walks` rows of `length` nodes from each node, shuffled. A node without neighbours repeats itself."""
    incidence = to_scipy(store).sign()
    incidence = incidence.sorted_indices()
    transposed = incidence.T.tocsr()
    degrees, sizes = np.diff(incidence.indptr), np.diff(transposed.indptr)
    weight = np.maximum(degrees, 1) ** -0.5
    edge = incidence.indices
    weight_of_others = np.where(sizes[edge] > 1, (transposed @ weight)[edge] - np.repeat(weight, degrees), 0)
    hyperedges, members = (
        _Lists(lists.indptr.astype(np.int64), lists.indices.astype(np.int64), np.append(0, np.cumsum(weights)))
        for lists, weights in [
            (incidence, weight_of_others / sizes[edge]),
            (transposed, weight[transposed.indices]),
        ]
    )
    random = np.random.default_rng(seed)
    paths = np.empty((walks * len(degrees), length), np.int32)
    paths[:, 0] = random.permutation(len(paths)) // walks
    _walk(paths, hyperedges, members, random)
    return paths


@jit
def _walk(paths: NDArray[np.int32], hyperedges: _Lists, members: _Lists, random: np.random.Generator) -> None:
    for path in paths:
        start = path[0]
        if hyperedges.totals[hyperedges.offsets[start]] == hyperedges.totals[hyperedges.offsets[start + 1]]:
            path[:] = start
            continue
        for step in range(1, len(path)):
            here = path[step - 1]
            while True:
                hyperedge = _draw(hyperedges, here, random.random())
                there = here
                while there == here:
                    there = _draw(members, hyperedge, random.random())
                if step == 1 or _bias_exceeds(random.random() * _BIAS_FAR, path[step - 2], here, there, hyperedges):
                    break
            path[step] = there


@njit(inline="always")
def _draw(lists: _Lists, row: int, uniform: float) -> int:
    totals = lists.totals[lists.offsets[row] : lists.offsets[row + 1] + 1]
    target = min(totals[0] + uniform * (totals[-1] - totals[0]), np.nextafter(totals[-1], 0.0))
    return int(lists.entries[lists.offsets[row] + np.searchsorted(totals, target, side="right") - 1])


@njit(inline="always")
def _bias_exceeds(threshold: float, before: int, here: int, there: int, hyperedges: _Lists) -> bool:
    """Looks only as far as the threshold requires, since hubs have long lists."""
    if threshold < _BIAS_SAME_HYPEREDGE:
        return True
    if there == before:
        return False
    few, many = _list_of(hyperedges, before), _list_of(hyperedges, there)
    if len(few) > len(many):
        few, many = many, few
    for hyperedge in few:
        if _holds(many, hyperedge) and (threshold >= _BIAS_NEIGHBOUR or _holds(_list_of(hyperedges, here), hyperedge)):
            return False
    return True


@njit(inline="always")
def _list_of(lists: _Lists, row: int) -> NDArray[np.int64]:
    return lists.entries[lists.offsets[row] : lists.offsets[row + 1]]


@njit(inline="always")
def _holds(ascending: NDArray[np.int64], value: int) -> bool:
    position = np.searchsorted(ascending, value)
    return bool(position < len(ascending) and ascending[position] == value)
