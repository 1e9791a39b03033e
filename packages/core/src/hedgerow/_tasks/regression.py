"""One number per item, at any of the three levels."""

import math
import re
from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from .._base.errors import HedgerowError
from .._data.numbers import number_spelling
from .._data.table import Categorical, Level
from .query import Answers
from .task import Task

# Predictions must fit a float64, and squared errors a float32.
_LARGEST, _MOST_SPREADS = 1e300, 1e15


class Regression(Task):
    """Squared error on labels standardised by the training ones. Scores and predictions are in the labels' units.

    Args:
        decimal: The labels' decimal mark. By default, the one that reads them all.
    """

    selection, objective = "r2", "numbers"
    ranges: ClassVar = {"r2": (-math.inf, 1), "rmse": (0, math.inf), "mae": (0, math.inf)}

    def __init__(self, level: Level, /, decimal: Literal["auto", ".", ","] = "auto") -> None:
        self.level, self.decimal = level, decimal

    def fit(self, labels: Categorical) -> None:
        values, marks = _read_numbers(labels, ".," if self.decimal == "auto" else self.decimal)
        if values.min() == values.max():
            raise HedgerowError(f"Every training label is {values[0]:g}, so there is nothing to learn.")
        unit = 2.0 ** math.frexp(np.abs(values).max())[1]  # or the squares could overflow or vanish
        mean, spread = (unit * float(summary(values / unit)) for summary in (np.mean, np.std))
        self.state = {"mean": mean, "spread": spread, "decimal_marks": marks}

    @property
    def outputs(self) -> int:
        return 1

    def targets(self, labels: Categorical) -> Tensor:
        values, _ = _read_numbers(labels, self.state["decimal_marks"])
        standardised = (values - self.state["mean"]) / self.state["spread"]
        if (is_remote := np.abs(standardised) > _MOST_SPREADS).any():
            raise HedgerowError(
                f"The label {labels.texts()[is_remote.argmax()]!r} is out of all proportion to the training labels, "
                f"which lie around {self.state['mean']:g}. Correct it, or leave it blank to make it unlabelled."
            )
        return torch.tensor(standardised[:, None], dtype=torch.float32)

    def constant(self, targets: Tensor) -> Tensor:
        return torch.zeros(1)

    def as_inputs(self, targets: Tensor) -> Tensor:
        return targets

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.mse_loss(outputs, targets)

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """Where the scored labels are all equal, R² is taken against the variance of the training labels."""
        errors = (outputs - targets).double() if outputs.is_cpu else outputs - targets
        variance = float(targets.to(errors).var(correction=0)) if targets.min() < targets.max() else 1
        squared, spread = float(errors.square().mean()), self.state["spread"]
        return {"r2": 1 - squared / variance, "rmse": spread * squared**0.5, "mae": spread * float(errors.abs().mean())}

    def predictions(
        self, outputs: Tensor, *, top_k: int = 1, all_probabilities: bool = False
    ) -> Mapping[str, NDArray[np.generic]]:
        return {"prediction": outputs[:, 0].double().numpy() * self.state["spread"] + self.state["mean"]}

    def report_sections(self, answers: Answers) -> Mapping[str, pd.DataFrame]:
        true, predicted = (self.predictions(x)["prediction"] for x in (answers.query.targets, answers.outputs))
        return {"Errors": pd.DataFrame({"true": true, "predicted": predicted})}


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
    if (is_huge := np.abs(values) > _LARGEST).any():
        raise HedgerowError(f"The label {texts[is_huge.argmax()]!r} is too large. Give the labels in a larger unit.")
    by_code = np.full(len(labels.categories) + 1, np.nan)
    by_code[used] = values
    return by_code[labels.codes], "".join(whole)


def _number(text: str, mark: str) -> float:
    spelling, text = number_spelling(mark), text.strip()
    if not re.fullmatch(spelling.pattern, text):
        return math.nan
    for pattern, replacement in spelling.replacements:
        text = re.sub(pattern, replacement, text)
    return float(text)
