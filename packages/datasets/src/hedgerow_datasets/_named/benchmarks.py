"""From a benchmark's name to its cached store."""

import logging
import os
import shutil
import tempfile
from pathlib import Path

import attrs

from hedgerow import HedgerowError, IncidenceStore, load, save

from .._cache import cache_folder, cache_key, file_digest
from .catalogue import CATALOGUE

log = logging.getLogger("hedgerow")


def load_benchmark(name: str) -> IncidenceStore:
    """Raw files come from $HEDGEROW_DATA, as NAME/ or NAME.tar.xz, and those not there are downloaded."""
    try:
        raw = _raw_files(name)
        key = cache_key([name, *((file, file_digest(path)) for file, path in raw.items())])
        stored = cache_folder() / "stores" / f"{name}-{key}.h5"
        if not stored.exists():
            log.info("Building the store of %s", name)
            # Two processes may both get here. They write the same bytes, and the last rename wins.
            save(_read(name, raw), stored, force=True)
    except OSError as error:
        raise HedgerowError(f"Cannot load {name}: {error}. Check HEDGEROW_DATA and HEDGEROW_CACHE.") from error
    return load(stored)


def _raw_files(name: str) -> dict[str, Path]:
    urls = CATALOGUE[name].urls
    folder = _local_folder(name)
    found = {file: folder / file for file in urls if folder and (folder / file).is_file()}
    if len(found) < len(urls):
        from .downloads import download

        found |= {file: download(name, file, url) for file, url in urls.items() if file not in found}
    return dict(sorted(found.items()))


def _local_folder(name: str) -> Path | None:
    if not (root := os.environ.get("HEDGEROW_DATA")):
        return None
    folder = Path(root, name).expanduser()
    archive = folder.with_name(f"{name}.tar.xz")
    if folder.is_dir() or not archive.is_file():
        return folder
    unpacked = cache_folder() / "unpacked" / f"{name}-{cache_key([file_digest(archive)])}"
    if not (complete := unpacked / ".complete").exists():
        from .archives import extract

        unpacked.mkdir(parents=True, exist_ok=True)
        extract(archive, CATALOGUE[name].urls, unpacked)
        complete.touch()
    return unpacked


def _read(name: str, raw: dict[str, Path]) -> IncidenceStore:
    benchmark = CATALOGUE[name]
    folders = {path.parent for path in raw.values()}
    with tempfile.TemporaryDirectory() as gathered:
        if len(folders) > 1:
            for path in raw.values():
                shutil.copyfile(path, Path(gathered, path.name))
        graph = load(gathered if len(folders) > 1 else folders.pop(), format=benchmark.format).in_memory()
    notes = [*graph.metadata.get("notes", []), *benchmark.metadata.get("notes", [])]
    own = {"name": name, "dataset": name, "notes": notes}
    return attrs.evolve(graph, metadata={**graph.metadata, **benchmark.metadata, **own})
