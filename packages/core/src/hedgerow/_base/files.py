"""Writing files so that a crash leaves the old one or the new one, never a part."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from .errors import HedgerowError

PathLike = str | os.PathLike[str]
PARTIAL = ".partial-"


def refuse_to_overwrite(path: PathLike, force: bool) -> None:
    """Raise an error if a file is in the way, so that a command can stop before its work."""
    if Path(path).is_dir():
        raise HedgerowError(f"{path} is a folder. Give the name of a file.")
    if Path(path).exists() and not force:
        raise HedgerowError(f"{path} already exists. Choose another name, or pass --force to replace it.")


@contextmanager
def atomic_write(path: PathLike, *, force: bool = False) -> Iterator[Path]:
    """Yield a scratch path of the same name, which becomes `path` if the block succeeds."""
    target = Path(path)
    refuse_to_overwrite(target, force)
    with writing(target), locked_folder(target.parent, PARTIAL) as folder:
        scratch = folder / target.name
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        refuse_to_overwrite(target, force)  # another process may have been quicker
        scratch.replace(target)


@contextmanager
def writing(target: PathLike) -> Iterator[None]:
    """Give the system's errors as one that names the `target`."""
    try:
        yield
    except OSError as error:
        raise HedgerowError(f"Cannot write {target}: {error.strerror or error}.") from error


@contextmanager
def locked_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """An empty folder that goes after its use. Any that killed processes left in `parent` go first."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(parent, prefix)
    with (
        tempfile.TemporaryDirectory(dir=parent, prefix=prefix, ignore_cleanup_errors=True) as folder,
        filelock.FileLock(Path(folder, "lock")),
    ):
        files = Path(folder, "files")  # made under the lock, so a folder with files and a free lock is abandoned
        files.mkdir()
        yield files


def remove_abandoned(parent: Path, prefix: str) -> None:
    """Remove the folders that `locked_folder` made for processes that have been killed."""
    for folder in parent.glob(f"{prefix}*"):
        with suppress(OSError):  # it is in use, or another user's
            if not folder.is_symlink() and (folder / "lock").exists() and (folder / "files").exists():
                with filelock.FileLock(folder / "lock", blocking=False):
                    shutil.rmtree(folder)
