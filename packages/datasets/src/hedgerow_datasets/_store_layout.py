"""Writing the HDF5 store, and mapping its arrays into memory. docs/store.md describes the layout."""

import io
import json
import mmap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import (
    LEVELS,
    SIDES,
    Categorical,
    Column,
    HedgerowError,
    IncidenceStore,
    Relations,
    Table,
    check_free_space,
    kind_of,
)

from ._json_text import to_json
from ._long_arrays import pieces
from ._packed_texts import PackedTexts, TextKind, Utf8
from ._store_header import fault_in

VERSION = 2
COLUMN_GROUPS = ("columns", "attributes")
MOST_INCIDENCES_OF_SMALL = 2**24
# The header's names for the kinds of text. Version 1 had only categories, and called them text.
TEXT_TYPES: Mapping[TextKind, str] = {"categories": "text", "text": "free text", "tags": "tags"}
_MARK = "hedgerow_store_version"

Arrays = Iterator[tuple[str, NDArray[Any]]]


def is_large(store: IncidenceStore) -> bool:
    """Whether a hypergraph stays in scratch when imported, and gets narrow indices."""
    return store.count("incidence") > MOST_INCIDENCES_OF_SMALL


def index_type(store: IncidenceStore) -> np.dtype[Any]:
    """A large store's indices take half the room, if they fit."""
    fits = max(map(store.count, LEVELS)) < np.iinfo(np.int32).max
    return np.dtype(np.int32 if is_large(store) and fits else np.int64)


def write_store(store: IncidenceStore, path: Path) -> None:
    header: dict[str, Any] = {level: _describe(store.table(level)) for level in LEVELS}
    text = to_json({**header, "metadata": dict(store.metadata)}, ensure_ascii=True)
    if fault := fault_in(json.loads(text)):
        raise HedgerowError(f"Cannot write {path.name}: {fault}. Correct the hypergraph's metadata.")
    arrays = {name: values for level in LEVELS for name, values in _table_arrays(level, store.table(level))}
    dtype = index_type(store)
    indices = sum(2 * store.count("incidence") + store.count(side) for side in SIDES)
    size = indices * dtype.itemsize + sum(values.nbytes for values in arrays.values())
    check_free_space(path.parent, size, f"Writing {path.name}")
    with (
        _FileWithDeferredErrors(path, "w+") as raw,
        h5py.File(raw, "w", alignment_threshold=1, alignment_interval=64) as file,
    ):
        file.attrs[_MARK] = _version_for(store)
        _write_array(file, raw, "header", np.frombuffer(text.encode(), np.uint8))
        for side in SIDES:
            for part, values in {"index": store.index(side), **store.grouping(side)._asdict()}.items():
                _write_array(file, raw, f"by_{side}/{part}", values, dtype)
        for name, values in arrays.items():
            _write_array(file, raw, name, values)


def _version_for(store: IncidenceStore) -> int:
    """The oldest that can hold a hypergraph, so that older releases read what they can."""
    groups = (getattr(store.table(level), group) for level in LEVELS for group in COLUMN_GROUPS)
    kinds = {kind_of(column) for columns in groups for column in columns.values()}
    return 2 if kinds & {"text", "tags", "vectors"} or Relations(store).keys else 1


class _FileWithDeferredErrors(io.FileIO):
    """Keeps a failed write from HDF5, which could then not close the file and would crash the process."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        remaining = memoryview(content).cast("B")
        size = len(remaining)
        try:
            while remaining and not self.failure:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return self.tell()

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure

    def __exit__(self, *details: Any) -> None:
        self.close()
        self.raise_failure()


def _write_array(
    file: h5py.File, raw: _FileWithDeferredErrors, name: str, values: NDArray[Any], dtype: np.dtype[Any] | None = None
) -> None:
    dataset = file.create_dataset(name, values.shape, values.dtype if dtype is None else dtype, track_times=False)
    if not values.size:
        return
    done = 0
    for part in pieces(values):
        dataset[done : done + len(part)] = part.astype(dataset.dtype, copy=False)
        done += len(part)
        raw.raise_failure()


def map_arrays(path: Path) -> Mapping[str, NDArray[Any]]:
    """Every array of a store, read-only and unread. No HDF5 handle stays open, so forking is safe."""
    with path.open("rb") as raw:
        try:
            with h5py.File(raw) as file:
                _check_version(path, file.attrs.get(_MARK))
                memory = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)
                links: dict[str, object] = {}
                file.visititems_links(links.__setitem__)
                for name, link in links.items():
                    if not isinstance(link, h5py.HardLink):
                        raise _not_self_contained(path, name)
                datasets = [name for name in links if isinstance(file[name], h5py.Dataset)]
                return {name: _map_array(path, name, file[name], memory) for name in datasets}
        except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise damaged(path, error) from error


def damaged(path: Path, cause: object) -> HedgerowError:
    """The error for a store that cannot be trusted."""
    return HedgerowError(f"{path} is damaged or is not a Hedgerow store: {cause}. Import the data again.")


def _check_version(path: Path, version: Any) -> None:
    if version is None:
        raise damaged(path, "another program wrote this HDF5 file")
    if int(version) > VERSION:
        raise HedgerowError(
            f"{path} is a version {version} store, and this Hedgerow reads up to version {VERSION}. "
            "Upgrade Hedgerow, or import the data again."
        )


def _not_self_contained(path: Path, name: str) -> HedgerowError:
    return damaged(path, f"{name!r} is a link or lies in another file, and those are never followed")


def _map_array(path: Path, name: str, dataset: h5py.Dataset, memory: mmap.mmap) -> NDArray[Any]:
    if dataset.is_virtual or dataset.external:
        raise _not_self_contained(path, name)
    offset = dataset.id.get_offset() if dataset.size else 0
    if offset is None or dataset.dtype.kind not in "biuf":
        raise damaged(path, f"{name!r} is not a plain, uncompressed array of numbers")
    return np.frombuffer(memory, dataset.dtype, dataset.size, offset).reshape(dataset.shape)


def _describe(table: Table) -> dict[str, Any]:
    """Names live in the header and arrays are numbered, since HDF5 does not allow every name."""

    def types(columns: Mapping[str, Column]) -> dict[str, str]:
        return {name: _type_name(column) for name, column in columns.items()}

    return {
        "count": table.count,
        "ids": list(table.id_names),
        **{group: types(getattr(table, group)) for group in COLUMN_GROUPS},
        "label_name": table.label_name,
        "feature_width": None if table.features is None else int(table.features.shape[1]),
    }


def _type_name(column: Column) -> str:
    if isinstance(column, Categorical):
        return TEXT_TYPES[column.kind]
    return f"{column.dtype}[{column.shape[1]}]" if column.ndim == 2 else str(column.dtype)


def _table_arrays(level: str, table: Table) -> Arrays:
    for number, texts in enumerate(table.id_sources.values()):
        yield from _text_arrays(f"{level}/ids/{number}", texts)
    for group in COLUMN_GROUPS:
        for number, column in enumerate(getattr(table, group).values()):
            yield from _column_arrays(f"{level}/{group}/{number}", column)
    if table.labels is not None:
        yield from _column_arrays(f"{level}/labels", table.labels)
    if table.split is not None:
        yield f"{level}/split", table.split
    if isinstance(table.features, np.ndarray):
        yield f"{level}/features/dense", table.features
    elif table.features is not None:
        for part in ("data", "indices", "indptr"):
            yield f"{level}/features/{part}", getattr(table.features, part)


def _column_arrays(name: str, column: Column) -> Arrays:
    if isinstance(column, Categorical):
        yield f"{name}/codes", column.codes
        yield from _text_arrays(f"{name}/categories", column.category_source)
    else:
        yield f"{name}/values", column.view(np.int64) if column.dtype.kind in "mM" else column


def _text_arrays(name: str, texts: Any) -> Arrays:
    if isinstance(texts, PackedTexts):
        packed = texts.packed
    else:
        try:
            packed = Utf8.of(pa.array(texts() if callable(texts) else texts, pa.large_string()))
        except (pa.ArrowException, UnicodeError) as error:
            raise HedgerowError(f"Ids and categories must be valid text, and {name} is not: {error}.") from error
    yield f"{name}/offsets", packed.offsets
    yield f"{name}/utf8", packed.utf8
