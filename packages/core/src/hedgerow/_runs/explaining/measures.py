"""The number whose change is a reason's effect."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..._tasks.task import Task, defines


def is_measurable(task: Task) -> bool:
    """Whether the task labels a store's items with one number, or with a probability for each class."""
    if task.objective is None or defines(task, "queries"):
        return False
    if task.objective == "numbers":
        return task.outputs == 1
    return len(_probabilities(task, torch.zeros(1, task.outputs))) == task.outputs


def measured(task: Task, outputs: Tensor, start: Tensor) -> NDArray[np.float64]:
    """The predicted number, or else the probability of what was predicted from the outputs at the `start`."""
    if task.objective == "numbers":
        return np.asarray(task.predictions(outputs)["prediction"], np.float64)
    probabilities = np.column_stack(_probabilities(task, outputs)).astype(np.float64)
    if task.objective == "classes":
        return np.asarray(probabilities[np.arange(len(start)), start.argmax(1).numpy()])
    return np.asarray(np.where((start > 0).numpy(), probabilities, 1 - probabilities).prod(1))


def _probabilities(task: Task, outputs: Tensor) -> list[NDArray[np.generic]]:
    columns = task.predictions(outputs, all_probabilities=True)
    return [values for name, values in columns.items() if name.startswith("probability[")]
