"""What the structure says of each incidence at its own time."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._base.scratch import scratch_array
from .hashing import member_set_keys
from .past import Moments, Timeline, combined, in_whole_groups
from .relations import Relations
from .store import IncidenceStore
from .table import Indices, Level, Matrix
from .transform import FitContext, Lookup, Transform, required_clock

_PER_COUNT, _RANKED = 3, 2


class PastSizes(Transform):
    """For each incidence, its hyperedge's size, and how often and how lately its node has been seen before.

    It has been seen in any hyperedge, and among the same members. The first two are also ranked within the hyperedge.
    Each other relation is counted apart.
    """

    past_only = True

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        self.state = {"unit": required_clock(self).usual_gap(store), "relations": Relations(store).keys}

    def lookups(self, store: IncidenceStore) -> Mapping[Level, Lookup]:
        timeline, hyperedge = Timeline.of(store, required_clock(self)), store.index("hyperedge")
        member_sets = member_set_keys(hyperedge, store.index("node"), store.count("hyperedge"))
        relations = Relations(store)
        timeline = timeline._replace(is_visible=relations.is_main("incidence"))
        others = [relations.holds(key, "incidence") for key in self.state.get("relations", ())]
        own = _PER_COUNT * (2 + len(others))
        table = scratch_array((len(hyperedge), own + _RANKED), np.float32, "Counting earlier hyperedges")
        for rows, node in in_whole_groups(store.grouping("node")):
            times, columns = timeline.take(rows), []
            counted = [Moments.of(keys, times) for keys in (node, combined(node, member_sets[hyperedge[rows]]))]
            counted += [Moments.of(node, times._replace(is_visible=is_held[rows])) for is_held in others]
            for moments in counted:
                counts = moments.counts()
                columns += [np.log1p(counts) / 3, moments.ages(times, self.state["unit"]), 1 / (1 + counts)]
            table[rows, :own] = np.column_stack(columns)
        for rows, group in in_whole_groups(store.grouping("hyperedge")):
            ranks = pd.DataFrame(table[rows, :_RANKED]).groupby(group).rank().to_numpy()
            table[rows, own:] = (2 * ranks - 1) / np.bincount(group)[group, None] - 1

        def look_up(rows: Indices) -> Matrix:
            sizes = store.grouping("hyperedge").sizes_of(hyperedge[rows])[:, None]
            return np.hstack([np.log(sizes) / 2, 1 / sizes, table[rows]], dtype=np.float32)

        return {"incidence": look_up}
