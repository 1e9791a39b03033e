"""The time of each hyperedge, and the periods in which labels arrive."""

from __future__ import annotations

import re

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._base.errors import HedgerowError, suggest
from .later_part import LaterPart
from .relations import Relations
from .store import IncidenceStore
from .table import TEST, TRAIN, VALID, Categorical, Column, Level, as_numbers, is_blank, kind_of, read_only

Times = NDArray[np.float64]
PERIODS = 20
_MOST_BLANK = 0.1
_WHOLE = re.compile(r"-?[0-9]{1,15}")
_SECONDS_IN = {"sec": 1, "min": 60, "h": 3600, "hour": 3600, "d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_CLOCK_LEVELS: tuple[Level, ...] = ("hyperedge", "incidence")


def time_column(store: IncidenceStore, name: str) -> tuple[Level, Column] | None:
    """A column of the hyperedges, or else of the incidences, whether or not it is a feature."""
    for level in _CLOCK_LEVELS:
        columns = store.table(level).all_columns
        if name in columns:
            return level, columns[name]
    return None


def as_times(column: Column, name: str) -> Times:
    """Numbers, or dates in seconds. Whole numbers that were read as codes, as under `week_id`, will do too."""
    if not isinstance(column, Categorical) and column.ndim == 1:
        return as_numbers(column)
    if isinstance(column, Categorical) and all(_WHOLE.fullmatch(text) for text in column.categories):
        return np.append(column.categories.astype(np.float64), np.nan)[column.codes]
    held = "text" if isinstance(column, Categorical) else "vectors"
    raise HedgerowError(f"A time must be a date or a number, but column {name!r} holds {held}.")


def times_of(store: IncidenceStore, name: str) -> Times:
    """Each hyperedge's time, in seconds if it is a date. Of several the latest counts. A blank is last of all.

    A relation whose table lacks the column is first of all.
    """
    level, column = time_column(store, name) or ("hyperedge", np.full(store.count("hyperedge"), np.nan))
    times = as_times(column, name)
    if level == "incidence":
        times, of_members = np.full(store.count("hyperedge"), np.nan), times
        np.fmax.at(times, store.index("hyperedge"), of_members)
    if (relations := Relations(store)).keys:
        rows = np.flatnonzero(~relations.is_main("incidence"))
        times = np.where(relations.is_main("hyperedge"), times, -np.inf)
        with np.errstate(invalid="ignore"):
            np.maximum.at(times, store.index("hyperedge")[rows], relations.times(name)[rows])
    return np.where(np.isnan(times), np.inf, times)


def _main_times(store: IncidenceStore, name: str) -> Times:
    """Those of the main table's hyperedges that have members."""
    return times_of(store, name)[Relations(store).is_main("hyperedge") & (store.grouping("hyperedge").sizes > 0)]


def find_clock(store: IncidenceStore) -> str | None:
    """The first column of dates that has one value for nearly every hyperedge, and not the same for all."""
    for level in _CLOCK_LEVELS:
        for name, column in store.table(level).columns.items():
            if kind_of(column) != "dates" or isinstance(column, Categorical):
                continue
            times, is_filled = times_of(store, name), ~is_blank(column)
            if level == "incidence" and (times[store.index("hyperedge")] != as_numbers(column))[is_filled].any():
                continue
            times = _main_times(store, name)
            known = times[np.isfinite(times)]
            if len(known) >= (1 - _MOST_BLANK) * len(times) and known.min(initial=np.inf) < known.max(initial=-np.inf):
                return name
    return None


@attrs.frozen(eq=False)
class Clock:
    """A run's time column and its periods. They are fixed in training, and go on at the same pace after it.

    Attributes:
        column: The name of the column.
        is_dated: Whether it holds dates, and not numbers.
        starts: When each period of the training data starts, if they go by their number of hyperedges.
        last: The time at which one period ends, and from which later ones are counted.
        length: How long a period lasts, or 0 if periods go by their number of hyperedges.
        size: Otherwise, that number.
    """

    column: str
    is_dated: bool
    starts: Times
    last: float
    length: float
    size: float

    @classmethod
    def fit(cls, store: IncidenceStore, column: str, refresh: str, parts: NDArray[np.int8]) -> Clock:
        """`parts` has each hyperedge's part of the split. A period starts where the test part does."""
        times, found = times_of(store, column), time_column(store, column)
        assert found is not None
        is_dated = kind_of(found[1]) == "dates"
        if refresh:
            last_learned = times[(parts == TRAIN) | (parts == VALID)].max()
            return cls(column, is_dated, np.zeros(0), float(last_learned), _length(refresh, is_dated), 0)
        order = np.sort(_main_times(store, column))
        order = order[np.isfinite(order)]
        first_test = times[parts == TEST].min(initial=np.inf)
        # The periods before the test part do not depend on it, so neither does training.
        before = np.count_nonzero(parts == VALID) or 0.15 * len(order)
        after = np.count_nonzero(parts == TEST) or before
        place = np.searchsorted(order, order) - np.searchsorted(order, first_test)
        period = place * PERIODS // np.where(place < 0, before, after)
        starts = order[np.unique(period, return_index=True)[1]]
        return cls(column, is_dated, starts, float(order[-1]), 0, float(after / PERIODS))

    def times(self, store: IncidenceStore) -> Times:
        """Each hyperedge's time: seconds since 1970 for dates, and infinite where it is blank."""
        return store.cached(("times", self.column), lambda: read_only(times_of(store, self.column)))

    def latest(self, store: IncidenceStore) -> float:
        """The last time that a main hyperedge has."""
        times, is_main = self.times(store), Relations(store).is_main("hyperedge")
        return store.cached(("latest", self.column), lambda: float(times[is_main & np.isfinite(times)].max()))

    def periods(self, store: IncidenceStore) -> Times:
        """When the period of each main hyperedge starts. A relation's hyperedges have no labels, and so no period."""
        if isinstance(store, LaterPart):
            return store.periods
        return self.period_starts(np.where(Relations(store).is_main("hyperedge"), self.times(store), -np.inf))

    def period_starts(self, times: Times) -> Times:
        """For the times of all hyperedges of a store, when their periods start. It depends on no later time."""
        if self.length:
            periods = np.ceil((times - self.last) / self.length - 1e-9)
            return np.asarray(pd.Series(times).groupby(periods).transform("min"))
        later = np.sort(times[times > self.last])
        period = np.searchsorted(later, later) // self.size
        starts = np.concatenate([[-np.inf], self.starts, later[np.unique(period, return_index=True)[1]]])
        return np.asarray(starts[np.searchsorted(starts, times, "right") - 1])

    def period_starts_among(self, some: Times, times: Times) -> Times:
        """Likewise for only `some` of them."""
        deciding = np.sort(times[times >= some.min() - self.length] if self.length else times[times > self.last])
        if not self.length:
            deciding = np.append(np.unique(some[some <= self.last]), deciding)
        return self.period_starts(deciding)[deciding.searchsorted(some)]

    def usual_gap(self, store: IncidenceStore) -> float:
        """The mean time from one of a store's distinct times to the next, as a unit for ages."""
        times = np.unique(self.times(store)[Relations(store).is_main("hyperedge")])
        times = times[np.isfinite(times)]
        return float(np.diff(times).mean()) if len(times) > 1 else 1.0

    def in_words(self, time: float) -> str:
        """A time as a date or as a number."""
        if not self.is_dated or not np.isfinite(time):
            return f"{time:.15g}"
        return str(np.datetime_as_string(np.datetime64(round(time), "s"), unit="auto"))

    def pace(self) -> str:
        """How often labels arrive, in words."""
        if not self.length:
            return "every hyperedge" if self.size <= 1 else f"every {self.size:,.0f} hyperedges"
        if not self.is_dated:
            return f"every {self.length:g} of {self.column!r}"
        return f"every {pd.Timedelta(seconds=self.length)}".removesuffix(" 00:00:00").replace(" 0 days", "")


def check_clock(store: IncidenceStore, name: str) -> None:
    if time_column(store, name) is None:
        tables = (store.table(level) for level in _CLOCK_LEVELS)
        known = [
            other for table in tables for other in (*table.columns, *table.attributes) if not other.startswith(" ")
        ]
        raise HedgerowError(f"There is no column {name!r} to take the time from. {suggest(name, known)}".strip())
    if not np.isfinite(times_of(store, name)[Relations(store).is_main("hyperedge")]).any():
        raise HedgerowError(f"The clock {name!r} is blank for every hyperedge. Name another, or pass --time none.")


def _length(refresh: str, is_dated: bool) -> float:
    found = re.fullmatch(r"\s*(\d*\.?\d+)\s*([a-z]*?)s?\s*", refresh.lower())
    unit = (_SECONDS_IN if is_dated else {"": 1}).get(found[2], 0) if found else 0
    length = float(found[1]) * unit if found else 0
    if not 0 < length < np.inf:
        example = (
            "a length of time such as 2w, 7d, 12h, 30min or 10sec"
            if is_dated
            else "a number above 0, in the clock's own unit"
        )
        raise HedgerowError(f"The setting refresh must be {example}, not {refresh!r}.")
    return length
