"""One error for a missing extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from ._errors import HedgerowError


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
