"""Going through the members of every hyperedge, a stretch of whole hyperedges at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow import IncidenceStore, Indices


class Members(NamedTuple):
    """Some hyperedges, end to end. None is empty."""

    incidences: Indices
    nodes: Indices
    sizes: Indices

    @property
    def starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    def sort_keys(self, values: Indices, limit: int) -> NDArray[np.int64]:
        """Keys that sort the members by hyperedge, and then by their values, which are below `limit`."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int64) * limit, self.sizes) + values


def members_by_stretch(store: IncidenceStore) -> Iterator[Members]:
    grouping, node_of = store.grouping("hyperedge"), store.index("node")
    for hyperedges in grouping.stretches():
        stretch = grouping.within(hyperedges)
        if len(stretch.order):
            sizes = stretch.sizes
            yield Members(stretch.order, node_of[stretch.order], sizes[sizes > 0])
