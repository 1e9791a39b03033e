"""How the CPU kernels are compiled and started."""

import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from hedgerow import jit

from .pool import pool_of, threads

log = logging.getLogger("hedgerow")

# Only kernels are called from Python, and leaving out the wrappers shortens compilation.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(forceinline=True, **_OPTIONS)
routine: Callable[[Callable[..., Any]], Any] = numba.njit(**_OPTIONS)


class _Announcer(event.Listener):
    """Explains the wait, once, when a kernel is not in Numba's cache."""

    announced = False

    def __init__(self, has_cache: bool) -> None:
        self.has_cache = has_cache

    def on_start(self, _: Any) -> None:
        if _Announcer.announced:
            return
        _Announcer.announced = True
        if self.has_cache:
            log.info("Compiling the CPU kernels. This is done once and then cached.")
        else:
            log.warning("Compiling the CPU kernels. Set NUMBA_CACHE_DIR to a writable folder to cache them.")

    def on_end(self, _: Any) -> None:
        pass


class Kernel:
    """A function of `(threads, ...)` that loops over `numba.prange(threads)`, run on as many threads as torch.

    With one thread it must stay out of that loop, which aborts a forked process.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        # Numba's cache watches only the kernel's own file, so the name carries a checksum of all that it calls.
        folder = Path(__file__).parent
        sources = [*sorted(folder.glob("*.py")), folder.parent / "dropout.py"]
        function.__qualname__ += f"_{zlib.crc32(b''.join(path.read_bytes() for path in sources)):x}"
        self.compiled = jit(function, parallel=True, error_model="numpy")

    def __call__(self, *arguments: Any) -> None:
        count = threads()
        if not self.compiled.overloads:
            self._compile(count, *arguments)
        with pool_of(count):
            self.compiled(count, *arguments)

    def _compile(self, *arguments: Any) -> None:
        announcer = _Announcer(has_cache=self.compiled.stats.cache_path is not None)
        with event.install_listener("numba:compile", announcer):
            self.compiled.compile(tuple(map(numba.typeof, arguments)))
