"""Arrays with an entry for each row of a large table. They go to scratch, and are worked on a chunk at a time."""

import mmap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hedgerow import Indices, chunks, scratch_array

PURPOSE = "Reading this table"


def release(values: NDArray[Any]) -> None:
    """Take a mapped array's pages out of resident memory. They come back from their file when they are next used."""
    owner: Any = values
    is_shared = False  # A private map would lose its changes.
    while isinstance(owner, np.ndarray | memoryview):
        is_shared |= isinstance(owner, np.memmap) and owner.mode != "c"
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    if isinstance(owner, mmap.mmap) and hasattr(owner, "madvise") and values.size:
        whole = np.frombuffer(owner, np.uint8)
        if is_shared or not whole.flags.writeable:
            start, stop = (address - whole.ctypes.data for address in np.lib.array_utils.byte_bounds(values))
            start -= start % mmap.PAGESIZE
            owner.madvise(mmap.MADV_DONTNEED, start, stop - start)


def pieces(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Consecutive chunks. Those of a mapped array do not stay resident."""
    for chunk in chunks(len(values), _rows_per_chunk(values)):
        yield values[chunk]
        release(values[: chunk.stop])  # From the start, since a page that is read brings its neighbours back.


def _rows_per_chunk(values: NDArray[Any]) -> int | None:
    return None if values.ndim == 1 else max(1, 2**22 // max(1, values[:1].size))


def collect(parts: Iterable[Any], count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Some arrays end to end, which have `count` entries in all."""
    whole, done = scratch_array((count,), dtype, PURPOSE), 0
    for part in parts:
        whole[done : done + len(part)] = part
        done += len(part)
        release(whole)
    return whole


def select(values: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[Any]:
    """`values[chosen]`, in scratch."""
    if chosen.all():
        return values
    parts = (part[mask] for part, mask in zip(pieces(values), pieces(chosen), strict=True))
    return collect(parts, int(np.count_nonzero(chosen)), values.dtype)


def look_up(values: NDArray[Any], codes: Indices, blank: Any) -> NDArray[Any]:
    """`values[codes]`, with `blank` where the code is -1."""
    padded = np.append(values, np.array([blank], values.dtype))
    return collect(map(padded.take, pieces(codes)), len(codes), values.dtype)
