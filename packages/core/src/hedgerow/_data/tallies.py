"""What the rows in each row's past add up to, by key."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .later_part import Earlier, Noted
from .past import Moments, Timeline
from .table import Indices


class Tally(NamedTuple):
    """For some rows, of the rows with their key that they may look at.

    Attributes:
        counts: How many there are.
        ages: The logarithm of the time since the last, or 0 if either has no time.
        means: For each half-life, the mean of their values. It shrinks to zero where rows are few.
    """

    counts: NDArray[np.float32]
    ages: NDArray[np.float64]
    means: NDArray[np.float32]


def tally(
    keys: NDArray[Any],
    timeline: Timeline,
    unit: float,
    earlier: Earlier | None,
    name: Hashable,
    values: Callable[[Indices], NDArray[np.float32]] = lambda rows: np.zeros((len(rows), 0), np.float32),
    half_lives: Sequence[float] = (),
) -> Tally:
    """A row's weight halves with every `half_life` rows after it. Ages are in `unit`s.

    In a later part, each key goes on from what is stored under the `name`.
    """
    from .fading import fade

    stored = earlier.stored.moments.get(name) if earlier else None
    moments, places = Moments.after(stored, keys, timeline, 1, earlier.before if earlier else 0)
    own = len(moments.rows) - len(places)
    x = values(moments.rows[:own])
    totals = np.zeros((len(moments.times), 1 + len(half_lives) * x.shape[1]), np.float32)
    if stored:
        totals[moments.of_rows[own:]] = stored.values[places]
    if own:
        is_first = np.zeros(len(totals), bool)
        is_first[moments.first[moments.rows[:own]]] = True
        fade(moments.of_rows[:own], x, is_first, 0.5 ** (1 / np.array(half_lives, np.float64)), totals)
    if earlier and earlier.notes is not None:
        made, rows = moments.made_by(own)
        earlier.notes[name].append(Noted(keys[rows], moments.times[made], totals[made]))
    latest = moments.latest(totals)
    with np.errstate(invalid="ignore"):
        ages = (timeline.times - moments.latest(moments.times, np.nan)) / unit
    return Tally(latest[:, 0], np.log1p(np.where(np.isfinite(ages), ages, 0)) / 4, latest[:, 1:])
