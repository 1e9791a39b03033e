"""Vectors of a sentence-transformers model, each made once and then cached."""

import hashlib
import logging
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow import HedgerowError

from .._cache import cache_folder

log = logging.getLogger("hedgerow")
Vectors = NDArray[np.float32]
# The library is shown these files alone, so that it can find no code and no pickle.
_DATA_FILES = ("*.json", "*.txt", "*.model", "*.safetensors")
_PROBE = "A hyperedge joins 2 or more nodes."
_FEWEST_FOR_A_BAR = 256


def probe_of(name: str) -> Vectors:
    """The vector of a fixed sentence, which tells one model from another under the same name."""
    return _encoded(name, [_PROBE])[0]  # type: ignore[no-any-return]


def sentence_vectors(name: str, probe: Vectors, texts: Sequence[str]) -> Vectors:
    """A vector of length 1 for each text, from the model that gave the `probe`."""
    keys = [hashlib.sha256(probe.tobytes() + text.encode(errors="replace")).digest() for text in texts]
    found = _read_cache(keys)
    if missing := sorted({(text, key) for text, key in zip(texts, keys, strict=True) if key not in found}):
        _check_is_the_same(name, probe)
        vectors = _encoded(name, [text for text, _ in missing])
        made = {key: vector.tobytes() for (_, key), vector in zip(missing, vectors, strict=True)}
        _write_cache(made)
        found |= made
    return np.frombuffer(b"".join(map(found.__getitem__, keys)), np.float32).reshape(len(keys), len(probe))


def _check_is_the_same(name: str, probe: Vectors) -> None:
    now = probe_of(name)
    if now.shape != probe.shape or now @ probe < 0.999:
        raise HedgerowError(
            f"The text model {name!r} has changed since the run was trained. Restore it, or train again."
        )


def _encoded(name: str, texts: list[str]) -> Vectors:
    has_bar = len(texts) >= _FEWEST_FOR_A_BAR and log.isEnabledFor(logging.INFO)
    if has_bar:
        log.info("Making vectors of %s texts with %s. They are cached for later runs.", f"{len(texts):,}", name)
    return np.asarray(_model(name).encode(texts, normalize_embeddings=True, show_progress_bar=has_bar), np.float32)


@cache
def _model(name: str) -> Any:
    if not find_spec("sentence_transformers"):
        raise HedgerowError(
            "text.model needs the extra 'text' of hedgerow-datasets: pip install sentence-transformers."
        )
    from huggingface_hub import snapshot_download
    from sentence_transformers import SentenceTransformer

    try:
        folder = Path(name) if Path(name).is_dir() else Path(snapshot_download(name, allow_patterns=list(_DATA_FILES)))
        with tempfile.TemporaryDirectory() as view:
            for file in (file for pattern in _DATA_FILES for file in folder.rglob(pattern)):
                link = view / file.relative_to(folder)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file.resolve())
            return SentenceTransformer(view, trust_remote_code=False, local_files_only=True)
    except (OSError, ValueError, ImportError) as error:
        raise HedgerowError(
            f"Cannot load the text model {name!r}: {str(error).splitlines()[0]} It must be a folder, or a name on the "
            "Hugging Face hub, with safetensors weights and no code of its own."
        ) from error


def _database() -> sqlite3.Connection:
    cache_folder().mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(cache_folder() / "sentence-vectors.sqlite", timeout=60)
    database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return database


def _read_cache(keys: Sequence[bytes]) -> dict[bytes, bytes]:
    with suppress(OSError, sqlite3.Error), closing(_database()) as database:
        return dict(row for key in keys for row in database.execute("SELECT * FROM vectors WHERE key = ?", [key]))
    return {}


def _write_cache(vectors: dict[bytes, bytes]) -> None:
    try:
        with closing(_database()) as database, database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())
    except (OSError, sqlite3.Error) as error:
        log.warning("Cannot cache the texts' vectors: %s. Set HEDGEROW_CACHE to keep them between runs.", error)
