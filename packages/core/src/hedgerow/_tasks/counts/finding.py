"""Finding the rules that fully labelled hyperedges keep."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..._data.table import Indices, Mask
from .rules import Counts, Rule

_MOST_BROKEN = 0.02
_FEWEST_AT_THE_BOUND = 20
# The tail of any distribution is rare too. A rule is a cliff: far more hyperedges stand at its bound than beyond.
_CLIFF = 20
# Labels drawn at random must break a rule this many times as often, counting one more breach than was seen.
_AGAINST_CHANCE = 5


def found_rules(counts: Counts, classes: Sequence[str]) -> list[Rule]:
    """From the `[hyperedges, classes]` counts of fully labelled hyperedges.

    Each rule takes its class's members out of the draw, so that what merely follows from it is left to chance.
    Exact rules explain the most, so they go first. Then come those that hold from the smallest size, and rare classes.
    """
    sizes = counts.sum(1)
    undecided = sizes.copy()
    candidates = np.flatnonzero(np.count_nonzero(counts, axis=0) >= _FEWEST_AT_THE_BOUND).tolist()
    candidates.sort(key=lambda column: (_floor(counts[:, column], sizes, sizes)[1], counts[:, column].sum()))
    rules: dict[int, Rule] = {}
    for only_exact in (True, False):
        for column in [column for column in candidates if column not in rules]:
            own = counts[:, column]
            least, from_size = _floor(own, undecided, sizes)
            rule = Rule(classes[column], least, _cap(own, undecided), from_size)
            if rule.least == rule.most or (rule.is_binding and not only_exact):
                rules[column] = rule
                if rule.most is not None:
                    undecided -= own
    return [rules[column] for column in sorted(rules)]


def _cap(own: Indices, undecided: Indices) -> int | None:
    for most in np.flatnonzero(np.bincount(own) >= _FEWEST_AT_THE_BOUND).tolist():
        is_broken, at_the_bound = own > most, own == most
        if (
            most
            and _is_sharp(is_broken, at_the_bound)
            and _beats(1 - _chance_of_up_to(most, own, undecided), is_broken)
        ):
            return int(most)
    return None


def _floor(own: Indices, undecided: Indices, sizes: Indices) -> tuple[int, int]:
    """The least count, and the size that it holds from: the first at which most hyperedges reach it."""
    commonest = int(np.bincount(own[own > 0]).argmax())
    for least in np.unique(own[(own > 0) & (own <= commonest)])[::-1].tolist():
        is_reached = np.bincount(sizes, own >= least) > np.bincount(sizes) / 2
        from_size = int(is_reached.argmax())
        is_large = sizes >= from_size
        counted = own[is_large]
        is_broken = counted < least
        if _is_sharp(is_broken, counted == least) and _beats(
            _chance_of_up_to(least - 1, counted, undecided[is_large]), is_broken
        ):
            return least, 0 if is_large.all() else from_size
    return 0, 0


def _is_sharp(is_broken: Mask, at_the_bound: Mask) -> bool:
    broken = int(is_broken.sum())
    is_a_cliff = int(at_the_bound.sum()) >= max(_FEWEST_AT_THE_BOUND, _CLIFF * broken)
    return is_a_cliff and broken <= _MOST_BROKEN * len(is_broken)


def _beats(chance_of_breaking: NDArray[np.float64], is_broken: Mask) -> bool:
    return bool(chance_of_breaking.sum() >= _AGAINST_CHANCE * (is_broken.sum() + 1))


def _chance_of_up_to(count: int, own: Indices, undecided: Indices) -> NDArray[np.float64]:
    """For each hyperedge, if every undecided member drew the class by itself."""
    from scipy.special import bdtr

    draws, place = np.unique(undecided, return_inverse=True)
    return np.asarray(bdtr(np.minimum(count, draws), draws, own.sum() / undecided.sum()))[place]
