"""Disk space for work that does not fit in memory. It is checked first, and never outlives its use."""

import errno
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import HedgerowError
from .files import locked_folder, remove_abandoned
from .text import in_bytes

_PREFIX = "hedgerow-scratch-"
_LARGEST_IN_MEMORY = 2**27
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_ADVICE = "Free some space, or set HEDGEROW_SCRATCH to a folder on a larger disk."


def check_free_space(folder: Path, size: int, purpose: str, advice: str = "Free some space.") -> None:
    """Refuse to start `purpose` unless the disk that holds `folder` has `size` bytes free."""
    free = shutil.disk_usage(next(place for place in (folder, *folder.absolute().parents) if place.exists())).free
    if size > free:
        raise HedgerowError(
            f"{purpose} needs about {in_bytes(size)} in {folder}, which has {in_bytes(free)} free. {advice}"
        )


@contextmanager
def scratch_folder(size: int, purpose: str) -> Iterator[Path]:
    """An empty folder with room for `size` bytes. Any that killed processes left behind are removed first."""
    with _writing_scratch(size, purpose) as root, locked_folder(root, _PREFIX) as folder:
        yield folder


def scratch_array(shape: tuple[int, ...], dtype: DTypeLike, purpose: str) -> NDArray[Any]:
    """An array of zeros to work in. A large one lies in a scratch file that has no name, and so goes when it does."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= _LARGEST_IN_MEMORY:
        return np.zeros(shape, dtype)
    with _writing_scratch(size, purpose) as root, tempfile.TemporaryFile(dir=root, prefix=_PREFIX) as file:
        if hasattr(os, "posix_fallocate"):  # or a full disk would later end the process with a bus error
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


@contextmanager
def _writing_scratch(size: int, purpose: str) -> Iterator[Path]:
    # /tmp is often held in memory, and /var/tmp is not.
    usual = "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    root = Path(os.environ.get("HEDGEROW_SCRATCH") or usual).expanduser()
    if root.is_file():
        raise HedgerowError(f"HEDGEROW_SCRATCH must name a folder, and {root} is a file.")
    try:
        root.mkdir(parents=True, exist_ok=True)
        remove_abandoned(root, _PREFIX)
        check_free_space(root, size, purpose, _ADVICE)
        yield root
    except OSError as error:
        is_in_scratch = error.filename and Path(error.filename).is_relative_to(root)
        if not is_in_scratch and (error.filename or error.errno not in _NO_ROOM):
            raise  # such as a closed pipe, in the work that the scratch is for
        raise HedgerowError(f"{purpose} cannot write in {root}: {error.strerror or error}. {_ADVICE}") from error
