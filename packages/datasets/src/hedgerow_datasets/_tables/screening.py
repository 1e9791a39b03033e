"""Which columns should not become features: those that say nothing, name rows, or give the label away."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import SIDES, Categorical, Column, IncidenceStore, Indices, Level, kind_of, tally

from .._long_arrays import collect, pieces
from .class_marks import (
    FEWEST_TO_JUDGE,
    LEAK_ERRORS,
    a_threshold_marks_a_class,
    a_value_marks_a_class,
    blanks_follow_labels,
)
from .codes import is_named_as_code
from .distinct import encode
from .spelled_labels import spell_labels

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|idx|row|no|nr|uuid)[\W_]*$|^unnamed: \d|^column \d|^#$)|[a-z]I[dD]$")
_KEY_SHARE = 0.9
_NAME_SHARE, _FEWEST_NAMES = 2 / 3, 20
_ENOUGH_TO_JUDGE = 100_000
_TEXTS_TO_JUDGE = 2000
_LEAK_CORRELATION = 0.99


class _Profile:
    """A column's distinct values. Numbering them takes a hash table, so it waits until a count cannot decide."""

    def __init__(self, column: Column) -> None:
        self.kind = kind_of(column)
        self.texts = column if isinstance(column, Categorical) else None
        self.values: NDArray[Any] = column.codes if isinstance(column, Categorical) else _one_per_row(column)
        self.filled = sum(len(self.present(part)) for part in pieces(self.values))
        if isinstance(column, Categorical):
            self.distinct = len(column.category_source)
        else:
            self.distinct = _count_distinct(map(self._as_keys, map(self.present, pieces(self.values))), self.filled)

    def is_filled(self, part: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(part) if self.texts is None else part >= 0)

    def present(self, part: NDArray[Any]) -> NDArray[Any]:
        return part[self.is_filled(part)]

    @functools.cached_property
    def codes(self) -> Indices:
        if self.texts is not None:
            return self.values
        keys = (pa.array(self._as_keys(part), mask=np.isnan(part)) for part in pieces(self.values))
        return encode(keys, len(self.values), pa.int64())[0]

    def _as_keys(self, part: NDArray[Any]) -> NDArray[np.int64]:
        return (part + 0.0 if self.kind == "numbers" else part).view(np.int64)  # Adding 0 turns -0 into 0.


def _one_per_row(column: NDArray[Any]) -> NDArray[Any]:
    """Vectors become numbers that are equal where they are, and blank where they are."""
    if column.ndim == 1:
        return column
    weights = np.random.default_rng(0).random(column.shape[1])
    return collect(((part * weights).sum(1) for part in pieces(column)), len(column), np.float64)


class Verdict(NamedTuple):
    """What becomes of a column.

    Attributes:
        reason: Why it is left out, if it is.
        is_debatable: Whether the user may well know better, and want to keep it.
        doubt: A note on a column that is used in spite of a doubt.
    """

    reason: str | None = None
    is_debatable: bool = False
    doubt: str | None = None


def screen(graph: IncidenceStore, level: Level, name: str, column: Column) -> Verdict:
    """Whether a column that the user said nothing about should be a feature."""
    profile = _Profile(column)
    if not profile.filled:
        return Verdict("it is empty")
    if profile.distinct == 1 and profile.filled == len(profile.values):
        return Verdict("it is the same in every row")
    checks = [_LabelCheck(graph, level, labelled, profile) for labelled in graph.labelled_levels()]
    for check in checks:
        if check.leaks():
            return check.leak()
        if check.is_spelled_out():
            return Verdict(f"it spells out the label {check.label_name!r}", is_debatable=True)
    if identified := _what_it_identifies(graph, level, name, profile):
        return Verdict(f"it only identifies {identified}", is_debatable=True)
    for check in checks:
        if verdict := check.verdict_by_class(name):
            return verdict
    return Verdict()


def names_items(graph: IncidenceStore, level: Level, name: str, column: Column) -> bool:
    """Whether most rows, nodes or hyperedges have a value of their own, though the column is not called an id."""
    if _is_named_as_key(name):
        return False
    profile = _Profile(column)
    seldom_repeats = profile.distinct >= max(_FEWEST_NAMES, _NAME_SHARE * profile.filled)
    return seldom_repeats or _what_it_identifies(graph, level, name, profile) is not None


def _is_named_as_key(name: str) -> bool:
    return bool(_ID_NAME.search(name)) or is_named_as_code(name)


def _what_it_identifies(graph: IncidenceStore, level: Level, name: str, profile: _Profile) -> str | None:
    fewest = 2 if _ID_NAME.search(name) else FEWEST_TO_JUDGE
    if profile.distinct < fewest or not _could_be_key(name, profile):
        return None
    if profile.distinct >= _KEY_SHARE * profile.filled:
        return "rows"
    if level == "incidence":
        for side in SIDES:
            if _identifies(profile, graph.index(side), graph.count(side)):
                return f"{side}s"
    return None


def _count_distinct(parts: Iterator[NDArray[np.int64]], count: int) -> int:
    keys = collect(parts, count, np.int64)
    keys.sort()
    return 1 + int(np.count_nonzero(keys[1:] != keys[:-1])) if count else 0


def _could_be_key(name: str, profile: _Profile) -> bool:
    """Any categories could. Numbers must be whole, and either called like a key or count up as one does."""
    if profile.kind != "numbers":
        return profile.kind == "categories"
    if any((part != np.floor(part)).any() for part in map(profile.present, pieces(profile.values))):
        return False
    least, most = np.nanmin(profile.values), np.nanmax(profile.values)
    counts_up = most - least < 2 * profile.distinct and (least in (0, 1) or profile.distinct >= 50)
    return bool(counts_up or _is_named_as_key(name))


def _identifies(profile: _Profile, index: Indices, count: int) -> bool:
    """Whether values and the nodes or hyperedges of their rows pair off one to one, or nearly."""
    has_value = np.zeros(count, bool)
    for values, owner in zip(pieces(profile.values), pieces(index), strict=True):
        has_value[owner[profile.is_filled(values)]] = True
    fewer, more = sorted([profile.distinct, int(np.count_nonzero(has_value))])
    if fewer < _KEY_SHARE * more:
        return False
    rows = zip(pieces(profile.codes), pieces(index), strict=True)
    pairs = ((owner.astype(np.int64) * profile.distinct + codes)[codes >= 0] for codes, owner in rows)
    return fewer >= _KEY_SHARE * _count_distinct(pairs, profile.filled)


@attrs.frozen
class _LabelCheck:
    """Compares a column with a level's labels. Where their levels differ, they meet in the incidences."""

    graph: IncidenceStore
    level: Level
    labelled: Level
    profile: _Profile

    @property
    def labels(self) -> Categorical:
        labels = self.graph.table(self.labelled).labels
        assert labels is not None
        return labels

    @property
    def label_name(self) -> str:
        return self.graph.table(self.labelled).label_name

    def leak(self, how: str = "") -> Verdict:
        return Verdict(f"it all but equals the label {self.label_name!r} {how}".rstrip(), is_debatable=True)

    def leaks(self) -> bool:
        if self.profile.kind == "numbers" and self._is_correlated():
            return True
        rows = self.graph.count(self.level if self.level == self.labelled else "incidence")
        classes = len(self.labels.category_source)
        if not classes or self.profile.distinct - 1 > 2 * classes + LEAK_ERRORS * rows:
            return False
        sizes = tally((codes + 1 for codes, _ in self._labelled_rows(self.profile.codes)), self.profile.distinct + 1)
        if not _could_follow_from(sizes, classes) and not _could_follow_from(sizes[1:], classes):
            return False
        value, label, counts = self._joint_counts(classes)
        # A copy may be only partly filled in, or it may spell one class as a blank.
        tables = [(value, label, counts), (value[value > 0], label[value > 0], counts[value > 0])]
        return any(_one_to_one(*table) or _marks_one_class(*table) for table in tables)

    def is_spelled_out(self) -> bool:
        """Whether texts or tags name their rows' labels, to judge by evenly spaced ones."""
        if self.profile.texts is None or self.profile.kind == "categories":
            return False
        step, classes = 1 + self.profile.distinct // _TEXTS_TO_JUDGE, len(self.labels.category_source)
        rows = self._labelled_rows(self.profile.values)
        pairs = [(codes * np.int64(classes) + labels)[(codes >= 0) & (codes % step == 0)] for codes, labels in rows]
        keys, counts = np.unique(np.concatenate(pairs), return_counts=True)
        if not len(keys):
            return False
        cells, labels = self.profile.texts.texts_of(keys // classes), self.labels.texts_of(keys % classes)
        return spell_labels(list(cells), list(labels), counts.tolist(), self.profile.kind == "tags")

    def verdict_by_class(self, name: str) -> Verdict | None:
        """The verdict on a column that gives away some of the classes, if it does."""
        if not (sample := self._sample()):
            return None
        values, labels = sample
        is_filled = self.profile.is_filled(values)
        if blanks_follow_labels(is_filled, labels):
            return self.leak("by where it is blank")
        if a_value_marks_a_class(values, is_filled, labels):
            return self.leak("for some of its classes")
        if self.profile.kind != "numbers" or not a_threshold_marks_a_class(values, is_filled, labels):
            return None
        # A rank or a line number is given out with the label. A measurement may honestly be that good.
        if (values[is_filled] % 1 == 0).all():
            return self.leak("for some of its classes")
        return Verdict(
            doubt=f"A threshold on {name!r} all but gives a class of the label {self.label_name!r}. "
            f"If it is not known before the label is, pass --ignore {name!r}."
        )

    def _sample(self) -> tuple[NDArray[Any], Indices] | None:
        """The values and label codes of some labelled rows, if the column is about the labelled items themselves.

        What a node is, such as a customer, may honestly settle its role in every hyperedge.
        """
        if self.level not in (self.labelled, "incidence"):
            return None
        values, labels = self._sampled(self.profile.values)
        if self.labelled == "incidence":
            is_filled, (nodes, _) = self.profile.is_filled(values), self._sampled(self.graph.index("node"))
            if _is_one_per_node(values[is_filled], nodes[is_filled]):
                return None
        return (values, labels) if len(labels) else None

    def _sampled(self, values: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
        """The same labelled rows on each call: all of them, unless they are very many."""
        random, parts = np.random.default_rng(0), []
        labelled = sum(np.count_nonzero(codes >= 0) for codes in self._per_row(self.labels.codes, self.labelled))
        share = _ENOUGH_TO_JUDGE / max(labelled, _ENOUGH_TO_JUDGE)
        for part, labels in self._labelled_rows(values):
            rows = random.choice(len(part), int(share * len(part)), replace=False, shuffle=False)
            parts.append((part[rows], labels[rows]))
        drawn, labels = map(np.concatenate, zip(*parts, strict=True))
        return drawn, labels

    def _labelled_rows(self, values: NDArray[Any]) -> Iterator[tuple[NDArray[Any], Indices]]:
        """The values and the label codes of the rows that have a label."""
        sides = (self._per_row(values, self.level), self._per_row(self.labels.codes, self.labelled))
        for part, labels in zip(*sides, strict=True):
            yield (part, labels) if (known := labels >= 0).all() else (part[known], labels[known])

    def _per_row(self, values: NDArray[Any], level: Level) -> Iterator[NDArray[Any]]:
        if self.level == self.labelled or level == "incidence":
            return pieces(values)
        return map(values.take, pieces(self.graph.index(level)))

    def _joint_counts(self, classes: int) -> tuple[Indices, Indices, Indices]:
        """Each pair of a value and a class that occurs, and how often. Blanks are the value 0."""
        rows = self._labelled_rows(self.profile.codes)
        parts = [np.unique((codes + np.int64(1)) * classes + labels, return_counts=True) for codes, labels in rows]
        keys, counts = map(np.concatenate, zip(*parts, strict=True))
        return _merged(keys, counts, stride=classes)

    def _is_correlated(self) -> bool:
        numbers = pd.to_numeric(pd.Series(self.labels.categories), errors="coerce").to_numpy(float)
        if not len(numbers) or not np.isfinite(numbers).all():
            return False
        scale = max(-np.nanmin(self.profile.values), np.nanmax(self.profile.values)) or 1
        count, sums, products, origin = 0, np.zeros(2), np.zeros((2, 2)), None
        for values, labels in self._labelled_rows(self.profile.values):
            if (filled := ~np.isnan(values)).any():
                pairs = np.stack([values[filled] / scale, numbers[labels[filled]]])
                origin = pairs[:, :1].copy() if origin is None else origin  # Near the mean, little cancels below.
                pairs -= origin
                count += pairs.shape[1]
                sums += pairs.sum(1)
                products += pairs @ pairs.T
        if count < 2 * FEWEST_TO_JUDGE:
            return False
        (first, joint), (_, second) = products - np.outer(sums, sums) / count
        return bool(min(first, second) > 0 and abs(joint) > _LEAK_CORRELATION * np.sqrt(first) * np.sqrt(second))


def _is_one_per_node(values: NDArray[Any], nodes: Indices) -> bool:
    """Whether nodes repeat, and all but always with the same value."""
    distinct, codes = np.unique(values, return_inverse=True)
    count = len(np.unique(nodes))
    repeats = len(nodes) - count
    changes = len(np.unique(nodes.astype(np.int64) * len(distinct) + codes)) - count
    return repeats >= FEWEST_TO_JUDGE and changes <= (1 - _KEY_SHARE) * min(repeats, count)


def _merged(keys: Indices, counts: Indices, stride: int) -> tuple[Indices, Indices, Indices]:
    """Add up the counts of equal keys, and split each key into its two codes."""
    keys, position = np.unique(keys, return_inverse=True)
    return keys // stride, keys % stride, np.bincount(position, counts, len(keys)).astype(np.int64)


def _could_follow_from(sizes: Indices, classes: int) -> bool:
    """Labels can give no more values than there are classes, so the other values must be rare."""
    return bool(np.sort(sizes)[:-classes].sum() <= LEAK_ERRORS * (sizes.sum() - sizes.max()))


def _one_to_one(first: Indices, second: Indices, counts: Indices) -> bool:
    """Whether each of two columns all but gives the other. Values that never repeat are no evidence."""
    sizes, rows = [np.bincount(codes, counts) for codes in (first, second)], counts.sum()
    distinct = [np.count_nonzero(of_column) for of_column in sizes]
    if min(distinct) < 2 or rows < max(4, 1.5 * max(distinct)):
        return False
    for given, other_sizes in zip((first, second), reversed(sizes), strict=True):
        best = np.zeros(given.max() + 1, np.int64)
        np.maximum.at(best, given, counts)
        if rows - best.sum() > LEAK_ERRORS * (rows - other_sizes.max()):
            return False
    return True


def _marks_one_class(value: Indices, label: Indices, counts: Indices) -> bool:
    """Whether a column of two values says if the label is a certain class, as a one-hot copy does."""
    marks = np.unique(value)
    if len(marks) != 2:
        return False
    for mark in marks:
        commonest = np.where(value == mark, counts, 0).argmax()
        keys = 2 * value + (label == label[commonest])
        if counts[commonest] >= FEWEST_TO_JUDGE and _one_to_one(*_merged(keys, counts, stride=2)):
            return True
    return False
