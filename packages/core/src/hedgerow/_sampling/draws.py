"""Uniform draws without replacement from many segments at once."""

import numpy as np
from numpy.typing import NDArray

from .._base.jit import jit
from .._data.table import Indices


def draw_positions(starts: Indices, sizes: Indices, cap: int, random: np.random.Generator) -> NDArray[np.int64]:
    """For each segment `starts[s] : starts[s] + sizes[s]`, at most `cap` of its positions. A cap of 0 takes all."""
    starts, sizes = starts.astype(np.int64), sizes.astype(np.int64)
    cap = cap or int(sizes.max(initial=0))
    positions = np.empty(np.minimum(sizes, cap).sum(), np.int64)
    _floyd(starts, sizes, cap, random.random(cap * np.count_nonzero(sizes > cap)), positions)
    return positions


@jit
def _floyd(
    starts: NDArray[np.int64], sizes: NDArray[np.int64], cap: int, uniform: NDArray[np.float64], out: NDArray[np.int64]
) -> None:
    """Floyd's algorithm (Bentley and Floyd 1987): every subset is as likely, at a cost of `cap` and not of the size."""
    taken = np.zeros(sizes.max() if len(uniform) else 0, np.bool_)
    filled = used = 0
    for segment in range(len(starts)):
        start, size = starts[segment], sizes[segment]
        if size <= cap:
            for place in range(size):
                out[filled + place] = start + place
            filled += size
            continue
        for last in range(size - cap, size):
            place = int(uniform[used] * (last + 1))
            place = last if taken[place] else place
            taken[place], out[filled] = True, start + place
            filled, used = filled + 1, used + 1
        for position in out[filled - cap : filled]:
            taken[position - start] = False
