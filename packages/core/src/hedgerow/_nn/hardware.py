"""Choices that depend on the machine: device, precision and memory."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from .._base.errors import HedgerowError, OutOfMemoryError

_CONTROL_GROUPS, _OWN_GROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# In the messages of torch's allocator, and of its loader when the system has ended a worker.
_SIGNS_OF_NO_MEMORY = ("can't allocate memory", "is killed by signal: Killed")


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].split(". ")[0]
        raise HedgerowError(f"Cannot use the device {name!r}: {reason}. Try --device cpu.") from error


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    is_allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"  # torch can be held to older instructions
    return device.type == "cpu" and is_allowed and torch.cpu._is_avx512_bf16_supported()


def total_bytes(device: torch.device) -> int:
    """The memory of the device, or that which a container or a batch job is allowed."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    import psutil

    return min([int(psutil.virtual_memory().total), *(limit for limit, _ in _control_groups())])


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        kept_for_reuse = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + kept_for_reuse
    import psutil

    return min([int(psutil.virtual_memory().available), *(limit - used for limit, used in _control_groups())])


def _control_groups() -> Iterator[tuple[int, int]]:
    """Each limit on this process's memory, and how much of it is used. Cached files do not count: they give way."""
    with suppress(OSError, IndexError):
        group = _CONTROL_GROUPS / _OWN_GROUP.read_text().partition("0::/")[2].strip()
        for folder in (place for place in (group, *group.parents) if place.is_relative_to(_CONTROL_GROUPS)):
            with suppress(OSError, ValueError):  # it has no limit
                used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / "memory.max").read_text()), int(used["anon"])


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def peak_memory_mb(device: torch.device) -> int:
    """The most that tensors have held on a GPU, or else the most that the whole process has."""
    if device.type == "cuda":
        return round(torch.cuda.max_memory_allocated(device) / 2**20)
    if sys.platform == "win32":
        import psutil

        return round(psutil.Process().memory_info().peak_wset / 2**20)
    import resource

    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10))


def expect_changing_shapes() -> None:
    """oneDNN keeps a plan for each of the last 1,024 shapes, a gigabyte in all. It reads these on its first use."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "32")


_TRIM_THRESHOLD, _MMAP_MAX = -1, -4


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Have glibc keep freed memory while training, or every step faults all its pages in afresh."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        libc.mallopt(_MMAP_MAX, 65536)
        libc.mallopt(_TRIM_THRESHOLD, 64 * 2**20)
        give_back_memory()


def give_back_memory() -> None:
    """Return to the system what has been freed and is not about to be needed again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def explaining_memory_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_plain = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not is_plain and not any(sign in str(error) for sign in _SIGNS_OF_NO_MEMORY):
            raise
        raise OutOfMemoryError(
            "Ran out of memory. Say what there is with --set memory_gb=N, or try --set recompute=on, "
            "a smaller --batch-size, fewer layers or a smaller width."
        ) from error
