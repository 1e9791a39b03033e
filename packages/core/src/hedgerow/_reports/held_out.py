"""A run's answers on the items that it did not learn from."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any, Literal

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from .._candidates.member_sets import sets_of, sizes_of
from .._candidates.pipeline import CandidatePipeline
from .._data.store import SIDES, IncidenceStore, Side
from .._data.table import SPLITS, Level
from .._errors import HedgerowError
from .._runs.run import Run
from .._tasks.classification import Classification
from .._tasks.multi_label import MultiLabel
from .._tasks.task import Task
from .._training.hardware import explaining_memory_errors

Part = Literal["valid", "test"]
_kept: weakref.WeakKeyDictionary[Run, dict[str, HeldOut]] = weakref.WeakKeyDictionary()


@attrs.frozen(eq=False)
class HeldOut:
    """A row per item of validation or of test.

    Attributes:
        truth: The labels as text. In hyperedge prediction, whether each set is real.
        sizes: By side, the size of the item's hyperedge and the degree of its node, or the mean where it has several.
    """

    part: Part
    task: Task
    outputs: Tensor
    targets: Tensor
    truth: NDArray[Any]
    sizes: Mapping[Side, NDArray[Any]]

    @property
    def has_classes(self) -> bool:
        return isinstance(self.task, Classification | MultiLabel)

    @property
    def has_probabilities(self) -> bool:
        return self.has_classes or not self.task.reads_labels

    def predictions(self) -> Mapping[str, NDArray[Any]]:
        return self.task.predictions(self.outputs)

    def class_table(self) -> pd.DataFrame:
        """Precision, recall, F1 and the number of items for each class that occurs or is predicted, largest first."""
        if isinstance(self.task, MultiLabel):
            true, chosen = self.task.as_inputs(self.targets).bool(), self.outputs > 0
            counts = pd.DataFrame(
                {"items": true.sum(0), "given": chosen.sum(0), "hits": (true & chosen).sum(0)},
                self.task.state["classes"],
            )
        else:
            predicted = self.predictions()["prediction"]
            tallied = {"items": self.truth, "given": predicted, "hits": predicted[predicted == self.truth]}
            counts = pd.DataFrame({name: pd.Series(texts).value_counts() for name, texts in tallied.items()}).fillna(0)
        items, given, hits = (counts[name].astype(int) for name in counts)
        scores = {"precision": hits / given, "recall": hits / items, "F1": 2 * hits / (items + given), "items": items}
        return pd.DataFrame(scores)[items + given > 0].sort_index().sort_values("items", ascending=False, kind="stable")


def scored_parts(run: Run) -> list[Part]:
    parts: tuple[Part, ...] = ("test", "valid")
    return [part for part in parts if run.metrics[part]]


def held_out(run: Run, part: Part | None = None) -> HeldOut:
    """By default the test items, or failing those the validation items. They are computed once for a run."""
    parts = scored_parts(run)
    if not parts or part not in (None, *parts):
        hint = f"Choose from: {', '.join(parts)}." if parts else "Train it with other shares."
        raise HedgerowError(f"The run has no {part or 'validation or test'} items to score. {hint}")
    part, kept = part or parts[0], _kept.setdefault(run, {})
    if part not in kept:
        with explaining_memory_errors():
            kept[part] = _compute(run, part)
    return kept[part]


def _compute(run: Run, part: Part) -> HeldOut:
    pipeline, store, code = run._pipeline, run.data, SPLITS.index(part)
    answers = pipeline.examples(store, run.split, run._device).answers()[code]
    outputs, targets = answers.outputs.cpu(), answers.targets.cpu()
    if isinstance(pipeline, CandidatePipeline):
        structure, sets = pipeline.held_out(store, run.split, code)
        degrees = sets @ sets_of(structure).sum(axis=0) / sizes_of(sets)
        truth = targets[:, 0].bool().numpy()
        return HeldOut(part, pipeline.task, outputs, targets, truth, {"hyperedge": sizes_of(sets), "node": degrees})
    items = np.flatnonzero(run.split == code)
    sizes = {side: _sizes_around(store, side, run.level)[items] for side in reversed(SIDES)}
    return HeldOut(part, pipeline.task, outputs, targets, pipeline.labels(store)[items].texts(), sizes)


def _sizes_around(store: IncidenceStore, side: Side, level: Level) -> NDArray[Any]:
    sizes = store.grouping(side).sizes
    if level == side:
        return sizes
    if level == "incidence":
        return sizes[store.index(side)]
    sums = np.bincount(store.index(level), sizes[store.index(side)], store.count(level))
    return np.asarray(sums / store.grouping(level).sizes.clip(min=1))
