"""Telling the user how new data stands to a run's history."""

import logging

import numpy as np

from .._base.errors import HedgerowError
from .hashing import column_hashes
from .matching import CHOOSE_KNOWN_HYPEREDGES, Rows
from .store import IncidenceStore
from .table import LEVELS, Categorical, Column, Indices, is_blank, kind_of
from .text_index import TextIndex, category_index

log = logging.getLogger("hedgerow")
_FEWEST_TO_JUDGE, _MOST_TO_JUDGE_BY = 10, 2**14
# Of the old range. A year or a serial number goes a little past it with no change of unit.
_USUAL_DRIFT = 0.25


def report_join(history: IncidenceStore, new: IncidenceStore, rows: Rows) -> None:
    """Say how much was known, what is replaced, and which columns are unlike the history's."""
    is_known = {f"{side}s": rows[side] < history.count(side) for side in LEVELS[:2]}
    categories = [np.zeros(0, bool)]
    for level in LEVELS:
        old, fresh = history.table(level), new.table(level)
        if replaced := len(_replaced(old.labels, fresh.labels, rows[level])):
            log.warning("Replaced %s labels that the run's history had under the same ids.", f"{replaced:,}")
        for name, column in fresh.columns.items():
            if replaced := len(_replaced(old.columns[name], column, rows[level])):
                log.info("Replaced %s values of %r that the run's history had.", f"{replaced:,}", name)
            if isinstance(column, Categorical) and column.kind == "categories":
                categories.append(_known_categories(category_index(history, level, name), column, name))
            elif isinstance(column, np.ndarray) and kind_of(column) == "numbers":
                _warn_of_other_scale(old.columns[name], column, name)
    is_known["categories"] = np.concatenate(categories)
    counts = (f"{what} {known.sum():,} known, {(~known).sum():,} new" for what, known in is_known.items())
    log.info("Joined to the run's history: %s.", "; ".join(counts))
    if len(is_known["nodes"]) >= _FEWEST_TO_JUDGE and not is_known["nodes"].any():
        log.warning("The run knows none of the data's nodes, so their history cannot help. Check their ids.")


def refuse_to_rewrite(history: IncidenceStore, new: IncidenceStore, rows: Rows) -> None:
    """Ids that start again among the same members show only in that most known hyperedges get other labels or dates."""
    old, fresh = history.table("hyperedge"), new.table("hyperedge")
    before, after = old.all_columns, fresh.all_columns
    dates = [name for name, column in after.items() if kind_of(column) == "dates"]
    pairs = [(old.labels, fresh.labels), *((before[name], after[name]) for name in dates)]
    members = _replaced(history.table("incidence").labels, new.table("incidence").labels, rows["incidence"])
    changed = [new.index("hyperedge")[members], *(_replaced(*pair, rows["hyperedge"]) for pair in pairs)]
    count, known = len(np.unique(np.concatenate(changed))), np.count_nonzero(rows["hyperedge"] < old.count)
    if count >= _FEWEST_TO_JUDGE and 3 * count > known:
        raise HedgerowError(
            f"This would replace labels or dates in {count:,} of the {known:,} hyperedges that the run knows by these "
            f"ids. {CHOOSE_KNOWN_HYPEREDGES}"
        )


def changes_nodes(history: IncidenceStore, new: IncidenceStore, rows: Rows) -> bool:
    """Whether a known node gets a value that it did not have."""
    old, fresh = history.table("node"), new.table("node")
    items = np.flatnonzero(rows["node"] < old.count)
    for name, column in fresh.columns.items():
        is_filled = is_blank(old.columns[name][rows["node"][items]]) & ~is_blank(column[items])
        if is_filled.any() or len(_replaced(old.columns[name], column, rows["node"])):
            return True
    if old.features is None or fresh.features is None:
        return False
    before, after = old.features[rows["node"][items]], fresh.features[items]
    return bool(before.shape != after.shape or abs(before - after).sum())


def _replaced(old: Column | None, new: Column | None, rows: Indices) -> Indices:
    """The new items that have another value than the history has for them."""
    if old is None or new is None:
        return np.zeros(0, np.int64)
    items = np.flatnonzero(rows < len(old))
    if not len(items):
        return items
    before, after = old[rows[items]], new[items]
    differs = before != after if kind_of(old) == "dates" else column_hashes(before) != column_hashes(after)
    return np.asarray(items[differs & ~is_blank(before) & ~is_blank(after)])


def _known_categories(old: TextIndex, new: Categorical, name: str) -> np.ndarray:
    used = new.compact().categories
    known = set(old.like(used))
    is_known = np.array([text in known for text in used], bool)
    if len(used) and len(old.texts) and not is_known.any():
        log.warning("The run knows no value of %r, such as %r. It has %r.", name, used[0], old.texts[0])
    return is_known


def _warn_of_other_scale(old: Column, new: np.ndarray, name: str) -> None:
    assert isinstance(old, np.ndarray)
    sample = old[:: 1 + len(old) // _MOST_TO_JUDGE_BY]
    if min(np.count_nonzero(~is_blank(x)) for x in (sample, new)) < _FEWEST_TO_JUDGE:
        return
    middle = np.nanmedian(new)
    low, high = np.nanquantile(sample, [0.01, 0.99])
    drift = _USUAL_DRIFT * (high - low)
    if not low - drift <= middle <= high + drift:
        log.warning(
            "The values of %r lie around %g, but the run has seen %g to %g. Check their unit.",
            name,
            middle,
            np.nanmin(old),
            np.nanmax(old),
        )
