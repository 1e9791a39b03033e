"""The cache of built stores and features. Entries are named by their inputs' content, so none goes stale."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from hedgerow import SIDES, HedgerowError, IncidenceStore, atomic_write

# Raise this when a change to the code changes what is built from the same input.
_RECIPE = 1


def cache_folder() -> Path:
    return Path(os.environ.get("HEDGEROW_CACHE") or platformdirs.user_cache_dir("hedgerow")).expanduser()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_key(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr([_RECIPE, *parts]).encode()).hexdigest()[:32]


def cached_features(
    name: str, store: IncidenceStore, settings: object, compute: Callable[[], NDArray[Any]]
) -> NDArray[Any]:
    """An array that depends only on a hypergraph's structure and some settings."""
    indices = [np.ascontiguousarray(store.index(side), np.int64) for side in SIDES]
    digests = [hashlib.sha256(index.data).hexdigest() for index in indices]
    key = cache_key([settings, *digests, *map(store.count, SIDES)])
    path = cache_folder() / "features" / f"{name}-{key}.npy"
    if path.exists():
        return np.asarray(np.load(path))
    values = compute()
    try:
        # Two processes may both get here. They write the same bytes, and the last rename wins.
        with atomic_write(path, force=True) as scratch:
            np.save(scratch, values)
    except HedgerowError as error:
        logging.getLogger("hedgerow").warning("%s Set HEDGEROW_CACHE to keep features between runs.", error)
    return values
