"""Fetching a benchmark's files. One appears in the cache only once it is whole and its checksum is right."""

import logging
from importlib.resources import files
from pathlib import Path

import pooch

from hedgerow import HedgerowError

from .._cache import cache_folder
from .archives import extract

log = logging.getLogger("hedgerow")
_RETRIES = 2


def download(dataset: str, name: str, url: str) -> Path:
    """The path of one of a dataset's files, which is fetched unless the cache has it."""
    folder = cache_folder() / "downloads" / dataset
    checksum = known_checksums().get(f"{dataset}/{name}")
    fetched = url.rsplit("/", 1)[1] if url.endswith(".zip") else name
    if checksum is None and not (folder / fetched).exists():
        log.warning("No checksum is known for %s, so its download is not verified.", url)
    source = pooch.Pooch(folder, "", {fetched: checksum}, {fetched: url}, retry_if_failed=_RETRIES)
    try:
        source.fetch(fetched, downloader=pooch.HTTPDownloader(progressbar=_Progress(fetched), chunk_size=2**16))
    except (OSError, ValueError) as error:
        # A failed request is an OSError. Pooch's own ValueError is about the checksum.
        cause = error if isinstance(error, OSError) else "its checksum is not the known one"
        raise HedgerowError(
            f"Cannot download {url}: {cause}. Run the command again to continue, or put {name} "
            f"in a folder {dataset} under the folder that HEDGEROW_DATA names."
        ) from error
    if fetched != name:
        extract(folder / fetched, [name], folder)
    return folder / name


def known_checksums() -> dict[str, str]:
    lines = files(__package__).joinpath("checksums.txt").read_text().splitlines()
    return {name: checksum for checksum, name in map(str.split, lines)}


class _Progress:
    """Pooch's progress-bar protocol, as a log line for each quarter of a file."""

    def __init__(self, name: str) -> None:
        self.name, self.total, self.done, self.finished = name, 0, 0, False

    def update(self, size: int) -> None:
        before, self.done = self.done, min(self.done + size, self.total)
        if not self.finished and self.total and 4 * self.done // self.total > 4 * before // self.total:
            log.info("Downloading %s: %.0f%% of %.1f MB", self.name, 100 * self.done / self.total, self.total / 1e6)

    def reset(self) -> None:
        self.finished = True

    def close(self) -> None:
        pass
