"""The scores of giving every item the same answer."""

import numpy as np

from .._base.settings import Training
from .._data.splits import Split
from .._data.store import IncidenceStore
from .._data.table import SPLITS, TEST, TRAIN, VALID
from .._tasks.query import RunData
from .._tasks.task import Task, target_lookup


def constant_scores(task: Task, store: IncidenceStore, split: Split) -> dict[str, dict[str, float]]:
    training, data = np.flatnonzero(split == TRAIN), RunData(store, split, Training(), False)
    task.fit(task.labels(store)[training])
    guess = task.constant(target_lookup(task, store)(training))
    scored = {SPLITS[part]: query.targets for part in (TEST, VALID) if (query := task.held_out(data, part))}
    return {name: task.metrics(guess.expand(len(targets), -1), targets) for name, targets in scored.items()}
