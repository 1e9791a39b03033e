"""Going through a long array a stretch at a time, so that no temporary is as long as it is."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

ROWS_PER_CHUNK = 2**20


def chunks(count: int, size: int | None = None) -> Iterator[slice]:
    """Consecutive slices that cover `count` rows. There is always one, even if it is empty."""
    size = size or ROWS_PER_CHUNK
    return (slice(start, min(start + size, count)) for start in range(0, max(count, 1), size))


def tally(pieces: Iterable[NDArray[Any]], count: int, dtype: DTypeLike = np.int64) -> NDArray[Any]:
    """How often each of `count` codes occurs in some pieces of an array. Blanks, which are -1, are not counted."""
    counts = np.zeros(count + 1, dtype)
    for codes in pieces:
        np.add.at(counts, codes, counts.dtype.type(1))
    return counts[:-1]
