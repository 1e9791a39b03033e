"""Ready feature matrices that come beside the tables."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hedgerow import HedgerowError, Indices, Matrix

from .._packed_texts import objects
from .._tensors import without_torch
from .cells import as_text
from .items import Items
from .raw import quoted
from .respelling import respelled

MAX_ARCHIVE_BYTES = 32 * 2**30


def read_matrix(source: Any, option: str) -> tuple[str, Matrix, Any]:
    """What to call an array or a .npy or .npz file, its finite matrix, and its ids if it has any."""
    name, values, ids = option, without_torch(source), None
    if isinstance(source, str | os.PathLike):
        name = str(source)
        values, ids = _load(Path(source).expanduser())
    try:
        with np.errstate(over="ignore"):
            matrix = values.tocsr().astype(np.float32) if hasattr(values, "tocsr") else np.array(values, np.float32)
    except (TypeError, ValueError) as error:
        raise HedgerowError(f"{name} does not hold numbers. Give a matrix with a row for each item.") from error
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2:
        raise HedgerowError(f"{name} has the shape {matrix.shape}. Give a matrix with a row for each item.")
    if not (finite := np.isfinite(matrix.sum(axis=1, dtype=np.float64))).all():
        raise HedgerowError(
            f"{name}, row {finite.argmin() + 1}: a feature is NaN or infinite. Replace it with a number."
        )
    return name, matrix, ids


def features_of(items: Items, source: Any) -> tuple[Matrix, list[str]]:
    """A row for each item, and any notes: by the file's ids, else in the order of the items' table, else by number."""
    notes: list[str] = []
    name, matrix, ids = read_matrix(source, f"--{items.side}-features")
    if ids is not None:
        rows, notes = _rows_by_id(items, name, ids, matrix.shape[0])
    elif matrix.shape[0] != (items.listed or items.size):
        raise HedgerowError(
            f"{name} has {matrix.shape[0]:,} rows for {items.listed or items.size:,} {items.side}s. "
            "Give a row for each, or an .npz file with the arrays 'ids' and 'features'."
        )
    elif items.listed:
        rows = items.own_rows()
    else:
        rows = pd.Index(np.arange(items.size).astype(str)).get_indexer(
            pd.Index(objects(next(iter(items.ids.values()))))
        )
    if (rows < 0).any():
        raise HedgerowError(
            f"{name} has no row for {items.side} {quoted(items.name(rows.argmin()))}. Give an .npz file whose "
            f"'ids' name every {items.side}, or an array in the order of a --{items.side}s table that lists them all."
        )
    return matrix[rows], notes


def _rows_by_id(items: Items, name: str, ids: Any, rows: int) -> tuple[Indices, list[str]]:
    if ids.size != rows * len(items.ids) or not rows:
        raise HedgerowError(f"{name} has {rows:,} rows of features, and needs an id for each, not shape {ids.shape}.")
    parts = ids.astype(str) if ids.dtype.kind == "S" else ids
    columns = zip(parts.reshape(rows, -1).T, items.ids.values(), strict=True)
    spelled = [respelled(as_text(pa.array(part)).fill_null(""), known, name) for part, known in columns]
    keys = pd.MultiIndex.from_arrays([objects(texts) for texts, _ in spelled])
    if keys.has_duplicates:
        raise HedgerowError(f"{name} has the id {quoted(ids[keys.duplicated().argmax()])} twice. Keep one of its rows.")
    found = keys.get_indexer(pd.MultiIndex.from_arrays(list(map(objects, items.ids.values()))))
    return found, [note for _, notes in spelled for note in notes]


def _load(path: Path) -> tuple[Any, Any]:
    try:
        if not zipfile.is_zipfile(path):
            return np.load(path, mmap_mode="r"), None
        with np.load(path) as arrays:
            if sum(entry.file_size for entry in arrays.zip.infolist()) > MAX_ARCHIVE_BYTES:
                raise HedgerowError(f"{path} unpacks to over {MAX_ARCHIVE_BYTES >> 30} GiB. Save it as .npy.")
            ids = arrays.get("ids")
            if "format" in arrays:
                from scipy.sparse import load_npz

                matrix = load_npz(path).tocsr()
                matrix.check_format()
                return matrix, ids
            if len(names := set(arrays) - {"ids"}) != 1 and "features" not in names:
                raise HedgerowError(f"{path} holds {sorted(arrays)}. Call its arrays 'ids' and 'features'.")
            return arrays["features" if "features" in names else names.pop()], ids
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise HedgerowError(
            f"{path} is cut short, holds Python objects, or is not a .npy or .npz file. "
            "Save plain arrays, with ids as np.array(ids, dtype=str)."
        ) from error
