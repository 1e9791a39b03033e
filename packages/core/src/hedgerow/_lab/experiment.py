"""What a search and a comparison share: a folder that is taken up again only by the same experiment."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from .._base.errors import HedgerowError
from .._base.settings import Training
from .._data.store import Hypergraph
from .._data.table import LEVELS
from .._fitted.settings import Settings
from .._runs.folder import RunFolder

# With the seed, these decide what a run learns from and is scored on.
PROTOCOL = (
    "task",
    "time",
    "refresh",
    "split",
    "shares",
    "split_within",
    "valid_values",
    "test_values",
    "task.negatives",
    "task.separator",
    "task.decimal",
)
OWN_STORAGE = "study.db"
# `devices` would change results, but `on_one_device` fixes it.
OF_THE_MACHINE = ("device", "recompute", "memory_gb", "checkpoint_seconds", "workers", "devices")


def portable(settings: Settings) -> dict[str, Any]:
    """The settings that mean the same on any machine, as JSON data."""
    return dict(json.loads(json.dumps({k: v for k, v in settings.flat().items() if k not in OF_THE_MACHINE})))


def on_one_device(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a run that trains alone, even under torchrun, whose other processes have runs of their own.

    It is kept only for its scores, which a refit would not change.
    """
    if str(given.get("devices", 1)) not in ("0", "1"):
        raise HedgerowError(
            "Each run of a search or a comparison has one device. Leave out devices. To search on several, "
            "start tune once for each."
        )
    return {**{key: value for key, value in given.items() if key != "refit"}, "devices": 1}


@contextmanager
def quiet(name: str = "hedgerow") -> Iterator[None]:
    """Keep a logger to its warnings, since each of many runs would announce itself."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)


def fingerprint(store: Hypergraph) -> str:
    """A digest of the incidences and of all three tables."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if attrs.has(type(part)):
            add(tuple(getattr(part, field.alias) for field in attrs.fields(type(part))))
        elif isinstance(part, Mapping):
            add(tuple(part.items()))
        elif sparse.issparse(part):
            add((part.indptr, part.indices, part.data))
        elif isinstance(part, tuple):
            for item in part:
                add(item)
        elif isinstance(part, np.ndarray):
            digest.update(json.dumps(part.tolist()).encode() if part.dtype == object else part.tobytes())
        else:
            digest.update(repr(part).encode())

    add((store.hyperedge_index, store.node_index, *map(store.table, LEVELS)))
    return digest.hexdigest()


def claim(folder: RunFolder, files: Sequence[str], definition: Mapping[str, Any], force: bool) -> None:
    """Take up a folder that this process has locked, unless it has the results of another definition.

    Args:
        folder: The folder.
        files: The names that the experiment writes. The first holds its definition.
        definition: JSON data. It may have keys that the folder's lacks, but no other values.
        force: Delete those files, and so start afresh.
    """
    if force:
        for name in reversed(files):
            (folder.path / name).unlink(missing_ok=True)
    present = [name for name in files if folder.has(name)]
    earlier = folder.read_json(files[0]) if files[0] in present else {}
    if present == [files[0]] and "data" in earlier:  # it stopped before it had any result
        earlier, present = {}, []
    is_foreign = present and "data" not in earlier
    obstacle = f"already holds a file called {present[0]}" if is_foreign else difference(earlier, definition)
    if obstacle:
        raise HedgerowError(f"{folder.path} {obstacle}. Pass --force to start afresh, or another --out.")
    folder.remove_partial_files()
    folder.write_json(files[0], {**earlier, **definition})


def difference(earlier: Mapping[str, Any], definition: Mapping[str, Any]) -> str:
    """The first one, in words. What was defined before a setting existed has that setting's default."""
    defaults = json.loads(json.dumps(attrs.asdict(Training()))) | {"storage": OWN_STORAGE}
    runs = [key.removesuffix("epochs") for key in earlier if key.rpartition(":")[2] == "epochs"]
    earlier = {run + key: value for run in runs for key, value in defaults.items()} | dict(earlier)
    for key, value in definition.items():
        if earlier.get(key, value) != value:
            was = "other data" if key == "data" else f"{key} = {earlier[key]!r}, not {value!r}"
            return f"was started with {was}"
    return ""
