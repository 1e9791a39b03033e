"""Filling in incidence labels as a recommender does, by alternating least squares."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._base.errors import HedgerowError
from .._data.splits import divides_hyperedges
from .._data.store import IncidenceStore
from .._data.table import Indices, Level
from .._data.transform import FitContext
from .._nn.step_transform import Known, StepTransform, TensorLookup

Array = NDArray[np.float64]
_SWEEPS, _BIAS_PENALTY, _MOST_COLUMNS = 6, 2, 16


class LabelFactors(StepTransform):
    """For each incidence, b + c and b + c + uV, fitted to the shown labels.

    b and u are its node's, and c and V its hyperedge's.
    It gives nothing unless the split divides hyperedges, since one without shown labels has no c and no V.

    Args:
        rank: The length of u.
    """

    with_clock = "past-labels"

    def __init__(self, rank: int) -> None:
        if rank < 1:
            raise HedgerowError(f"label-factors.rank must be 1 or more, not {rank}.")
        self.rank = rank

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        self.state = {"is_divided": divides_hyperedges(store, context.level, context.split)}

    def lookups(self, store: IncidenceStore, level: Level, known: Known) -> Mapping[Level, TensorLookup]:
        if not self.state["is_divided"] or known(np.zeros(0, np.int64))[0].shape[1] > _MOST_COLUMNS:
            return {}
        labels, shown = (x.double().numpy() for x in known(np.arange(store.count(level))))
        rows, node, hyperedge = np.flatnonzero(shown), store.index("node"), store.index("hyperedge")
        shape = store.count("node"), store.count("hyperedge")

        def matrix(values: Array) -> csr_array:
            return csr_array((values, (node[rows], hyperedge[rows])), shape=shape)

        is_shown = matrix(np.ones(len(rows)))
        b, c = _biases(is_shown, [matrix(column) for column in labels[rows].T])
        residuals = labels[rows] - b[node[rows]] - c[hyperedge[rows]]
        u, v = _factors(is_shown, [matrix(column) for column in residuals.T], self.rank)

        def look_up(rows: Indices) -> torch.Tensor:
            biases, product = (
                b[node[rows]] + c[hyperedge[rows]],
                np.einsum("ik,cik->ic", u[node[rows]], v[:, hyperedge[rows]]),
            )
            return torch.from_numpy(np.hstack([biases, biases + product])).float()

        return {"incidence": look_up}


def _biases(is_shown: csr_array, labels: list[csr_array]) -> tuple[Array, Array]:
    """b includes the mean label."""
    degrees, sizes = is_shown.sum(1)[:, None], is_shown.sum(0)[:, None]
    of_nodes, of_hyperedges = (np.column_stack([y.sum(axis) for y in labels]) for axis in (1, 0))
    mean = of_nodes.sum(0) / max(degrees.sum(), 1)
    b = np.zeros_like(of_nodes) + mean
    for _ in range(_SWEEPS):
        c = (of_hyperedges - is_shown.T @ b) / (sizes + _BIAS_PENALTY)
        b = (of_nodes - is_shown @ c + _BIAS_PENALTY * mean) / (degrees + _BIAS_PENALTY)
    return b, c


def _factors(is_shown: csr_array, residuals: list[csr_array], rank: int) -> tuple[Array, Array]:
    """u, and V by column. The penalty is half the largest singular value that noise alone would have."""
    count, squares = max(is_shown.sum(), 1), np.sum([(y * y).sum(1) for y in residuals], 0)
    penalty = 1e-6 + np.sqrt(squares.sum() / count) * np.sqrt(count / np.array(is_shown.shape).clip(min=1)).sum() / 2
    # Waves of a node's own errors stand in for a random start, which would depend on its id or its row.
    u = np.sin(np.sqrt(squares)[:, None] * 10 * np.arange(1, rank + 1))

    def gram(shown: csr_array, outer: Array) -> Array:
        return np.asarray((shown @ outer.reshape(len(outer), rank**2)).reshape(-1, rank, rank) + penalty * np.eye(rank))

    for _ in range(_SWEEPS):
        sums = np.stack([y.T @ u for y in residuals], -1)
        v = np.linalg.solve(gram(is_shown.T, np.einsum("nk,nl->nkl", u, u)), sums).transpose(2, 0, 1)
        sums = np.sum([y @ of_column for y, of_column in zip(residuals, v, strict=True)], 0)
        u = np.linalg.solve(gram(is_shown, np.einsum("cek,cel->ekl", v, v)), sums[..., None])[..., 0]
    return u, v
