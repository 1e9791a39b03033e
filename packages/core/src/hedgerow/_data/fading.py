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
    """`out[m]` becomes the number of rows up to moment `m` of its key, and their mean values for each of the `decays`.

    A row is weighted by the decay to its age. A moment without rows has its numbers already.
    """
    moments, rates, width = len(out), len(decays), values.shape[1]
    sums, sizes = np.zeros((moments, width)), np.zeros(moments)
    for row in range(len(moment)):
        sizes[moment[row]] += 1
        for column in range(width):
            sums[moment[row], column] += values[row, column]
    totals, weights, count = np.zeros((rates, width)), np.zeros(rates), 0.0
    for now in range(moments):
        if not sizes[now]:
            count = out[now, 0]
            for rate in range(rates):
                weights[rate] = (1 - decays[rate] ** count) / (1 - decays[rate])
                for column in range(width):
                    totals[rate, column] = out[now, 1 + rate * width + column] * (weights[rate] + _PRIOR)
            continue
        count = out[now, 0] = sizes[now] + (0 if is_first[now] else count)
        for rate in range(rates):
            left = decays[rate] ** sizes[now]
            added = (1 - left) / (1 - decays[rate])  # the rows of a moment share their weights evenly
            kept = 0.0 if is_first[now] else left
            weights[rate] = kept * weights[rate] + added
            for column in range(width):
                totals[rate, column] = kept * totals[rate, column] + added * sums[now, column] / sizes[now]
                out[now, 1 + rate * width + column] = totals[rate, column] / (weights[rate] + _PRIOR)
