"""How the CPU kernels are compiled and started."""

import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import torch
from numba.core import event

# Only kernels are called from Python, and leaving out the wrappers shortens compilation.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(forceinline=True, **_OPTIONS)
routine: Callable[[Callable[..., Any]], Any] = numba.njit(**_OPTIONS)


class _Announcer(event.Listener):
    """Explains the wait, once, when a kernel is not in Numba's cache."""

    announced = False

    def on_start(self, _: Any) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            logging.getLogger("hedgerow").info("Compiling the CPU kernels. This is done once and then cached.")

    def on_end(self, _: Any) -> None:
        pass


class Kernel:
    """A function of `(threads, ...)` that loops over `numba.prange(threads)`, run on as many threads as torch."""

    def __init__(self, function: Callable[..., None]) -> None:
        # Numba's cache watches only the kernel's own file, so the name carries a checksum of all that it calls.
        folder = Path(__file__).parent
        sources = [*sorted(folder.glob("*.py")), folder.parent / "dropout.py"]
        function.__qualname__ += f"_{zlib.crc32(b''.join(path.read_bytes() for path in sources)):x}"
        self.compiled = numba.njit(parallel=True, nogil=True, cache=True, error_model="numpy")(function)

    def __call__(self, *arguments: Any) -> None:
        wanted = torch.get_num_threads()
        numba.set_num_threads(threads())
        if torch.get_num_threads() != wanted:  # starting Numba's OpenMP pool resets the count that they share
            torch.set_num_threads(wanted)
        if self.compiled.overloads:
            self.compiled(threads(), *arguments)
            return
        with event.install_listener("numba:compile", _Announcer()):
            self.compiled(threads(), *arguments)


def threads() -> int:
    return min(torch.get_num_threads(), int(numba.config.NUMBA_NUM_THREADS))
