"""A row of values for each key and time, kept so that later rows need not go through earlier ones again."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.jit import jit
from .table import Indices

Keys = NDArray[np.uint64]
_NONE = -1
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class StoredMoments:
    """Moments in the order of time. Each links to the one before it in its bucket, which its key decides.

    So adding, finding and dropping the latest moments cost the same however many came before.
    """

    def __init__(self, width: int, room: int) -> None:
        self.count = 0
        self.keys, self.times = np.zeros(0, np.uint64), np.zeros(0)
        self.values = np.zeros((0, width), np.float32)
        self._previous = np.zeros(0, np.int32)
        self._make_room(max(room, 1))

    def add(self, keys: Keys, times: NDArray[np.float64], values: NDArray[np.float32]) -> None:
        """Moments that are later than all so far, in any order."""
        order, start, stop = np.argsort(times, kind="stable"), self.count, self.count + len(keys)
        if stop > len(self.keys):
            self._make_room(2 * stop)
        self.keys[start:stop], self.times[start:stop], self.values[start:stop] = (
            keys[order],
            times[order],
            values[order],
        )
        _link(self.keys, start, stop, self._latest, self._previous)
        self.count = stop

    def drop_from(self, time: float) -> None:
        """Forget the moments of that time and later."""
        kept = int(self.times[: self.count].searchsorted(time))
        _unlink(self.keys, kept, self.count, self._latest, self._previous)
        self.count = kept

    def find(self, keys: Keys, horizons: NDArray[np.float64], last: int, before: float) -> tuple[Indices, Indices]:
        """For each of some distinct keys, its `last` moments before its horizon, and those from then until `before`.

        Returns their places among the keys, and their own places.
        """
        found = _find(self.keys, self.times, self._latest, self._previous, keys, horizons, last, before)
        return found[:, 0], found[:, 1]

    def _make_room(self, count: int) -> None:
        def longer(x: Any) -> NDArray[Any]:
            room = np.empty((count, *x.shape[1:]), x.dtype)  # it takes no memory until it is written
            room[: self.count] = x[: self.count]
            return room

        keys, times, values, previous = map(longer, (self.keys, self.times, self.values, self._previous))
        latest = np.full(count, _NONE, np.int32)
        _link(keys, 0, self.count, latest, previous)
        self.keys, self.times, self.values, self._previous, self._latest = keys, times, values, previous, latest


@jit
def _bucket(key: np.uint64, latest: Indices) -> int:
    return int((key * _SPREAD) >> np.uint64(32)) % len(latest)


@jit
def _link(keys: Keys, start: int, stop: int, latest: Indices, previous: Indices) -> None:
    for place in range(start, stop):
        bucket = _bucket(keys[place], latest)
        previous[place], latest[bucket] = latest[bucket], place


@jit
def _unlink(keys: Keys, start: int, stop: int, latest: Indices, previous: Indices) -> None:
    for place in range(stop - 1, start - 1, -1):
        latest[_bucket(keys[place], latest)] = previous[place]


@jit
def _find(
    keys: Keys,
    times: NDArray[np.float64],
    latest: Indices,
    previous: Indices,
    wanted: Keys,
    horizons: NDArray[np.float64],
    last: int,
    before: float,
) -> Indices:
    found = []
    for number, key in enumerate(wanted):
        place, left = int(latest[_bucket(key, latest)]), last
        while place != _NONE and left:
            if keys[place] == key and times[place] < before:
                found.append((number, place))
                left -= times[place] < horizons[number]
            place = int(previous[place])
    pairs = np.empty((len(found), 2), np.int64)
    for row in range(len(found)):
        pairs[row, 0], pairs[row, 1] = found[row]
    return pairs
