"""The probability of a hyperedge's whole labelling, given that it keeps the rules."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..._data.chunks import chunks
from ..._data.store import Grouping
from ..._data.table import Indices
from .assigning import Floats
from .rules import Bounds, Rule, hyperedge_of

_MOST_STATES, _VALUES_AT_ONCE = 1024, 2**18
_TINY = 1e-300


def confidences(
    members: Grouping, shares: Floats, chosen: Indices, rules: Sequence[Rule], classes: Sequence[str]
) -> Floats:
    """For each hyperedge, the chance of drawing `chosen` from its members' `shares`, over that of keeping the rules.

    Rules that would take too many states are left out of the divisor, which can only lower the result.
    """
    own = np.log(shares[np.arange(len(chosen)), chosen].clip(min=_TINY))
    drawn = np.bincount(hyperedge_of(members), own, len(members.sizes))
    followed, states = dict[int, Rule](), 1
    for rule in sorted(rules, key=_states):
        if states * _states(rule) <= _MOST_STATES:
            followed[classes.index(rule.label)] = rule
            states *= _states(rule)
    kept, bounds = np.zeros(len(drawn)), Bounds.of(rules, classes, members.sizes)
    by_size = np.argsort(-members.sizes, kind="stable")
    for some in chunks(len(by_size), _VALUES_AT_ONCE // states):
        kept[by_size[some]] = _log_chance_of_keeping(members, by_size[some], shares, bounds, followed)
    return np.asarray(np.exp(np.minimum(drawn - kept, 0)))


def _states(rule: Rule) -> int:
    """How many counts it tells apart. Without a cap, the last stands for all that are enough."""
    return 1 + (rule.least if rule.most is None else rule.most)


def _log_chance_of_keeping(
    members: Grouping, hyperedges: Indices, shares: Floats, bounds: Bounds, rules: Mapping[int, Rule]
) -> Floats:
    """It follows the joint distribution of the counts, a member at a time. The hyperedges come largest first."""
    sizes, starts = members.sizes_of(hyperedges), members.offsets[hyperedges]
    axes = tuple(range(1, len(rules) + 1))
    is_other = ~np.isin(np.arange(shares.shape[1]), list(rules))
    chances = np.zeros((len(sizes), *map(_states, rules.values())))
    chances.reshape(len(sizes), math.prod(chances.shape[1:]))[:, 0] = 1  # every count starts at zero
    log_scale = np.zeros(len(sizes))
    for step, active in enumerate(np.searchsorted(-sizes, -np.arange(sizes.max(initial=0)))):
        before, drawn = chances[:active], shares[starts[:active] + step]
        after = before * np.expand_dims(drawn[:, is_other].sum(1), axes)
        for axis, (column, rule) in enumerate(rules.items(), 1):
            moved = (before * np.expand_dims(drawn[:, column], axes)).swapaxes(0, axis)
            after.swapaxes(0, axis)[1:] += moved[:-1]
            if rule.most is None:
                after.swapaxes(0, axis)[-1] += moved[-1]
        total = after.sum(axes).clip(min=_TINY)  # a large hyperedge would underflow
        chances[:active] = after / np.expand_dims(total, axes)
        log_scale[:active] += np.log(total)
    for axis, (column, rule) in enumerate(rules.items(), 1):
        is_enough = np.arange(_states(rule)) >= bounds.least[hyperedges, column, None]
        chances *= np.expand_dims(is_enough, tuple(other for other in axes if other != axis))
    return np.asarray(log_scale + np.log(chances.sum(axes).clip(min=_TINY)))
