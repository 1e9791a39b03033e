"""A column's cells as a stream of Arrow arrays, so that a large table is never in memory at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from hedgerow import Indices, chunks, scratch_folder

from .._long_arrays import PURPOSE, collect

BATCH_BYTES = 2**25
LARGEST_IN_MEMORY = 2**27
USUAL_PACKING = 5  # How many times larger than a packed file its cells are.


@attrs.frozen(eq=False)
class Cells:
    """A column that can be gone through any number of times, a piece at a time."""

    type: Any
    count: int
    read: Callable[[], Iterable[Any]]

    @classmethod
    def of(cls, cells: Any) -> Cells:
        """From an Arrow array, whole or chunked."""
        if isinstance(cells, Cells):
            return cells
        return cls(cells.type, len(cells), lambda: getattr(cells, "chunks", [cells]))

    def __iter__(self) -> Iterator[Any]:
        return (batch[chunk] for batch in self.read() if len(batch) for chunk in chunks(len(batch)))

    def with_rows(self) -> Iterator[tuple[slice, Any]]:
        start = 0
        for piece in self:
            yield slice(start, start + len(piece)), piece
            start += len(piece)

    def map(self, change: Callable[[Any], Any]) -> Cells:
        return Cells(change(pa.nulls(0, self.type)).type, self.count, lambda: map(change, self))

    def filter(self, kept: NDArray[np.bool_]) -> Cells:
        def read() -> Iterator[Any]:
            return (piece if kept[rows].all() else piece.filter(kept[rows]) for rows, piece in self.with_rows())

        return Cells(self.type, int(np.count_nonzero(kept)), read)

    def repeat(self, times: Indices) -> Cells:
        def read() -> Iterator[Any]:
            for rows, piece in self.with_rows():
                positions = np.repeat(np.arange(len(piece), dtype=np.int32), times[rows])
                yield from (piece.take(positions[chunk]) for chunk in chunks(len(positions)))

        return Cells(self.type, int(times.sum()), read)

    def take(self, rows: Indices) -> Cells:
        """The given rows, in memory, and a blank wherever the row is -1."""
        return Cells.of(self.to_arrow().take(pa.array(rows, mask=rows < 0)))

    def contains(self, pattern: str) -> bool:
        """Whether a regular expression is found in any cell."""
        return any(pc.any(pc.match_substring_regex(piece, pattern)).as_py() for piece in self)

    def to_arrow(self) -> Any:
        return pa.chunked_array(list(self), self.type)

    def to_numpy(self, convert: Callable[[Any], Any], dtype: DTypeLike) -> NDArray[Any]:
        return collect((np.asarray(convert(piece)) for piece in self), self.count, dtype)


def rows_per_batch(row_bytes: float) -> int:
    return max(1, int(BATCH_BYTES / max(row_bytes, 1)))


def spool(batches: Iterable[Sequence[Any]], types: Sequence[Any], size: int, scratch: ExitStack) -> list[Cells]:
    """The columns of some batches of about `size` bytes in all. Large ones lie on disk until `scratch` is closed."""
    file = _file(size, scratch)
    kept: list[list[Any]] = [[] for _ in types]
    count = 0
    for batch in batches:
        count += len(batch[0]) if batch else 0
        for column, piece in zip(kept, batch, strict=True):
            column.append(piece if file is None else _write(file, piece))
    return [
        Cells(type, count, column.copy if file is None else functools.partial(_read, file, column))
        for type, column in zip(types, kept, strict=True)
    ]


def shelf(size: int, scratch: ExitStack) -> Callable[[Cells], Cells]:
    """The same for columns that come one after another: a function that keeps one until `scratch` is closed."""
    file = _file(size, scratch)

    def keep(cells: Cells) -> Cells:
        pieces = [piece if file is None else _write(file, piece) for piece in cells]
        return Cells(cells.type, cells.count, pieces.copy if file is None else functools.partial(_read, file, pieces))

    return keep


def _file(size: int, scratch: ExitStack) -> Any:
    if size <= LARGEST_IN_MEMORY:
        return None
    folder = scratch.enter_context(scratch_folder(size, PURPOSE))
    return scratch.enter_context((folder / "cells").open("w+b"))


def _write(file: Any, piece: Any) -> range:
    start, batch = file.tell(), pa.record_batch([piece], ["cells"])
    with pa.ipc.new_stream(file, batch.schema) as stream:
        stream.write_batch(batch)
    return range(start, file.tell())


def _read(file: Any, places: Iterable[range]) -> Iterator[Any]:
    """Read, not mapped: mapped pages would stay resident."""
    for place in places:
        file.seek(place.start)
        file.readinto(content := pa.allocate_buffer(len(place)))
        yield pa.ipc.open_stream(content).read_next_batch().column(0)
