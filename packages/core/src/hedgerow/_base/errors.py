"""Errors that a user can put right."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class HedgerowError(Exception):
    """A mistake in data, settings or set-up. The message names the cause and the fix."""


class PluginError(HedgerowError):
    """A plugin is missing or does not keep its contract."""


class DivergedError(HedgerowError):
    """Training gave numbers that are not finite."""


class OutOfMemoryError(HedgerowError):
    """The device's memory was too small."""


class LostWorkerError(HedgerowError):
    """One of the processes that were training together has ended."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else ""


@contextmanager
def from_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of libraries that come with one of core's extras."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise HedgerowError(
            f"This needs {error.name}, which comes with the extra [{extra}] of hedgerow-core. "
            f'In a clone of Hedgerow: pip install "./packages/core[{extra}]"'
        ) from error
