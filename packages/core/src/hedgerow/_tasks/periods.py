"""What a label task shows and asks where the data has a clock. No label needs hiding: each row sees only the past."""

from collections.abc import Iterator

import numpy as np

from .._data.hashing import id_hashes
from .._data.parts import part_of
from .._data.splits import Split, units_of
from .._data.store import Hypergraph
from .._data.table import NO_SPLIT, TEST, TRAIN, VALID, Level, Mask
from .query import Query, RunData


def until_training_ends(data: RunData, level: Level) -> tuple[Hypergraph, Split]:
    """The hyperedges up to the last training one, and their split. Its order is that of time, and not of the rows."""
    assert data.clock is not None
    store, times = data.store, data.clock.times(data.store)
    last = times[units_of(store, level)[1][data.split == TRAIN]].max()
    hyperedges = np.flatnonzero(times <= last)
    hyperedges = hyperedges[np.lexsort((id_hashes(store, "hyperedge", 0)[hyperedges], times[hyperedges]))]
    nodes = np.flatnonzero(np.bincount(store.index("node"), (times <= last)[store.index("hyperedge")]))
    part, incidences = part_of(store, hyperedges, nodes[np.argsort(id_hashes(store, "node", 0)[nodes])])
    return part, data.split[incidences if level == "incidence" else hyperedges]


def shown_to(part: int, data: RunData, level: Level) -> Mask:
    """The labels that a part's items may see, if they are early enough: those of that part and the parts before."""
    assert data.clock is not None
    if data.settings.split.startswith("group:"):  # a group's labels would give its others away
        return np.asarray(data.split == TRAIN)
    times = data.clock.times(data.store)[units_of(data.store, level)[1]]
    later_parts = times[data.split > part].min(initial=np.inf)
    is_out_of_sight = later_parts >= times[data.split == part].max(initial=-np.inf)
    # Labels that are too late to be seen may as well be shown, so that the parts can share one pass.
    return np.asarray((data.split != NO_SPLIT) & ((data.split <= part) | is_out_of_sight))


def queries_by_part(data: RunData, level: Level, wanted: Mask, known: Mask) -> Iterator[Query]:
    """For the run's own data. Items in no part see every earlier label."""
    views = [(data.split == part, shown_to(part, data, level)) for part in (TRAIN, VALID, TEST)]
    views.append((data.split == NO_SPLIT, known))
    while views:
        shown = views[0][1]
        items = np.logical_or.reduce([items for items, other in views if np.array_equal(other, shown)])
        views = [view for view in views if not np.array_equal(view[1], shown)]
        if (wanted & items).any():
            yield Query(data.store, np.flatnonzero(wanted & items), shown)
