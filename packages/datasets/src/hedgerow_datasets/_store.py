"""A hypergraph that stays in its HDF5 file until a part of it is asked for."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hedgerow import (
    LEVELS,
    SIDES,
    SPLITS,
    Categorical,
    Column,
    Grouping,
    IncidenceStore,
    Indices,
    Level,
    Matrix,
    Side,
    Table,
    chunks,
    scramble,
)

from ._long_arrays import pieces, release
from ._named.catalogue import with_dataset
from ._packed_texts import PackedTexts, Utf8
from ._store_header import fault_in
from ._store_layout import COLUMN_GROUPS, TEXT_TYPES, damaged, map_arrays

T = TypeVar("T")
Rows = Indices | slice
_ALL = slice(None)
_TEXT_KINDS = {name: kind for kind, name in TEXT_TYPES.items()}
_VECTORS = re.compile(r"(float\d+)\[([1-9]\d*)\]")


class Hdf5Store(IncidenceStore):
    """A store file, memory-mapped. It pickles as its path, so worker processes share its pages."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._arrays = map_arrays(path)
        self._kept: dict[str, Any] = {}
        with self._reading():
            self._header = json.loads(self._arrays["header"].tobytes())
        if fault := fault_in(self._header):
            raise damaged(self.path, fault)
        self._counts: dict[Level, int] = {level: self._header[level]["count"] for level in LEVELS}
        with self._reading():
            for side in SIDES:
                self._array(f"by_{side}/index", (self.count("incidence"),))
                self._array(f"by_{side}/offsets", (self.count(side) + 1,))
        self.metadata = with_dataset(self._header["metadata"], tuple(self._counts.values()))

    def __reduce__(self) -> tuple[type["Hdf5Store"], tuple[Path]]:
        return type(self), (self.path,)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {level}s" for level, count in self._counts.items())
        return f"Hdf5Store({str(self.path)!r}: {counts})"

    def count(self, level: Level) -> int:
        return self._counts[level]

    def labelled_levels(self) -> list[Level]:
        return [level for level in LEVELS if f"{level}/labels/codes" in self._arrays]

    def index(self, side: Side) -> Indices:
        return self._incidences(side)[0]

    def grouping(self, side: Side) -> Grouping:
        return self._incidences(side)[1]

    def table(self, level: Level) -> Table:
        return self._once(level, lambda: self._table(level, _ALL))

    def gather(self, level: Level, rows: Indices) -> Table:
        with self._reading():
            return self._table(level, rows)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise damaged(self.path, f"{type(error).__name__} {error}") from error

    def _once(self, name: str, read: Callable[[], T]) -> T:
        if name not in self._kept:
            with self._reading():
                self._kept[name] = read()
        return cast(T, self._kept[name])

    def _array(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if (values := self._arrays[name]).shape != shape:
            raise damaged(self.path, f"{name!r} has the shape {values.shape}, and the header says {shape}")
        return values

    def _incidences(self, side: Side) -> tuple[Indices, Grouping]:
        def read() -> tuple[Indices, Grouping]:
            incidences = self.count("incidence")
            index = self._indices(f"by_{side}/index", incidences, range(self.count(side)))
            grouping = Grouping(
                self._indices(f"by_{side}/order", incidences, range(incidences)),
                self._indices(f"by_{side}/offsets", self.count(side) + 1, range(incidences + 1)),
            )
            if not _agree(index, grouping):
                raise damaged(self.path, f"the arrays of 'by_{side}' disagree")
            return index, grouping

        return self._once(f"by_{side}", read)

    def _indices(self, name: str, length: int, allowed: range) -> NDArray[Any]:
        """Checked once, because kernels follow indices without checking them."""

        def read() -> NDArray[Any]:
            values = self._array(name, (length,))
            if values.dtype.kind != "i":
                raise damaged(self.path, f"{name!r} does not hold whole numbers")
            if not length:
                return values
            for chunk in chunks(length):
                part = values[chunk.start : chunk.stop + 1]
                if part.min() < allowed.start or part.max() >= allowed.stop:
                    raise damaged(self.path, f"{name!r} is out of range")
                if name.endswith("offsets") and (part[1:] < part[:-1]).any():
                    raise damaged(self.path, f"{name!r} is out of order")
                release(values[: chunk.stop])
            return values

        return self._once(name, read)

    def _table(self, level: Level, rows: Rows) -> Table:
        header = self._header[level]
        groups: dict[str, Any] = {
            group: {
                name: self._column(level, f"{group}/{number}", dtype, rows)
                for number, (name, dtype) in enumerate(header[group].items())
            }
            for group in COLUMN_GROUPS
        }
        split = None
        if f"{level}/split" in self._arrays:
            split = self._indices(f"{level}/split", self.count(level), range(-1, len(SPLITS)))
        return Table(
            self.count(level) if isinstance(rows, slice) else len(rows),
            ids={name: self._ids(level, i, rows) for i, name in enumerate(header["ids"])},
            features=self._features(level, rows),
            labels=self._column(level, "labels", "text", rows) if level in self.labelled_levels() else None,
            label_name=header["label_name"],
            split=None if split is None else split[rows],
            **groups,
        )

    def _ids(self, level: Level, number: int, rows: Rows) -> PackedTexts:
        ids = PackedTexts(partial(self._texts, f"{level}/ids/{number}", self.count(level)))
        return ids if isinstance(rows, slice) else ids[rows]

    def _column(self, level: Level, name: str, dtype: str, rows: Rows) -> Column:
        name = f"{level}/{name}"
        if dtype not in _TEXT_KINDS:
            shape: tuple[int, ...] = (self.count(level),)
            if vectors := _VECTORS.fullmatch(dtype):
                dtype, shape = vectors[1], (*shape, int(vectors[2]))
            values = self._array(f"{name}/values", shape)
            if values.dtype != (np.int64 if np.dtype(dtype).kind in "mM" else dtype):
                raise damaged(self.path, f"{name!r} holds {values.dtype}, and the header says {dtype}")
            return values[rows].view(dtype)
        categories = self._once(name, lambda: PackedTexts(self._texts(f"{name}/categories")))
        codes = self._indices(f"{name}/codes", self.count(level), range(-1, len(categories)))
        return Categorical(codes[rows], categories, _TEXT_KINDS[dtype])

    def _texts(self, name: str, count: int | None = None) -> Utf8:
        def read() -> Utf8:
            texts = Utf8(self._arrays[f"{name}/offsets"], self._arrays[f"{name}/utf8"])
            if [(part.dtype.name, part.ndim) for part in texts] != [("int64", 1), ("uint8", 1)]:
                raise damaged(self.path, f"{name!r} does not hold text")
            if count is not None and len(texts.offsets) != count + 1:
                raise damaged(self.path, f"{name!r} does not hold {count} texts")
            whole = texts.to_arrow()
            for chunk in chunks(len(whole)):
                whole[chunk].validate(full=True)
                release(texts.offsets)
                release(texts.utf8)
            return texts

        return self._once(name, read)

    def _features(self, level: Level, rows: Rows) -> "Matrix | None":
        width = self._header[level]["feature_width"]
        if width is None:
            return None
        if f"{level}/features/dense" in self._arrays:
            return self._array(f"{level}/features/dense", (self.count(level), width))[rows]

        def read() -> Any:
            from scipy.sparse import csr_array

            data, indices, indptr = (self._arrays[f"{level}/features/{part}"] for part in ("data", "indices", "indptr"))
            matrix = csr_array((data, indices, indptr), shape=(self.count(level), width))
            matrix.check_format()
            return matrix

        return cast("Matrix", self._once(f"{level}/features", read)[rows])


def _agree(index: Indices, grouping: Grouping) -> bool:
    """Whether both pair each incidence with the same item. Sums of hashes tell that without a random access."""
    order, offsets = grouping
    if offsets[0] != 0 or offsets[-1] != len(index):
        return False
    difference, start = 0, 0
    for items, incidences in zip(pieces(index), pieces(order), strict=True):
        stop = start + len(items)
        first, last = np.searchsorted(offsets, np.array([start, stop], offsets.dtype), "right") - 1
        sizes = np.diff(offsets[first : last + 2].clip(start, stop))
        groups = np.repeat(np.arange(first, first + len(sizes)), sizes)
        difference += _sum_of_hashes(np.arange(start, stop), items) - _sum_of_hashes(incidences, groups)
        start = stop
    release(offsets)
    return difference % 2**64 == 0


def _sum_of_hashes(incidences: Indices, items: Indices) -> int:
    pairs = incidences.astype(np.uint64) << np.uint64(32) ^ items.astype(np.uint64)
    return int(scramble(pairs, 0).sum())
