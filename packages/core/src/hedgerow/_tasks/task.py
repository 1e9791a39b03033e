"""The interface of a task: labels, loss, metrics and the shape of predictions."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.store import IncidenceStore
from .._data.table import Categorical, Level
from .._errors import PluginError

SHARE = 0.0, 1.0


class Task:
    """What is learned from the labels of one level.

    The constructor's keyword parameters are settings, reached as `task.NAME`.

    Attributes:
        level: The level whose labels it reads.
        selection: The metric that picks the best epoch. Higher is better.
        ranges: The least and the most that some of the metrics can be, which bound their intervals.
        reads_labels: False for hyperedge prediction, which needs none.
        state: JSON data that `fit` and `calibrate` have learned, saved with the run.
    """

    level: ClassVar[Level]
    selection: ClassVar[str]
    ranges: ClassVar[Mapping[str, tuple[float, float]]] = {}
    reads_labels: ClassVar[bool] = True
    state: dict[str, Any] = {}  # noqa: RUF012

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
        """Targets as `[items, outputs]` features, for showing known labels to the model. Without it, none are."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def loss_weight(self, targets: Tensor) -> float:
        """What `loss` divides its sum by, so that the losses of several batches can be combined exactly."""
        return len(targets)

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        raise NotImplementedError

    def constant(self, targets: Tensor) -> Tensor:
        """The outputs of the constant guess, which scores are shown beside: those with the least loss on `targets`."""
        from scipy.optimize import minimize

        @torch.enable_grad()
        def loss_and_gradient(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            answer = torch.tensor(values, requires_grad=True)
            loss = self.loss(answer.float().expand(len(targets), -1), targets)
            return loss.item(), torch.autograd.grad(loss, answer)[0].numpy()

        return torch.tensor(minimize(loss_and_gradient, np.zeros(self.outputs), jac=True, method="L-BFGS-B").x).float()

    def unknown_classes(self, labels: Categorical) -> list[str]:
        """The classes among some labels that it can never predict."""
        return []

    def calibrate(self, outputs: Tensor, targets: Tensor) -> None:
        """Adjust the reported confidence to the validation items."""

    def predictions(
        self, outputs: Tensor, *, top_k: int = 1, all_probabilities: bool = False
    ) -> Mapping[str, NDArray[np.generic]]:
        """The columns of the predictions table, `prediction` first."""
        raise NotImplementedError


def defines(task: Task, name: str) -> bool:
    """Whether a task has a method or an attribute of its own."""
    return name in vars(task) or getattr(type(task), name, None) is not getattr(Task, name, None)


def check_is_complete(task: Task, name: str) -> None:
    needed = "level", "selection", "outputs", "fit", "targets", "loss", "metrics", "predictions"
    if lacking := [member for member in needed if not defines(task, member)]:
        raise PluginError(f"The task {name!r} lacks {', '.join(lacking)}. See help(hedgerow.Task).")
