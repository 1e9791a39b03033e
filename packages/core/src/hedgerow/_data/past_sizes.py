"""What the structure says of each incidence at its own time."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .._base.scratch import scratch_array
from .hashing import member_set_keys
from .later_part import earlier_than, whole_nodes
from .past import Timeline, combined, in_whole_groups
from .relations import Relations
from .store import IncidenceStore
from .table import Indices, Level, Matrix
from .tallies import tally
from .transform import FitContext, Lookup, Transform, required_clock

_PER_COUNT, _RANKED = 3, 2


class PastSizes(Transform):
    """For each incidence, its hyperedge's size, and how often and how lately its node has been seen before.

    It has been seen in any hyperedge, and among the same members. The first two are also ranked within the hyperedge.
    Each other relation is counted apart.
    """

    past_only = True
    needs_history = False

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        self.state = {"unit": required_clock(self).usual_gap(store), "relations": Relations(store).keys}

    def lookups(self, store: IncidenceStore) -> Mapping[Level, Lookup]:
        timeline, hyperedge = Timeline.of(store, required_clock(self)), store.index("hyperedge")
        node, earlier = whole_nodes(store), earlier_than(store)
        member_sets = member_set_keys(hyperedge, node, store.count("hyperedge"))
        relations = Relations(store)
        timeline = timeline._replace(is_visible=relations.is_main("incidence"))
        others = [relations.holds(key, "incidence") for key in self.state.get("relations", ())]
        own = _PER_COUNT * (2 + len(others))
        table = scratch_array((len(hyperedge), own + _RANKED), np.float32, "Counting earlier hyperedges")
        for rows, _ in in_whole_groups(store.grouping("node")):
            times, columns = timeline.take(rows), []
            counted = [(node[rows], times), (combined(node[rows], member_sets[hyperedge[rows]]), times)]
            counted += [(node[rows], times._replace(is_visible=is_held[rows])) for is_held in others]
            for number, (keys, seen) in enumerate(counted):
                counts, ages, _ = tally(keys, seen, self.state["unit"], earlier, (PastSizes, number))
                columns += [np.log1p(counts) / 3, ages, 1 / (1 + counts)]
            table[rows, :own] = np.column_stack(columns)
        for rows, group in in_whole_groups(store.grouping("hyperedge")):
            table[rows, own:] = np.column_stack([_ranks(values, group) for values in table[rows, :_RANKED].T])

        def look_up(rows: Indices) -> Matrix:
            sizes = store.grouping("hyperedge").sizes_of(hyperedge[rows])[:, None]
            return np.hstack([np.log(sizes) / 2, 1 / sizes, table[rows]], dtype=np.float32)

        return {"incidence": look_up}


def _ranks(values: NDArray[np.float32], group: Indices) -> NDArray[np.float64]:
    """Within each group, the share of smaller values less that of larger ones. The values are not negative."""
    keys, sizes = group.astype(np.int64) << 32 | values.view(np.int32), np.bincount(group)
    ordered, starts = np.sort(keys), sizes.cumsum() - sizes
    below, up_to = (ordered.searchsorted(keys, side) - starts[group] for side in ("left", "right"))
    return np.asarray((below + up_to) / sizes[group] - 1)
