"""The hyperedges of a history from some time on, with what is stored of those before."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from .store import Hypergraph, IncidenceStore
from .table import Indices

if TYPE_CHECKING:
    from .stored_moments import StoredMoments


class Stored:
    """Moments by the name of what made them.

    Attributes:
        last: For some names, how many of a key's latest moments a row looks at.
    """

    def __init__(self) -> None:
        self.moments: dict[Hashable, StoredMoments] = {}
        self.last: dict[Hashable, int] = {}

    def drop_from(self, time: float) -> None:
        for moments in self.moments.values():
            moments.drop_from(time)


@attrs.frozen(eq=False)
class Earlier:
    """What a later part may read: the `stored` moments from `before` its start.

    With `notes`, it also writes down its own moments, for `keep` to store once the whole part is done.
    """

    stored: Stored
    before: float
    notes: defaultdict[Hashable, list[Noted]] | None = None

    def keep(self, parts: int) -> None:
        """So many `parts` like this one are expected."""
        from .stored_moments import StoredMoments

        for name, pieces in (self.notes or {}).items():
            keys, times, values = map(np.concatenate, zip(*pieces, strict=True))
            if name not in self.stored.moments:
                self.stored.moments[name] = StoredMoments(values.shape[1], 2 * parts * len(keys))
            self.stored.moments[name].add(keys, times, values)


class Noted(NamedTuple):
    keys: NDArray[Any]
    times: NDArray[np.float64]
    values: NDArray[np.float32]


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class LaterPart(Hypergraph):
    """It has every hyperedge of the whole from its first time to before its last, and some of the last time.

    Attributes:
        node_rows: Each node's row in the whole.
        periods: When each hyperedge's period starts in the whole. It matters only for those with labels.
    """

    earlier: Earlier
    node_rows: Indices
    periods: NDArray[np.float64]

    @classmethod
    def of(cls, part: Hypergraph, **fields: Any) -> LaterPart:
        later = cls(**attrs.asdict(part, recurse=False), **fields)
        later.derived.update(part.derived)
        return later


def earlier_than(store: IncidenceStore) -> Earlier | None:
    return store.earlier if isinstance(store, LaterPart) else None


def whole_nodes(store: IncidenceStore) -> Indices:
    """Each incidence's node, as a row of the whole that the store may be a later part of."""
    return store.node_rows[store.index("node")] if isinstance(store, LaterPart) else store.index("node")
