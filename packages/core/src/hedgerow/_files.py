"""Writing files so that a crash leaves the old one or the new one, never a part."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ._errors import HedgerowError

PathLike = str | os.PathLike[str]


def refuse_to_overwrite(path: PathLike, force: bool) -> None:
    if Path(path).is_dir():
        raise HedgerowError(f"{path} is a folder. Give the name of a file.")
    if Path(path).exists() and not force:
        raise HedgerowError(f"{path} already exists. Choose another name, or pass --force to replace it.")


@contextmanager
def atomic_write(path: PathLike, *, force: bool = False) -> Iterator[Path]:
    """Yield a scratch path of the same name, which becomes `path` if the block succeeds."""
    target = Path(path)
    refuse_to_overwrite(target, force)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
    except OSError as error:
        raise HedgerowError(f"Cannot write {target}: {error.strerror or error}.") from error
