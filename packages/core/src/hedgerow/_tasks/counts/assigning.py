"""The likeliest labelling of hyperedges within bounds on their counts."""

import numpy as np
from numpy.typing import NDArray

from ..._data.hashing import own_id_hashes
from ..._data.store import Grouping, IncidenceStore
from ..._data.table import Indices, Mask
from .rules import Bounds, class_counts, hyperedge_of

Floats = NDArray[np.float64]
_ROUNDING, _NUDGE = 1e-4, 1e-7


def likeliest(
    store: IncidenceStore, members: Grouping, logits: Floats, known: Indices, bounds: Bounds
) -> tuple[Indices, Mask]:
    """A class for each member, and whether each hyperedge is within its bounds. One that cannot be is not forced.

    `known` has the classes to keep, and -1 for the members to decide.
    """
    classes, hyperedge, is_open = logits.shape[1], hyperedge_of(members), known < 0
    chosen = np.where(is_open, logits.argmax(1), known)
    taken = class_counts(members, known, classes)
    need, room = (bounds.least - taken).clip(min=0), bounds.most - taken
    open_members = np.bincount(hyperedge[is_open], minlength=len(taken))
    is_possible = (need <= room).all(1) & (need.sum(1) <= open_members) & (open_members <= room.sum(1))
    is_to_assign = is_possible & ~bounds.hold_for(class_counts(members, chosen, classes)).all(1)

    rows = np.flatnonzero(is_to_assign[hyperedge] & is_open)
    # Members that the model cannot tell apart are told apart by their ids, and never by their rows.
    scores = _without_rounding(logits[rows], hyperedge[rows])
    lots = own_id_hashes(store, "node", store.index("node")[members.order[rows]], 0) / 2.0**64
    scores += _NUDGE * lots[:, None] * np.arange(classes)
    ends = np.cumsum(open_members[is_to_assign])
    for place, end in zip(np.flatnonzero(is_to_assign), ends, strict=True):
        own = slice(end - open_members[place], end)
        chosen[rows[own]] = _assigned(scores[own], need[place], room[place])
    return chosen, is_possible


def _assigned(scores: Floats, need: Indices, room: Indices) -> Indices:
    """Members compete for seats. One without a seat takes its best class among those that have room for all."""
    from scipy.optimize import linear_sum_assignment

    is_unlimited = room >= len(scores)
    unseated = np.where(is_unlimited, scores, scores.min() - 1)
    chosen = unseated.argmax(1)
    seats = np.repeat(np.arange(len(need)), np.where(is_unlimited, need, room))
    is_needed = np.arange(len(seats)) - np.searchsorted(seats, seats) < need[seats]
    gains = scores[:, seats] - unseated.max(1, keepdims=True)
    # A needed seat outbids any other. A spare one that would lose something counts as staying empty.
    gains = np.where(is_needed, gains + 2 * np.abs(gains).max(initial=0) + 1, gains.clip(min=0))
    member, seat = linear_sum_assignment(gains, maximize=True)
    is_seated = gains[member, seat] > 0
    chosen[member[is_seated]] = seats[seat[is_seated]]
    return np.asarray(chosen)


def _without_rounding(logits: Floats, hyperedge: Indices) -> Floats:
    """Within a hyperedge, a class's logits that are equal up to rounding become equal."""
    snapped = np.empty_like(logits)
    for column, values in enumerate(logits.T):
        order = np.lexsort((values, hyperedge))
        is_first = (np.diff(values[order], prepend=-np.inf) > _ROUNDING) | (np.diff(hyperedge[order], prepend=-1) != 0)
        snapped[order, column] = values[order][is_first][np.cumsum(is_first) - 1]
    return snapped
