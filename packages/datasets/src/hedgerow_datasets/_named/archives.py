"""Taking named files out of an archive."""

import lzma
import shutil
import tarfile
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from hedgerow import HedgerowError, atomic_write

MAX_FILE_BYTES = 4 * 2**30


def extract(archive: Path, names: Collection[str], folder: Path) -> None:
    """Copy out the plain files with these names. No path inside the archive is used, so none can escape."""
    try:
        for name, size, content in _members(archive, names):
            if size > MAX_FILE_BYTES:
                limit = MAX_FILE_BYTES >> 30
                raise HedgerowError(f"{name} in {archive} is over the limit of {limit} GiB. Unpack it yourself.")
            with atomic_write(folder / name, force=True) as scratch, scratch.open("wb") as copy:
                shutil.copyfileobj(content, copy)
    except (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, EOFError) as error:
        raise HedgerowError(f"{archive} is damaged or cut short. Fetch it again.") from error


def _members(archive: Path, names: Collection[str]) -> Iterator[tuple[str, int, IO[bytes]]]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if (name := PurePosixPath(entry.filename).name) in names and not entry.is_dir():
                    yield name, entry.file_size, zipped.open(entry)
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                wanted = (name := PurePosixPath(member.name).name) in names and member.isfile()
                if wanted and (content := tarred.extractfile(member)):
                    yield name, member.size, content
