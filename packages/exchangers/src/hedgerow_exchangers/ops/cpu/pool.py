"""The threads that the CPU kernels run on, which are safe to fork from and to call from several threads."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext

import numba
import torch

_is_forked = False
_one_caller = threading.Lock()


def threads() -> int:
    if _is_forked:
        return 1
    return min(torch.get_num_threads(), int(numba.config.NUMBA_NUM_THREADS))


def pool_of(count: int) -> AbstractContextManager[object]:
    """The context in which a kernel may run on `count` threads."""
    if count == 1:
        return nullcontext()
    numba.set_num_threads(count)
    if numba.threading_layer() == "workqueue":  # it aborts the process if a second caller comes
        return _one_caller
    return nullcontext()


def _start_pool() -> None:
    """Starting Numba's OpenMP pool resets the count that it shares with torch."""
    wanted = torch.get_num_threads()
    numba.set_num_threads(threads())
    if torch.get_num_threads() != wanted:
        torch.set_num_threads(wanted)


def _leave_pool() -> None:
    """OpenMP's threads do not survive a fork. Numba would abort, and torch would wait for them for ever."""
    global _is_forked
    _is_forked = True
    torch.set_num_threads(1)


_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_pool)
