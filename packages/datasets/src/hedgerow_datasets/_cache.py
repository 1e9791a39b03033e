"""The cache of built stores and features. Entries are named by their inputs' content, so none goes stale."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from hedgerow import SIDES, HedgerowError, IncidenceStore, Indices, atomic_write, check_free_space, chunks

# Raise this when a change to the code changes what is built from the same input.
_RECIPE = 1
_INCIDENCES_WORTH_CACHING = 1_000_000


def cache_folder() -> Path:
    return Path(os.environ.get("HEDGEROW_CACHE") or platformdirs.user_cache_dir("hedgerow")).expanduser()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_key(parts: Iterable[object]) -> str:
    """A name for what is built from these inputs."""
    return hashlib.sha256(repr([_RECIPE, *parts]).encode()).hexdigest()[:32]


def cached_features(
    name: str, store: IncidenceStore, settings: object, compute: Callable[[], NDArray[Any]]
) -> NDArray[Any]:
    """An array that depends only on a hypergraph's structure and some settings.

    It is mapped from the cache, so processes share its pages. It stays in memory if it cannot be cached.
    """
    key = cache_key([settings, *(_index_digest(store.index(side)) for side in SIDES), *map(store.count, SIDES)])
    path = cache_folder() / "features" / f"{name}-{key}.npy"
    with suppress(OSError, ValueError, EOFError):  # it is missing or cut short
        return _mapped(path)
    values = compute()
    try:
        check_free_space(path.parent, values.nbytes, f"Caching {name}", "It will be computed again.")
        # Two processes may both get here. They write the same bytes, and the last rename wins.
        with atomic_write(path, force=True) as scratch:
            np.save(scratch, values)
        return _mapped(path)
    except (HedgerowError, OSError) as error:
        logging.getLogger("hedgerow").warning("%s Set HEDGEROW_CACHE to keep features between runs.", error)
        return values


def cached_if_large(
    name: str, store: IncidenceStore, settings: object, compute: Callable[[], NDArray[Any]]
) -> NDArray[Any]:
    """The same, for features that take no time to compute unless the hypergraph is large."""
    if store.count("incidence") < _INCIDENCES_WORTH_CACHING:
        return compute()
    return cached_features(name, store, settings, compute)


def _index_digest(index: Indices) -> str:
    digest = hashlib.sha256()
    for rows in chunks(len(index)):
        digest.update(np.ascontiguousarray(index[rows], np.int64).data)
    return digest.hexdigest()


def _mapped(path: Path) -> NDArray[Any]:
    """A caller may write to it, and the file does not change."""
    return np.asarray(np.load(path, mmap_mode="c"))
