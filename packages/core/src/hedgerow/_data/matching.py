"""Which items of new data a run's history already holds."""

import logging
from collections.abc import Mapping
from typing import Literal

import numpy as np

from .._base.errors import HedgerowError
from .repeats import FEWEST_TO_RECOGNISE, contents, pair_off, repeated_rows
from .store import SIDES, IncidenceStore, Side
from .table import Indices, Level
from .text_index import id_indexes, rows_with_ids_like

log = logging.getLogger("hedgerow")
KnownHyperedges = Literal["extend", "new"]
Rows = Mapping[Level, Indices]
CHOOSE_KNOWN_HYPEREDGES = (
    "Pass --known-hyperedges new if the ids start again, or --known-hyperedges extend if these are the same hyperedges."
)


def match(
    history: IncidenceStore,
    new: IncidenceStore,
    known_hyperedges: KnownHyperedges | None = None,
    *,
    for_scoring: bool = False,
) -> Rows:
    """Each new item's row in the history, or past its end if the history lacks it.

    Nodes and hyperedges match by id. Those without ids are new, unless they plainly repeat the history.
    The k-th listing of a member in a hyperedge matches the history's k-th.
    """
    if known_hyperedges not in (None, "extend", "new"):
        raise HedgerowError(f"known_hyperedges must be 'extend' or 'new', not {known_hyperedges!r}.")
    node_rows = with_new_rows(_find_nodes(history, new), history.count("node"))
    found = _find_hyperedges(history, new, node_rows, known_hyperedges, for_scoring)
    rows: dict[Level, Indices] = {"node": node_rows, "hyperedge": with_new_rows(found, history.count("hyperedge"))}
    rows["incidence"] = with_new_rows(find_incidences(history, new, rows), history.count("incidence"))
    if known_hyperedges is None:
        _refuse_reused_ids(history, new, rows)
    return rows


def with_new_rows(found: Indices, count: int) -> Indices:
    return np.where(found >= 0, found, count + np.cumsum(found < 0) - 1)


def _find_nodes(history: IncidenceStore, new: IncidenceStore) -> Indices:
    if new.table("node").id_names:
        return find_ids(history, new, "node")
    numbers = np.arange(new.count("node"))
    return np.where((numbers < history.count("node")) & _is_numbered_alike(history, new), numbers, -1)


def _is_numbered_alike(history: IncidenceStore, new: IncidenceStore) -> bool:
    """Whether numbers mean the same nodes in both: these have the same features, or the same hyperedges."""
    shared = min(history.count("node"), new.count("node"))
    old, fresh = history.table("node").features, new.table("node").features
    if old is not None and fresh is not None and old.shape[1] == fresh.shape[1] and shared >= FEWEST_TO_RECOGNISE:
        weights = np.random.default_rng(0).random(old.shape[1])
        sums = old[:shared] @ weights
        if len(np.unique(sums)) > shared / 2 and np.allclose(sums, fresh[:shared] @ weights):
            return True
    before, now = contents(history, new, np.arange(new.count("node")))
    shorter, longer = sorted((before.rows, now.rows), key=len)
    is_telling = len(np.unique(shorter)) >= FEWEST_TO_RECOGNISE or len(shorter) == len(longer)
    return is_telling and bool(np.isin(shorter, longer).all())


def _find_hyperedges(
    history: IncidenceStore,
    new: IncidenceStore,
    node_rows: Indices,
    known_hyperedges: KnownHyperedges | None,
    for_scoring: bool,
) -> Indices:
    none = np.full(new.count("hyperedge"), -1)
    if not new.table("hyperedge").id_names:
        return none if known_hyperedges == "new" else repeated_rows(*contents(history, new, node_rows), for_scoring)
    found = find_ids(history, new, "hyperedge")
    if known_hyperedges != "new":
        return found
    if (found < 0).any():
        return none
    # The very table that was appended last would otherwise be doubled, or be scored beside its own labels.
    old, fresh = contents(history, new, node_rows)
    is_copy = (old.rows[found] == fresh.rows).all() and (old.labels[found] == fresh.labels).all()
    return found if is_copy and fresh.labels.any() else none


def find_ids(history: IncidenceStore, new: IncidenceStore, side: Side) -> Indices:
    ids = [new.ids(side)[name] for name in key_names(history, new, side)]
    alike = rows_with_ids_like(history, side, ids)
    known = zip(*(index.texts[alike] for index in id_indexes(history, side).values()), strict=True)
    row_of = dict(zip(known, alike.tolist(), strict=True))
    return np.array([row_of.get(key, -1) for key in zip(*ids, strict=True)], np.int64)


def key_names(history: IncidenceStore, new: IncidenceStore, side: Side) -> list[str]:
    """The new data's key columns, in the order of the history's. They go by name, or else by position."""
    old, fresh = (list(store.table(side).id_names or [side]) for store in (history, new))
    if len(old) != len(fresh):
        raise HedgerowError(f"The run names a {side} by {old}, but the new data by {fresh}.")
    return old if set(old) == set(fresh) else fresh


def find_incidences(history: IncidenceStore, new: IncidenceStore, rows: Rows) -> Indices:
    """Only the members of known hyperedges can be known."""
    is_known = rows["hyperedge"] < history.count("hyperedge")
    if not is_known.any():
        return np.full(new.count("incidence"), -1)
    old = np.sort(history.incidences_of("hyperedge", rows["hyperedge"][is_known]).order)
    found = pair_off([history.index(side)[old] for side in SIDES], [rows[side][new.index(side)] for side in SIDES])
    return np.append(old, -1)[found]


def _refuse_reused_ids(history: IncidenceStore, new: IncidenceStore, rows: Rows) -> None:
    """A known hyperedge may gain one member, come whole with more, or be where one table was cut in two."""
    known = np.flatnonzero(rows["hyperedge"] < history.count("hyperedge"))
    is_old = rows["incidence"] < history.count("incidence")
    kept, others = (
        np.bincount(new.index("hyperedge")[chosen], minlength=new.count("hyperedge"))[known]
        for chosen in (is_old, ~is_old)
    )
    is_whole = kept == history.grouping("hyperedge").sizes_of(rows["hyperedge"][known])
    reused = known[(others > np.maximum(kept, 1)) & ~is_whole]
    if not len(reused):
        return
    example = ", ".join(texts[0] for texts in new.ids("hyperedge", reused[:1]).values())
    first, last = new.index("hyperedge")[[0, -1]]
    if len(reused) == 1 and reused[0] in (first, last) and first != last:
        log.warning("Added other members to the known hyperedge %r, as from a table that was cut there.", example)
        return
    raise HedgerowError(
        f"Hyperedge ids that the run knows come with mostly other members: {len(reused):,} of {len(known):,}, "
        f"such as {example!r}. {CHOOSE_KNOWN_HYPEREDGES}"
    )
