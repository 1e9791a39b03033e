"""Which columns should not become features: those that say nothing, name rows, or give the label away."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hedgerow import SIDES, Categorical, Column, Hypergraph, Indices, Level

from .cells import is_blank
from .values import kind_of

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|idx|row|no|nr|uuid)[\W_]*$|^unnamed: \d|^column \d|^#$)|[a-z]I[dD]$")
_KEY_SHARE = 0.9
_FEWEST_TO_JUDGE = 5
# A leak leaves at most this share of the errors that always guessing the commonest value makes.
_LEAK_ERRORS = 0.1
_LEAK_CORRELATION = 0.99


def reason_to_leave_out(graph: Hypergraph, level: Level, name: str, column: Column) -> str | None:
    codes = column.codes if isinstance(column, Categorical) else pd.factorize(column)[0]
    if (codes < 0).all():
        return "it is empty"
    if (codes == codes[0]).all():
        return "it is the same in every row"
    for labelled in graph.labelled_levels():
        if _equals_label(graph, level, labelled, column, codes):
            return f"it all but equals the label {graph.table(labelled).label_name!r}"
    if _could_be_key(name, column, codes):
        for what, owner in _owners(graph, level):
            if _identifies(codes, owner, 2 if _ID_NAME.search(name) else _FEWEST_TO_JUDGE):
                return f"it only identifies {what}"
    return None


def _could_be_key(name: str, column: Column, codes: Indices) -> bool:
    """Any text could. Numbers must be whole, and either called like a key or count up as one does."""
    if isinstance(column, Categorical) or kind_of(column) == "dates":
        return isinstance(column, Categorical)
    numbers, distinct = column[~is_blank(column)], codes.max() + 1
    counts_up = np.ptp(numbers) < 2 * distinct and (0 <= numbers.min() <= 1 or distinct >= 50)
    return bool((counts_up or _ID_NAME.search(name)) and (numbers % 1 == 0).all())


def _owners(graph: Hypergraph, level: Level) -> Iterator[tuple[str, Indices]]:
    yield "rows", np.arange(graph.count(level))
    if level == "incidence":
        yield from ((f"{side}s", graph.index(side)) for side in SIDES)


def _identifies(codes: Indices, owner: Indices, fewest: int) -> bool:
    """Whether values and owners pair off one to one, or nearly."""
    owner, codes = owner[codes >= 0], codes[codes >= 0]
    values, owners = int(codes.max()) + 1, int(np.count_nonzero(np.bincount(owner)))
    if values < fewest or min(values, owners) < _KEY_SHARE * max(values, owners):
        return False
    pairs = owners if owners == len(owner) else len(pd.unique(owner * values + codes))
    return bool(min(values, owners) >= _KEY_SHARE * pairs)


def _equals_label(graph: Hypergraph, level: Level, labelled: Level, column: Column, codes: Indices) -> bool:
    labels = graph.table(labelled).labels
    assert labels is not None
    if level != labelled:
        if level != "incidence":
            column, codes = column[graph.index(level)], codes[graph.index(level)]
        if labelled != "incidence":
            labels = labels[graph.index(labelled)]
    known = labels.codes >= 0
    filled = known & (codes >= 0)
    if not isinstance(column, Categorical) and kind_of(column) == "numbers":
        numbers = pd.to_numeric(pd.Series(labels.categories), errors="coerce").to_numpy(float)
        if np.isfinite(numbers).all() and _correlated(column[filled], numbers[labels.codes[filled]]):
            return True
    if codes.max(initial=0) > 2 * len(labels.categories) + _LEAK_ERRORS * len(codes):
        return False
    # A copy may be only partly filled in, or it may spell one class as a blank.
    candidates = [known] if (filled == known).all() else [known, filled]
    return any(_one_to_one(codes[rows] + 1, labels.codes[rows]) for rows in candidates)


def _correlated(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if len(first) < 2 * _FEWEST_TO_JUDGE or not np.ptp(first) or not np.ptp(second):
        return False
    return bool(abs(np.corrcoef(first / np.abs(first).max(), second)[0, 1]) > _LEAK_CORRELATION)


def _one_to_one(first: Indices, second: Indices) -> bool:
    """Whether each of two columns all but gives the other. Values that never repeat are no evidence."""
    sizes = [np.bincount(codes) for codes in (first, second)]
    distinct = [np.count_nonzero(counts) for counts in sizes]
    if min(distinct) < 2 or len(first) < max(4, 1.5 * max(distinct)):
        return False
    stride = len(sizes[1])
    pairs, counts = np.unique(first.astype(np.int64) * stride + second, return_counts=True)
    for given, other_sizes in zip(np.divmod(pairs, stride), reversed(sizes), strict=True):
        best = np.zeros(given.max() + 1, np.int64)
        np.maximum.at(best, given, counts)
        if len(first) - best.sum() > _LEAK_ERRORS * (len(first) - other_sizes.max()):
            return False
    return True
