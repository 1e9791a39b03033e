"""Which rows lie in each row's past."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .chunks import tally
from .clock import Clock
from .relations import Relations
from .store import Grouping, IncidenceStore
from .table import Indices, Level, Mask

if TYPE_CHECKING:
    from .stored_moments import StoredMoments

_ROWS_AT_ONCE = 2**18
_ODD = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


class Timeline(NamedTuple):
    """For some rows: their `times`, the `horizons` before which each may look, and which ones may be looked at."""

    times: NDArray[Any]
    horizons: NDArray[Any]
    is_visible: Mask

    @classmethod
    def of(cls, store: IncidenceStore, clock: Clock) -> Timeline:
        """Of a store's incidences, each of which looks at all that are strictly earlier."""
        times = clock.times(store)[store.index("hyperedge")]
        return cls(times, times, np.ones(len(times), bool))

    @classmethod
    def of_labels(cls, store: IncidenceStore, clock: Clock, level: Level, shown: Mask) -> Timeline:
        """Likewise, but only those whose labels are `shown` are looked at.

        A hyperedge that has labels itself looks only before its period, as it had to while they were still to come.
        """
        times, hyperedge, labels = clock.times(store), store.index("hyperedge"), store.table(level).labels
        is_labelled = np.zeros(len(shown), bool) if labels is None else labels.codes >= 0
        if level == "incidence":
            is_labelled = tally([hyperedge[is_labelled]], len(times)) > 0
        horizons = np.where(is_labelled, clock.periods(store), times)
        return cls(times[hyperedge], horizons[hyperedge], shown if level == "incidence" else shown[hyperedge])

    def with_relations(self, store: IncidenceStore, clock: Clock) -> Timeline:
        """That of labels, in which the relations' incidences are looked at too, each once its period has ended.

        A row with labels looks no later than that, and must see what it saw while they were still to come.
        """
        relations = Relations(store)
        if not relations.keys:
            return self
        is_context, starts = ~relations.is_main("incidence"), np.unique(clock.periods(store))
        ends = np.append(np.nextafter(starts, -np.inf), np.inf)[np.searchsorted(starts, self.times, "right")]
        times = np.where(is_context & np.isfinite(self.times), ends, self.times)
        return Timeline(times, self.horizons, self.is_visible | is_context)

    def take(self, rows: Indices) -> Timeline:
        """That of some rows."""
        return Timeline(self.times[rows], self.horizons[rows], self.is_visible[rows])


class Moments(NamedTuple):
    """The visible rows by key and time. Those of one key and one time are a moment, and have no order.

    Attributes:
        rows: The visible rows.
        of_rows: The moment of each. Moments are numbered by key, and then by time.
        times: The time of each moment.
        first: For every row, the first moment of its key.
        end: For every row, the first moment of its key that it may not look at.
    """

    rows: Indices
    of_rows: Indices
    times: NDArray[Any]
    first: Indices
    end: Indices

    @classmethod
    def of(cls, keys: Indices, timeline: Timeline) -> Moments:
        """`keys` are whole numbers from 0 up."""
        rows = np.flatnonzero(timeline.is_visible)
        ticks, tick = np.unique(timeline.times[rows], return_inverse=True)
        start = keys.astype(np.int64) * (len(ticks) + 1)
        moments, of_rows = np.unique(start[rows] + tick, return_inverse=True)
        limit = start + np.searchsorted(ticks, timeline.horizons)
        order = np.argsort(limit)  # sorted searches are several times faster
        first, end = np.empty_like(start), np.empty_like(start)
        first[order], end[order] = np.searchsorted(moments, start[order]), np.searchsorted(moments, limit[order])
        return cls(rows, of_rows, ticks[moments % (len(ticks) + 1)], first, end)

    @classmethod
    def after(
        cls, stored: StoredMoments | None, keys: NDArray[Any], timeline: Timeline, last: int, before: float
    ) -> tuple[Moments, Indices]:
        """Of rows with any keys, which also look at their `last` moments among those `stored` from `before` a time.

        Those count as further rows at the end of `rows`. Their places in the store come with them.
        """
        key, distinct = pd.factorize(keys)
        if stored is None:
            return cls.of(key, timeline), np.zeros(0, np.int64)
        horizons = np.full(len(distinct), before)
        np.minimum.at(horizons, key, timeline.horizons)
        of_keys, places = stored.find(distinct.astype(np.uint64), horizons, last, before)
        further = stored.times[places], stored.times[places], np.ones(len(places), bool)
        both = cls.of(np.append(key, of_keys), Timeline(*map(np.concatenate, zip(timeline, further, strict=True))))
        return both._replace(first=both.first[: len(key)], end=both.end[: len(key)]), places

    def latest(self, of_moments: NDArray[Any], otherwise: float = 0) -> NDArray[Any]:
        """For every row, the value of the last moment that it may look at."""
        blank = np.full((1, *of_moments.shape[1:]), otherwise, of_moments.dtype)
        return np.concatenate([of_moments, blank])[np.where(self.end > self.first, self.end - 1, -1)]

    def made_by(self, count: int) -> tuple[Indices, Indices]:
        """The moments of the first so many of `rows`, and a row of each."""
        moments, places = np.unique(self.of_rows[:count], return_index=True)
        return moments, self.rows[places]


def in_whole_groups(grouping: Grouping, growth: int = 1) -> Iterator[tuple[Indices, Indices]]:
    """Some rows at a time, each with the number of its group among theirs. Fewer, if each will grow to several."""
    for stretch in grouping.stretches(_ROWS_AT_ONCE // growth):
        part = grouping.within(stretch)
        yield part.order, np.repeat(np.arange(len(stretch)), part.sizes)


def combined(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.uint64]:
    """A 64-bit key for each pair of whole numbers, which is the same in any store."""
    return np.asarray(first.astype(np.uint64) * _ODD[0] + second.astype(np.uint64) * _ODD[1])
