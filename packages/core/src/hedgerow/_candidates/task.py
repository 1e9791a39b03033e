"""Whether a set of nodes is a hyperedge."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from .._data.store import IncidenceStore
from .._data.table import Categorical
from .._errors import HedgerowError
from .._tasks.scores import best_binary_temperature, ranking_scores
from .._tasks.task import SHARE, Task
from .negatives import Method


class HyperedgePrediction(Task):
    """Tells hyperedges that are hidden from the model from as many sets that a sampler has drawn.

    Args:
        negatives: The samplers. Each real set is paired with a negative from one of them.
        overlap: Give the scorer each member's degree and its overlaps with the other members.
    """

    level = "hyperedge"
    selection = "auroc"
    ranges = dict.fromkeys(("auroc", "average_precision"), SHARE)
    reads_labels = False

    def __init__(self, negatives: tuple[Method, ...] = ("sized",), overlap: bool = True) -> None:
        if not negatives:
            raise HedgerowError("The setting task.negatives is empty. Name a sampler, such as sized.")
        self.negatives, self.overlap = negatives, overlap

    def defaults(self, store: IncidenceStore) -> Mapping[str, Any]:
        """Every step makes its features anew, so they must be cheap. Node identities did not help."""
        return {"transforms": ("sizes",), "hidden_share": 0.2, "epochs": 80}

    def fit(self, labels: Categorical) -> None:
        self.state = {"temperature": 1.0}

    @property
    def outputs(self) -> int:
        return 1

    def targets(self, labels: Categorical) -> Tensor:
        """Every hyperedge is real."""
        return torch.ones(len(labels), 1)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, targets)

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        return ranking_scores(outputs[:, 0], targets[:, 0] > 0)

    def constant(self, targets: Tensor) -> Tensor:
        return torch.zeros(1)

    def calibrate(self, outputs: Tensor, targets: Tensor) -> None:
        self.state["temperature"] = best_binary_temperature(outputs, targets)

    def predictions(
        self, outputs: Tensor, *, top_k: int = 1, all_probabilities: bool = False
    ) -> Mapping[str, NDArray[np.generic]]:
        """`probability` is always that of being real, so that it ranks the candidates."""
        logits = outputs[:, 0].double() / self.state["temperature"]
        return {"prediction": (logits > 0).numpy(), "probability": logits.sigmoid().numpy()}
