"""Numbering the distinct values of a stream of Arrow arrays."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._long_arrays import collect

LEAST_ROUND_BYTES, MOST_ROUND_BYTES = 2**25, 2**29


def encode(pieces: Iterable[Any], count: int, type: Any) -> tuple[NDArray[np.int32], Any]:
    """A code for each of `count` rows, -1 for a null, and the distinct values as they first appear."""
    values, remaining = pa.array([], type), iter(pieces)

    def codes() -> Iterator[Any]:
        nonlocal values
        # Arrow keeps no hash table between calls. The known values lead each round, and so keep their codes.
        while batch := _next_round(remaining, values.nbytes):
            encoded = pc.dictionary_encode(pa.chunked_array([values, *batch], type))[len(values) :]
            values = encoded.chunks[-1].dictionary
            del batch
            yield from (np.asarray(piece.indices.fill_null(-1)) for piece in encoded.chunks)
            del encoded
            pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow's pool holds on to.

    return collect(codes(), count, np.int32), values


def _next_round(pieces: Iterator[Any], known_bytes: int) -> list[Any]:
    """Enough pieces to be worth hashing the known values again."""
    room = max(LEAST_ROUND_BYTES, min(16 * known_bytes, MOST_ROUND_BYTES), known_bytes)
    batch = []
    for piece in filter(len, pieces):
        batch.append(piece)
        room -= piece.nbytes
        if room <= 0:
            break
    return batch
