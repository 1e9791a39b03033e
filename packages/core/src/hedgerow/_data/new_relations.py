"""The relations that new data brings, and their place in a run's history."""

import logging
from collections.abc import Collection

import numpy as np

from .._base.errors import HedgerowError
from .clock import Clock
from .conforming import is_among, respelled
from .matching import Rows, find_ids, find_incidences, with_new_rows
from .relations import Relations
from .repeats import pair_off
from .store import Hypergraph, IncidenceStore
from .table import Categorical, Indices, Level

log = logging.getLogger("hedgerow")


def check_relations(history: IncidenceStore, new: IncidenceStore, clock: Clock | None) -> None:
    """Refuse a relation that the run does not have, and one that comes without the dates that it had."""
    known, given = Relations(history), Relations(new)
    for key in given.keys:
        if key not in known.keys:
            has = f"Its relations are {', '.join(map(repr, known.keys))}" if known.keys else "It has none"
            raise HedgerowError(f"The run has no relation {key!r}. {has}. Leave it out, or train with it.")
    if clock and (undated := set(given.undated(clock.column)) - set(known.undated(clock.column))):
        raise HedgerowError(
            f"The run's relation {min(undated)!r} is dated by {clock.column!r}, which its new table lacks. "
            "Add that column."
        )


def with_marks(history: IncidenceStore, new: Hypergraph, source: IncidenceStore) -> Hypergraph:
    """Conformed data with what marks the relations of its `source`, and with their ids in the history's spelling."""
    known, given = Relations(history), Relations(source)
    if not known.keys:
        return new
    names = given.names.texts()
    for key in given.keys:
        rows, old = given.holds(key, "hyperedge"), known.names.texts()[known.holds(key, "hyperedge")]
        names[rows] = respelled(names[rows], old, f"ids of the relation {key!r}")
    new = new.replace(
        "node", attributes={**new.nodes.attributes, Relations.MAIN: np.where(given.is_main("node"), 1.0, np.nan)}
    )
    new = new.replace("hyperedge", attributes={**new.hyperedges.attributes, Relations.NAME: Categorical.of(names)})
    return new.replace("incidence", attributes={**new.incidences.attributes, **given.marks("incidence")})


def all_rows(history: IncidenceStore, new: IncidenceStore, of_main_parts: Rows, clock: Clock | None) -> Rows:
    """Each new item's row in the history, given how their main parts match. A relation's hyperedges are extended."""
    known, given = Relations(history), Relations(new)
    if not known.keys:
        return of_main_parts
    found: dict[Level, Indices] = {
        "node": find_ids(history, new, "node") if new.table("node").id_names else np.full(new.count("node"), -1),
        "hyperedge": _find_hyperedges(known, given, clock),
    }
    rows = {}
    for level, items in found.items():
        main = np.flatnonzero(known.is_main(level))
        is_known = of_main_parts[level] < len(main)
        items[np.flatnonzero(given.is_main(level))[is_known]] = main[of_main_parts[level][is_known]]
        rows[level] = with_new_rows(items, history.count(level))
    return {**rows, "incidence": with_new_rows(find_incidences(history, new, rows), history.count("incidence"))}


def _find_hyperedges(known: Relations, given: Relations, clock: Clock | None) -> Indices:
    """By relation and id, and under a clock by time too."""
    found = np.full(given.store.count("hyperedge"), -1)
    if not given.keys:
        return found
    rows, keys = [], []
    for relations in (known, given):
        rows.append(np.flatnonzero(~relations.is_main("hyperedge")))
        times = [clock.times(relations.store)] if clock else []
        keys.append([part[rows[-1]] for part in (relations.types.texts(), relations.names.texts(), *times)])
    found[rows[1]] = np.append(rows[0], -1)[pair_off(*keys)]
    return found


def check_none_is_forgotten(
    history: IncidenceStore, new: IncidenceStore, joined: IncidenceStore, ignored: Collection[str]
) -> None:
    """Refuse new nodes that come without a relation that all known ones are in."""
    known, given, now = Relations(history), Relations(new), Relations(joined)
    if not known.keys:
        return
    is_new = now.is_main("node") & ~np.pad(known.is_main("node"), (0, joined.count("node") - history.count("node")))
    for key in (key for key in known.keys if not is_among(key, ignored)):
        lacking = np.count_nonzero(is_new & ~now.holds(key, "node"))
        share = known.holds(key, "node")[known.is_main("node")].mean()
        if lacking and share == 1 and (key not in given.keys or lacking == np.count_nonzero(is_new)):
            raise HedgerowError(
                f"The run uses the relation {key!r}, which the data lacks for its {lacking:,} new nodes. "
                f"Pass a table that lists them with --relation {key}=TABLE, or do without it with --ignore {key!r}."
            )
        if lacking and (share == 1 or (share > 0.5 and key not in given.keys)):
            unlike = "all" if share == 1 else "most"
            log.warning("%s new nodes are not in the relation %r, unlike %s known ones.", f"{lacking:,}", key, unlike)
