"""Which hyperedges of a relation a row's node had joined before that row's time."""

import numpy as np

from .clock import Clock
from .relations import Relations
from .store import IncidenceStore
from .table import Indices


def joined_before(store: IncidenceStore, clock: Clock, key: str, most: int) -> tuple[Indices, Indices]:
    """Pairs of a main incidence and the code of a relation's id, for the node's last `most` rows in that relation.

    Rows of one time have no order, so they count together or not at all.
    """
    relations, hyperedge = Relations(store), store.index("hyperedge")
    ticks, tick = np.unique(clock.times(store), return_inverse=True)
    start = store.index("node").astype(np.int64) * len(ticks)
    moment = start + tick[hyperedge]
    joins = np.flatnonzero(relations.holds(key, "incidence"))
    joins = joins[np.argsort(moment[joins])]
    rows, moments = np.flatnonzero(relations.is_main("incidence")), moment[joins]
    end = np.searchsorted(moments, moment[rows])
    too_early = np.append(-1, moments)[np.maximum(end - most, 0)]
    first = np.searchsorted(moments, np.maximum(start[rows], too_early + 1)).clip(max=end)
    sizes = end - first
    chosen = joins[np.repeat(end - sizes.cumsum(), sizes) + np.arange(sizes.sum())]
    return np.repeat(rows, sizes), relations.names.codes[hyperedge[chosen]]
