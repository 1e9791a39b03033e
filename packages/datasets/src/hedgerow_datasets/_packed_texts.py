"""Ids and categories that become Python strings only when they are asked for, since those take far more room."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import Indices

TextKind = Literal["categories", "text", "tags"]


def objects(texts: Any) -> NDArray[np.object_]:
    """Arrow texts as Python strings."""
    return np.asarray(texts.to_numpy(zero_copy_only=False), object)


class Utf8(NamedTuple):
    """Text `i` is `utf8[offsets[i]:offsets[i + 1]]`, in a store as in Arrow."""

    offsets: NDArray[np.int64]
    utf8: NDArray[np.uint8]

    @classmethod
    def of(cls, texts: Any) -> Utf8:
        """From an Arrow array of large strings, without a copy."""
        _, offsets, utf8 = texts.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
        return cls(bounds, np.frombuffer(utf8 or b"", np.uint8, bounds[-1]))

    def to_arrow(self) -> Any:
        return pa.LargeStringArray.from_buffers(len(self.offsets) - 1, *map(pa.py_buffer, self))


class PackedTexts:
    """What `Table` and `Categorical` take in the place of texts. `source` may be a function, to put off reading."""

    def __init__(self, source: Utf8 | Callable[[], Utf8]) -> None:
        self._source = source

    @classmethod
    def of(cls, texts: Any) -> PackedTexts:
        return cls(Utf8.of(texts))

    @functools.cached_property
    def packed(self) -> Utf8:
        return self._source if isinstance(self._source, Utf8) else self._source()

    @functools.cached_property
    def _strings(self) -> NDArray[np.object_]:
        return objects(self.packed.to_arrow())

    def __call__(self) -> NDArray[np.object_]:
        return self._strings

    def __len__(self) -> int:
        return len(self.packed.offsets) - 1

    def __getitem__(self, rows: Indices) -> PackedTexts:
        return PackedTexts(functools.partial(self._take, np.array(rows)))

    def _take(self, rows: Indices) -> Utf8:
        rows = np.flatnonzero(rows) if rows.dtype == bool else np.where(rows < 0, rows + len(self), rows)
        return Utf8.of(self.packed.to_arrow().take(rows.astype(np.int64)))
