"""Numba's compiler, with a cache that it can do without."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

try:
    import numba
    from numba.core.caching import FunctionCache
except ModuleNotFoundError:  # the bundle for a GPU host leaves it out
    numba, FunctionCache = None, object


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """A full disk or another user's files cost a compilation, and nothing more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function with `numba.njit` on its first call. It releases the GIL, and is cached where it can be."""
    if numba is None:
        return function
    compiled = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # none of Numba's cache folders is writable
        compiled._cache = _OptionalCache(function)
    return compiled
