"""Whether a part of a column, such as its blanks or one of its values, tells a class from all the others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow import Indices

FEWEST_TO_JUDGE = 5
# A leak leaves at most this share of the errors that always guessing the commonest value makes.
LEAK_ERRORS = 0.1
# A rare class may well have a value of its own, as a small country has one city.
LEAST_SHARE = 0.05


def blanks_follow_labels(is_filled: NDArray[np.bool_], labels: Indices) -> bool:
    """Whether some classes are blank and the others filled."""
    sizes, filled = np.bincount(labels), np.bincount(labels, is_filled)
    fewer = min(filled.sum(), len(labels) - filled.sum())
    # A class with a row or two would agree with any column.
    errors = np.where(sizes < FEWEST_TO_JUDGE, sizes, np.minimum(filled, sizes - filled)).sum()
    return bool(fewer >= FEWEST_TO_JUDGE and errors <= LEAK_ERRORS * fewer)


def a_value_marks_a_class(values: NDArray[Any], is_filled: NDArray[np.bool_], labels: Indices) -> bool:
    """Whether some value is on nearly all the rows of a class, and on nearly no others."""
    _, codes, marked = np.unique(values[is_filled], return_inverse=True, return_counts=True)
    sizes = np.bincount(labels)
    pairs, hits = np.unique(codes * len(sizes) + labels[is_filled], return_counts=True)
    return _agree(hits, marked[pairs // len(sizes)], sizes[pairs % len(sizes)], len(labels))


def a_threshold_marks_a_class(numbers: NDArray[Any], is_filled: NDArray[np.bool_], labels: Indices) -> bool:
    """Whether the lowest or the highest numbers are nearly exactly the rows of a class."""
    if not is_filled.any():
        return False
    sizes = np.bincount(labels)
    for signed in (numbers[is_filled], -numbers[is_filled]):
        order = np.argsort(signed)
        ranked = labels[is_filled][order]
        below = np.flatnonzero(np.diff(signed[order], append=np.inf)) + 1
        # A class that is common enough must fill the low end.
        low_end = below[np.argmax(below >= LEAST_SHARE * len(ranked))]
        lowest = np.bincount(ranked[:low_end]).argmax()
        if _agree(np.cumsum(ranked == lowest)[below - 1], below, sizes[lowest], len(labels)):
            return True
    return False


def _agree(hits: Indices, marked: Indices, in_class: Any, rows: int) -> bool:
    """Whether any of some marks is on all but exactly the rows of its class."""
    fewer, errors = np.minimum(in_class, rows - in_class), marked + in_class - 2 * hits
    return bool(((fewer >= max(FEWEST_TO_JUDGE, LEAST_SHARE * rows)) & (errors <= LEAK_ERRORS * fewer)).any())
