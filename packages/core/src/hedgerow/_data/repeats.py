"""Recognising hyperedges that have no ids when their table comes again.

Two lists of the same members may be two events. So single rows are never taken for old ones, only a table that
repeats the history more than chance would.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .hashing import column_hashes, member_set_keys, scramble
from .store import IncidenceStore
from .table import Indices

FEWEST_TO_RECOGNISE = 10
_BY_CHANCE = 1e-4
# Where new rows this rarely equal an old one, a score loses little by leaving out all that do.
_RARELY = 0.02


class Contents(NamedTuple):
    """For each hyperedge, a hash of its members and columns, and one of its labels, which is 0 if it has none."""

    rows: NDArray[np.uint64]
    labels: NDArray[np.uint64]


def contents(history: IncidenceStore, new: IncidenceStore, node_rows: Indices) -> tuple[Contents, Contents]:
    """Those of the history and of new data, whose nodes have the `node_rows` in the history."""
    shared = sorted(history.table("hyperedge").columns.keys() & new.table("hyperedge").columns.keys())
    return _contents(history, history.index("node"), shared), _contents(new, node_rows[new.index("node")], shared)


def _contents(store: IncidenceStore, node: Indices, columns: list[str]) -> Contents:
    table, hyperedge = store.table("hyperedge"), store.index("hyperedge")
    rows = member_set_keys(hyperedge, node, table.count)
    for name in columns:
        rows = scramble(rows ^ column_hashes(table.columns[name]), 0)
    labels = np.zeros(table.count, np.uint64)
    if table.labels is not None:
        labels += column_hashes(table.labels) * (table.labels.codes >= 0)
    if (own := store.table("incidence").labels) is not None:
        np.add.at(labels, hyperedge, scramble(column_hashes(own) ^ node.astype(np.uint64), 0) * (own.codes >= 0))
    return Contents(rows, labels)


def repeated_rows(old: Contents, new: Contents, for_scoring: bool) -> Indices:
    """For each new hyperedge, the old one that it repeats, or -1. Scoring would rather leave out one too many."""
    if (in_order := _in_the_same_order(old.rows, new.rows)) is not None:
        return in_order
    found = _equal_rows(old, new)
    is_whole_table = len(old.rows) == len(new.rows) and (found >= 0).all()
    keys = old.rows + old.labels if new.labels.any() else old.rows
    return found if is_whole_table or _is_beyond_chance(keys, found, for_scoring) else np.full(len(found), -1)


def pair_off(old_keys: list[NDArray[Any]], new_keys: list[NDArray[Any]]) -> Indices:
    """For each new row, the old one with its keys, or -1. The k-th of equal rows goes with the k-th."""

    def numbered(keys: list[NDArray[Any]]) -> pd.MultiIndex:
        frame = pd.DataFrame(dict(enumerate(keys)))
        return pd.MultiIndex.from_arrays([*keys, frame.groupby(list(frame)).cumcount().to_numpy()])

    return np.asarray(numbered(old_keys).get_indexer(numbered(new_keys)))


def _in_the_same_order(old: NDArray[np.uint64], new: NDArray[np.uint64]) -> Indices | None:
    """The rows that match, if one table is a stretch of the other."""
    shorter, longer = sorted((new, old), key=len)
    if len(np.unique(shorter)) < FEWEST_TO_RECOGNISE:
        return None
    stretches = np.lib.stride_tricks.sliding_window_view(longer, len(shorter))
    begins_alike = (stretches[:, :FEWEST_TO_RECOGNISE] == shorter[:FEWEST_TO_RECOGNISE]).all(1)
    for start in np.flatnonzero(begins_alike):
        if np.array_equal(stretches[start], shorter):
            rows = np.arange(len(new)) + (start if shorter is new else -start)
            return np.where((rows >= 0) & (rows < len(old)), rows, -1)
    return None


def _equal_rows(old: Contents, new: Contents) -> Indices:
    """Rows with the same labels pair off first, and then those of which one has no labels."""
    found = pair_off(list(old), list(new))
    left = np.flatnonzero(found < 0)
    free = np.setdiff1d(np.arange(len(old.rows)), found)
    partners = pair_off([old.rows[free]], [new.rows[left]])
    left, partners = left[partners >= 0], free[partners[partners >= 0]]
    agrees = (new.labels[left] == 0) | (old.labels[partners] == 0)
    found[left[agrees]] = partners[agrees]
    return found


def _is_beyond_chance(old_keys: NDArray[np.uint64], found: Indices, for_scoring: bool) -> bool:
    """Whether too many of the history's one-off rows come again, given how many came twice in it (Good 1953)."""
    from scipy.special import bdtrc

    _, kind, copies = np.unique(old_keys, return_inverse=True, return_counts=True)
    once, twice = np.count_nonzero(copies == 1), np.count_nonzero(copies == 2)
    again = np.count_nonzero(copies[kind[found[found >= 0]]] == 1)
    if again < (1 if for_scoring else FEWEST_TO_RECOGNISE):
        return False
    share_of_new_rows = 2 * (twice + 1 + twice**0.5) / len(old_keys)
    if for_scoring and share_of_new_rows < _RARELY:
        return True
    chance_of_each = 1 - np.exp(-len(found) * share_of_new_rows / once)
    return bool(bdtrc(again - 1, once, chance_of_each) < _BY_CHANCE)
