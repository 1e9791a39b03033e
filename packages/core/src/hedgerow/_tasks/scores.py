"""A task's scores, with what it takes to judge them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .._base.text import in_digits
from .._data.clock import Clock
from .._data.store import Grouping
from .._data.table import TRAIN
from .query import Answers, RunData
from .task import PROPORTION, Task, target_lookup

Interval = tuple[float, float] | None
DETAILS = "items", "intervals", "constant", "pace", "periods", "wholly_right"
_RESAMPLES = 300
_NORMAL_QUANTILE = 1.96
# A larger test set is resampled in part, and its spread is scaled down to the whole.
_VALUES_TO_RESAMPLE, _FEWEST_GROUPS = 2**16, 200
_MOST_FOR_THE_CONSTANT = 2**16


class Scores(dict[str, float]):
    """Each metric's score by name.

    Attributes:
        count: How many items were scored.
        intervals: Each metric's 95% interval, or None where the items are too few to tell.
        constant: The scores of giving every item the answer that suits the training labels best.
        pace: Under a clock, how often labels were taken to arrive.
        periods: Under a clock, each period's `start`, its number of `items` and its scores.
        wholly_right: For incidence classes, a number of `hyperedges` and the share of them without a mistake:
            `plain`, and `consistent` where there are rules.
    """

    def __init__(
        self,
        scores: Mapping[str, float],
        count: int,
        intervals: Mapping[str, Any],
        constant: Mapping[str, float],
        pace: str = "",
        periods: Sequence[Mapping[str, Any]] = (),
        wholly_right: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(scores)
        self.wholly_right = dict(wholly_right or {})
        self.count, self.constant, self.pace, self.periods = count, dict(constant), pace, list(periods)
        self.intervals: dict[str, Interval] = {name: ends and tuple(ends) for name, ends in intervals.items()}

    @classmethod
    def of(cls, task: Task, answers: Answers, data: RunData) -> Scores:
        """Score some answers, beside the constant guess for a run's training labels."""
        outputs, targets, training = answers.outputs, answers.query.targets, np.flatnonzero(data.split == TRAIN)
        guess = task.constant(target_lookup(task, data.store)(training[:: len(training) // _MOST_FOR_THE_CONSTANT + 1]))
        guesses = task.decisions(guess[None]).expand(len(targets), -1)
        scores, constant = task.metrics(outputs, targets), task.metrics(guesses, targets)
        pace, periods = (data.clock.pace(), list(_by_period(task, answers, data.clock))) if data.clock else ("", [])
        intervals = _intervals(task, answers, scores)
        return cls(scores, len(targets), intervals, constant, pace, periods, task.whole_scores(answers, data))

    @classmethod
    def restore(cls, scores: Mapping[str, float], details: Mapping[str, Any]) -> Scores:
        """From the scores and their `details`."""
        return cls(scores, details["items"], **{key: value for key, value in details.items() if key != "items"})

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        """Every score in words."""
        lines, shares = list(map(self.in_words, self)), dict(self.wholly_right)
        if count := shares.pop("hyperedges", 0):
            each = ", ".join(f"{in_digits(share)} {name}" for name, share in shares.items())
            lines.append(f"wholly right hyperedges {each} (of {count:,})")
        return lines

    def details(self) -> dict[str, Any]:
        """The attributes as JSON data, under their names, but `items` for `count`. Empty ones are left out."""
        intervals = {name: ends and list(ends) for name, ends in self.intervals.items()}
        timing = {"pace": self.pace, "periods": self.periods} if self.pace else {}
        whole = {"wholly_right": self.wholly_right} if self.wholly_right else {}
        return {"items": self.count, "intervals": intervals, "constant": self.constant, **timing, **whole}

    def in_words(self, metric: str) -> str:
        """One score, with its interval, the constant guess and the number of items."""
        ends = self.intervals[metric]
        interval = (
            f"95% interval {in_digits(ends[0])} to {in_digits(ends[1])}" if ends else "too few for a 95% interval"
        )
        items = "1 item" if self.count == 1 else f"{self.count:,} items"
        guess = f"constant guess {in_digits(self.constant[metric])}"
        pace = f"; labels arrive {self.pace}" if self.pace else ""
        return f"{metric} {in_digits(self[metric])} ({items}; {interval}; {guess}{pace})"


def _by_period(task: Task, answers: Answers, clock: Clock) -> Iterator[dict[str, Any]]:
    query, outputs = answers
    starts, period = np.unique([] if query.periods is None else query.periods, return_inverse=True)
    order, offsets = Grouping.of(period, len(starts))
    for start, rows in zip(starts, np.split(order, offsets[1:-1]), strict=False):
        yield {"start": clock.in_words(start), "items": len(rows), **task.metrics(outputs[rows], query.targets[rows])}


def _intervals(task: Task, answers: Answers, scores: Mapping[str, float]) -> dict[str, Interval]:
    """The bootstrap's, and for a share at least Wilson's, which is of use where all answers are right."""
    keys, group = np.unique(
        answers.query.items if answers.query.groups is None else answers.query.groups, return_inverse=True
    )
    errors = _resampled_errors(task, answers, Grouping.of(group, len(keys))) if len(keys) > 1 else {}
    intervals: dict[str, Interval] = {}
    for name, score in scores.items():
        limits = task.ranges.get(name, (-math.inf, math.inf))
        ends = [score + error for error in errors.get(name, ())]
        if limits == PROPORTION:
            has_spread = len(set(ends)) > 1
            ends += _wilson(score, len(group) if has_spread else len(keys))
        low, high = np.clip([min([score, *ends]), max([score, *ends])], *limits).tolist()
        intervals[name] = (low, high) if ends and np.isfinite(ends).all() else None
    return intervals


def _resampled_errors(task: Task, answers: Answers, groups: Grouping) -> dict[str, list[float]]:
    """How far each score falls and rises when whole groups are drawn again, widened for few as Student's t is."""
    from scipy.special import stdtrit

    random, count = np.random.default_rng(0), len(groups.sizes)
    most_rows = _VALUES_TO_RESAMPLE // max(answers.outputs[0].numel(), 4)
    kept = min(count, max(_FEWEST_GROUPS, count * most_rows // len(groups.order)))
    sample = groups.take(random.permutation(count)[:kept])
    stride = max(1, len(sample.order) // max(4 * most_rows, 8 * _FEWEST_GROUPS))

    def metrics(part: Grouping) -> dict[str, float]:
        rows = torch.from_numpy(part.order[::stride])
        return task.metrics(answers.outputs.index_select(0, rows), answers.query.targets.index_select(0, rows))

    draws = [metrics(sample.take(random.integers(kept, size=kept))) for _ in range(_RESAMPLES)]
    scale = math.sqrt(kept / (count - 1)) * stdtrit(count - 1, 0.975) / _NORMAL_QUANTILE
    return {
        name: (scale * (np.quantile([draw[name] for draw in draws], [0.025, 0.975]) - centre)).tolist()
        for name, centre in metrics(sample).items()
    }


def _wilson(share: float, count: int) -> list[float]:
    weight = _NORMAL_QUANTILE**2 / count
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return [(share + weight / 2 + sign * reach) / (1 + weight) for sign in (-1, 1)]
