"""What a row may look at within its segment, where the data has a clock."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.later_part import Earlier, Noted
from .._data.past import Moments, Timeline
from .._data.table import Indices
from .reductions import Groups, gather_sum


@attrs.frozen(eq=False)
class Past:
    """The earlier rows of each row's segment. Rows of one segment and one time are a moment, and have no order.

    Attributes:
        rows: The rows that later ones may look at.
        labels: Their labels, `[len(rows), schema.label_width]`.
        first: For every row, the first moment of its segment. Moments are numbered by segment, and then by time.
        end: For every row, the first moment of its segment that it may not look at.
    """

    rows: Tensor
    labels: Tensor
    first: Tensor
    end: Tensor
    _moments: Groups

    @classmethod
    def of(cls, index: Tensor, timeline: Timeline, labels: Tensor) -> Past:
        """For the rows of the segments in `index`. Those past the end of the timeline are virtual, and have no past."""
        return cls(*_fields(Moments.of(index[: len(labels)].cpu().numpy(), timeline), index, labels))

    def by_moment(self, x: Tensor, last: int | None = None) -> Tensor:
        """From a value for each of `rows`, the mean for each moment. Say if a row reads only its `last` moments."""
        return gather_sum(x, self._moments, None, mean=True)


class AllNoted(Exception):
    """It ends a pass that is made for its moments alone, once it has made the last of them."""


@attrs.frozen(eq=False)
class StoredPast(Past):
    """That of a later part of a history. Each call of `by_moment` in a pass has its own stored moments."""

    _earlier: Earlier
    _calls: Iterator[int]
    _places: Indices
    _own: tuple[Indices, NDArray[Any], NDArray[np.float64]]

    @classmethod
    def after(cls, earlier: Earlier, keys: Indices, index: Tensor, timeline: Timeline, labels: Tensor) -> Past:
        """`keys` stand for the segments of the real rows in the whole history."""
        stored, lasts = earlier.stored.moments, earlier.stored.last
        moments, places = Moments.after(
            stored.get((Past, 0)), keys, timeline, max(lasts.values(), default=0), earlier.before
        )
        made, rows = moments.made_by(len(moments.rows) - len(places))
        calls = itertools.cycle(range(len(lasts))) if (Past, 0) in stored else itertools.count()
        return cls(*_fields(moments, index, labels), earlier, calls, places, (made, keys[rows], moments.times[made]))

    def by_moment(self, x: Tensor, last: int | None = None) -> Tensor:
        earlier, call, (made, keys, times) = self._earlier, next(self._calls), self._own
        earlier.stored.last[Past, call] = last or sys.maxsize
        rows = x.reshape(len(x), math.prod(x.shape[1:]))
        if stored := earlier.stored.moments.get((Past, call)):
            rows = torch.cat([rows, torch.from_numpy(stored.values[self._places]).to(rows)])
        means = super().by_moment(rows)
        if earlier.notes is not None:
            earlier.notes[Past, call].append(Noted(keys, times, means.float().cpu().numpy()[made]))
            if stored and (Past, call + 1) not in earlier.stored.moments:
                raise AllNoted
        return means.view(len(means), *x.shape[1:])


def _fields(moments: Moments, index: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Groups]:
    real = moments.rows[moments.rows < len(labels)]
    bounds = (np.append(x, np.zeros(len(index) - len(labels), x.dtype)) for x in (moments.first, moments.end))
    rows, of_rows, first, end = (torch.from_numpy(x).to(index.device) for x in (real, moments.of_rows, *bounds))
    return rows, labels.to(index.device)[rows], first, end, Groups(of_rows, len(moments.times))
