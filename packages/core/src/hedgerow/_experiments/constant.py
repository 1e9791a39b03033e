"""The scores of giving every item the same answer."""

import numpy as np
import torch

from .._data.splits import Split
from .._data.store import IncidenceStore
from .._data.table import SPLITS, TEST, TRAIN, VALID
from .._tasks.classification import Classification
from .._tasks.task import Task
from .._training.pipeline import Pipeline


def constant_name(task: Task) -> str:
    if isinstance(task, Classification):
        return "majority class"
    return "best constant" if task.reads_labels else "chance"


def constant_scores(pipeline: Pipeline, store: IncidenceStore, split: Split) -> dict[str, dict[str, float]]:
    """The task's metrics on validation and test, for the answer that suits the training labels best."""
    task, labels = pipeline.task, pipeline.labels(store)
    task.fit(labels[np.flatnonzero(split == TRAIN)])
    parts = [part for part in (TEST, VALID) if (split == part).any()]
    if not task.reads_labels:  # every real set is paired with one drawn set
        return {SPLITS[part]: task.metrics(torch.zeros(2, 1), torch.tensor([[1.0], [0.0]])) for part in parts}
    answer, targets = pipeline.constant(store, split), pipeline.targets(store)
    scored = {SPLITS[part]: targets(np.flatnonzero(split == part)) for part in parts}
    return {name: task.metrics(answer.expand(len(rows), -1), rows) for name, rows in scored.items()}
