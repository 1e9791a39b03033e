"""The rows that an encoder may be fitted on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow import FitContext, Level, chunks

Encoder = dict[str, Any]
Split = NDArray[np.int8] | None


def split_at(level: Level, context: FitContext) -> Split:
    return context.split if level == context.level else None


def fitting_chunks(values: NDArray[Any], split: Split) -> Iterator[NDArray[Any]]:
    """The values of all rows but those of validation and test."""
    return (values[rows] if split is None else values[rows][split[rows] <= 0] for rows in chunks(len(values)))
