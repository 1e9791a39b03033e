"""One number per item, at any of the three levels."""

import math
import re
from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from .._data.table import Categorical
from .._errors import HedgerowError
from .task import Task

_GROUP_MARKS = {".": "[, \u00a0\u202f'’]", ",": "[. \u00a0\u202f'’]"}


class Regression(Task):
    """Squared error on labels standardised by the training ones. Scores and predictions are in the labels' units.

    Args:
        decimal: The labels' decimal mark. By default, the one that reads them all.
    """

    selection = "r2"

    def __init__(self, decimal: Literal["auto", ".", ","] = "auto") -> None:
        self.decimal = decimal

    def fit(self, labels: Categorical) -> None:
        values, marks = _read_numbers(labels, ".," if self.decimal == "auto" else self.decimal)
        if values.min() == values.max():
            raise HedgerowError(f"Every training label is {values[0]:g}, so there is nothing to learn.")
        self.state = {"mean": float(values.mean()), "spread": float(values.std()), "decimal_marks": marks}

    @property
    def outputs(self) -> int:
        return 1

    def targets(self, labels: Categorical) -> Tensor:
        values, _ = _read_numbers(labels, self.state["decimal_marks"])
        return torch.tensor((values[:, None] - self.state["mean"]) / self.state["spread"], dtype=torch.float32)

    def as_inputs(self, targets: Tensor) -> Tensor:
        return targets

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.mse_loss(outputs, targets)

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """Where the scored labels are all equal, R² is taken against the variance of the training labels."""
        errors, variance = outputs - targets, float(targets.var(correction=0)) or 1
        squared, spread = float(errors.square().mean()), self.state["spread"]
        return {"r2": 1 - squared / variance, "rmse": spread * squared**0.5, "mae": spread * float(errors.abs().mean())}

    def predictions(
        self, outputs: Tensor, *, top_k: int = 1, all_probabilities: bool = False
    ) -> Mapping[str, NDArray[np.generic]]:
        return {"prediction": outputs[:, 0].double().numpy() * self.state["spread"] + self.state["mean"]}


def _read_numbers(labels: Categorical, marks: str) -> tuple[NDArray[np.float64], str]:
    """Each label's value, with NaN for blanks, and those of the decimal marks that read them all."""
    used = np.unique(labels.codes[labels.codes >= 0])
    texts = labels.categories[used]
    tried = {mark: np.array([_number(text, mark) for text in texts]) for mark in marks}
    whole = {mark: values for mark, values in tried.items() if np.isfinite(values).all()}
    if not whole:
        mark = max(tried, key=lambda mark: np.isfinite(tried[mark]).sum())
        raise HedgerowError(
            f"The label {texts[np.isfinite(tried[mark]).argmin()]!r} is not a number such as 1200{mark}5. "
            "Correct it, or leave it blank to make it unlabelled."
        )
    values, *others = whole.values()
    if others and (differs := values != others[0]).any():
        raise HedgerowError(
            f"The label {texts[differs.argmax()]!r} can be read in two ways. "
            "Train with --set task.decimal=. or --set task.decimal=, to name the decimal mark."
        )
    by_code = np.full(len(labels.categories) + 1, np.nan)
    by_code[used] = values
    return by_code[labels.codes], "".join(whole)


def _number(text: str, mark: str) -> float:
    group, point, text = _GROUP_MARKS[mark], re.escape(mark), text.strip().replace("−", "-")
    whole = rf"(\d+|[1-9]\d?\d?({group}\d{{3}})+)"
    if not re.fullmatch(rf"[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?", text):
        return math.nan
    return float(re.sub(group, "", text).replace(mark, "."))


class NodeRegression(Regression):
    level = "node"


class HyperedgeRegression(Regression):
    level = "hyperedge"


class IncidenceRegression(Regression):
    level = "incidence"
