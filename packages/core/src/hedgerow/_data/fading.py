"""Running means that fade, as a compiled loop."""

import numpy as np
from numpy.typing import NDArray

from .._base.jit import jit
from .table import Indices, Mask

# The weight of an imagined row of zeros, which stands before all others.
_PRIOR = 0.25


@jit
def fade(
    moment: Indices, values: NDArray[np.float32], is_first: Mask, decays: NDArray[np.float64], out: NDArray[np.float32]
) -> None:
    """`out[m, r]` is the mean of the values up to moment `m` of its key, each weighted by `decays[r]` to its age."""
    moments, rates, width = out.shape
    sums, sizes = np.zeros((moments, width)), np.zeros(moments)
    for row in range(len(moment)):
        sizes[moment[row]] += 1
        for column in range(width):
            sums[moment[row], column] += values[row, column]
    totals, weights = np.zeros((rates, width)), np.zeros(rates)
    for now in range(moments):
        for rate in range(rates):
            left = decays[rate] ** sizes[now]
            added = (1 - left) / (1 - decays[rate])  # the rows of a moment share their weights evenly
            kept = 0.0 if is_first[now] else left
            weights[rate] = kept * weights[rate] + added
            for column in range(width):
                totals[rate, column] = kept * totals[rate, column] + added * sums[now, column] / sizes[now]
                out[now, rate, column] = totals[rate, column] / (weights[rate] + _PRIOR)
