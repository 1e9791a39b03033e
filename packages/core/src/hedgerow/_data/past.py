"""Which rows lie in each row's past, and what they add up to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .chunks import tally
from .clock import Clock
from .relations import Relations
from .store import Grouping, IncidenceStore
from .table import Indices, Level, Mask

_ROWS_AT_ONCE = 2**18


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

    def latest(self, of_moments: NDArray[Any], otherwise: float = 0) -> NDArray[Any]:
        """For every row, the value of the last moment that it may look at."""
        blank = np.full((1, *of_moments.shape[1:]), otherwise, of_moments.dtype)
        return np.concatenate([of_moments, blank])[np.where(self.end > self.first, self.end - 1, -1)]

    def counts(self) -> Indices:
        """For every row, how many rows it may look at."""
        offsets = np.concatenate([[0], np.bincount(self.of_rows, minlength=len(self.times)).cumsum()])
        return np.asarray(offsets[self.end] - offsets[self.first])

    def ages(self, timeline: Timeline, unit: float) -> NDArray[np.float64]:
        """For every row, the logarithm of the time since its last moment, or 0 if either has no time."""
        with np.errstate(invalid="ignore"):
            ages = (timeline.times - self.latest(self.times, np.nan)) / unit
        return np.asarray(np.log1p(np.where(np.isfinite(ages), ages, 0)) / 4)

    def fading_means(self, values: NDArray[np.float32], half_lives: Sequence[float]) -> NDArray[np.float32]:
        """For every row and each half-life, the mean `values` of the rows that it may look at.

        A row's weight halves with every `half_life` rows after it. The means shrink to zero where rows are few.
        """
        from .fading import fade

        is_first = np.zeros(len(self.times), bool)
        is_first[self.first[self.rows]] = True
        means = np.zeros((len(self.times), len(half_lives), values.shape[1]), np.float32)
        fade(self.of_rows, values, is_first, 0.5 ** (1 / np.array(half_lives, np.float64)), means)
        return self.latest(means.reshape(len(means), len(half_lives) * values.shape[1]))


def in_whole_groups(grouping: Grouping, growth: int = 1) -> Iterator[tuple[Indices, Indices]]:
    """Some rows at a time, each with the number of its group among theirs. Fewer, if each will grow to several."""
    for stretch in grouping.stretches(_ROWS_AT_ONCE // growth):
        part = grouping.within(stretch)
        yield part.order, np.repeat(np.arange(len(stretch)), part.sizes)


def combined(first: Indices, second: NDArray[Any]) -> Indices:
    """A key from 0 up for each pair of keys."""
    codes, distinct = pd.factorize(second)
    return np.asarray(pd.factorize(first.astype(np.int64) * len(distinct) + codes)[0])
