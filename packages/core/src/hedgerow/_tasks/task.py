"""The interface of a task: labels, loss, metrics and the shape of predictions."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .._data.store import IncidenceStore
from .._data.table import Categorical, Level


class Task:
    """What is learned from the labels of one level.

    The constructor's keyword parameters are settings, reached as `task.NAME`.

    Attributes:
        level: The level whose labels it reads.
        selection: The metric that picks the best epoch. Higher is better.
        reads_labels: False for hyperedge prediction, which needs none.
        state: JSON data that `fit` and `calibrate` have learned, saved with the run.
    """

    level: ClassVar[Level]
    selection: ClassVar[str]
    reads_labels: ClassVar[bool] = True
    state: dict[str, Any]

    def defaults(self, store: IncidenceStore) -> Mapping[str, Any]:
        """Settings that take precedence over the preset's, and give way to the user's."""
        return {}

    def fit(self, labels: Categorical) -> None:
        """Learn what the outputs mean from the training labels, and from no others."""
        raise NotImplementedError

    @property
    def outputs(self) -> int:
        """How many numbers the network gives for each item."""
        raise NotImplementedError

    def targets(self, labels: Categorical) -> Tensor:
        """A row per item, for `loss` and `metrics`. Rows for blank labels are never used."""
        raise NotImplementedError

    def as_inputs(self, targets: Tensor) -> Tensor:
        """Targets as `[items, outputs]` features, for showing known labels to the model."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def loss_weight(self, targets: Tensor) -> float:
        """What `loss` divides its sum by, so that the losses of several batches can be combined exactly."""
        return len(targets)

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        raise NotImplementedError

    def calibrate(self, outputs: Tensor, targets: Tensor) -> None:
        """Adjust the reported confidence to the validation items."""

    def predictions(
        self, outputs: Tensor, *, top_k: int = 1, all_probabilities: bool = False
    ) -> Mapping[str, NDArray[np.generic]]:
        """The columns of the predictions table, `prediction` first."""
        raise NotImplementedError
