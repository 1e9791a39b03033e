"""One class per item, at any of the three levels."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from .._base.errors import HedgerowError
from .._data.table import Categorical, Level
from .class_codes import ClassTask
from .metrics import best_temperature, class_scores, f1_scores
from .query import Answers
from .task import PROPORTION

log = logging.getLogger("hedgerow")


class Classification(ClassTask):
    """Cross-entropy over the classes seen in training. A class met only later counts as a wrong answer.

    Args:
        balance: Weight each class in the loss by one minus its share of the training labels.
    """

    selection, constant_name = "micro_f1", "majority class"
    objective, has_one_class = "classes", True
    ranges = dict.fromkeys(("micro_f1", "macro_f1"), PROPORTION)
    _weights: tuple[object, dict[object, Tensor]] | None = None

    def __init__(self, level: Level, /, balance: bool = False) -> None:
        self.level, self.balance = level, balance

    def fit(self, labels: Categorical) -> None:
        classes, counts = np.unique(labels.codes, return_counts=True)
        names = labels.categories[classes]
        if len(names) < 2:
            raise HedgerowError(
                f"Every training label is {names[0]!r}: nothing to learn. Label more items, of at least two classes."
            )
        if len(names) > max(10, len(labels) / 2):
            log.warning("Most labels are in a class of their own. Did you mean --task regression or multi-label?")
        order = np.argsort(names)
        shares = (counts / counts.sum())[order]
        self.state = {"classes": names[order].tolist(), "shares": shares.tolist(), "temperature": 1.0}
        self.choose_codes(shares)

    def targets(self, labels: Categorical) -> Tensor:
        return torch.tensor(labels.codes_in([*self.state["classes"], *self.unknown_classes(labels)]), dtype=torch.int64)

    def unknown_classes(self, labels: Categorical) -> list[str]:
        return sorted(set(labels.categories[np.unique(labels.codes[labels.codes >= 0])]) - set(self.state["classes"]))

    def constant(self, targets: Tensor) -> Tensor:
        """The commonest class, even if the loss is weighted against it."""
        return torch.tensor(self.state["shares"])

    def as_inputs(self, targets: Tensor) -> Tensor:
        if not self.is_coded:
            return self.as_outputs(targets)
        is_known = (targets >= 0) & (targets < self.outputs)
        return self.codes().to(targets.device)[targets * is_known] * is_known[:, None]

    def as_outputs(self, targets: Tensor) -> Tensor:
        return (targets[:, None] == torch.arange(self.outputs, device=targets.device)).float()

    def decisions(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1, keepdim=True) if self.is_coded else outputs

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        weights = self._class_weights(outputs) if self.balance else None
        return F.cross_entropy(outputs, targets.clamp(max=self.outputs), weights, ignore_index=self.outputs)

    def _class_weights(self, like: Tensor) -> Tensor:
        """Kept on each device, since a replayed step cannot copy them there."""
        if self._weights is None or self._weights[0] is not self.state["shares"]:
            self._weights = self.state["shares"], {}
        kept, key = self._weights[1], (like.dtype, like.device)
        if key not in kept:
            with torch.inference_mode(False):
                kept[key] = 1 - like.new_tensor(self.state["shares"])
        return kept[key]

    def loss_weight(self, targets: Tensor) -> float:
        if not self.balance:
            return len(targets)
        return float((1 - torch.tensor(self.state["shares"], device=targets.device)[targets]).sum())

    def likeliest_classes(self, outputs: Tensor) -> Tensor:
        """From outputs or from their `decisions`."""
        return outputs.argmax(1) if outputs.is_floating_point() else outputs[:, 0]

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        predicted = self.likeliest_classes(outputs)
        classes = max(self.outputs, int(targets.max()) + 1)
        hits, given, true = (x.bincount(minlength=classes) for x in (targets[predicted == targets], predicted, targets))
        return f1_scores(hits, given, true)

    def calibrate(self, outputs: Tensor, targets: Tensor) -> None:
        seen = targets < self.outputs
        if not seen.any():
            return
        logits, targets = outputs[seen], targets[seen]
        self.state["temperature"] = best_temperature(
            lambda t, smoothing: F.cross_entropy(logits / t, targets, label_smoothing=smoothing), len(targets)
        )

    def predictions(
        self, outputs: Tensor, *, top_k: int = 1, all_probabilities: bool = False
    ) -> Mapping[str, NDArray[np.generic]]:
        probabilities = (outputs / self.state["temperature"]).softmax(1)
        classes = np.array(self.state["classes"], dtype=object)
        if top_k == 1:  # sorting many classes takes longer than predicting them
            best = outputs.argmax(1, keepdim=True)
        else:
            best = outputs.argsort(dim=1, descending=True, stable=True)[:, :top_k]
        columns: dict[str, NDArray[np.generic]] = {}
        for rank, choice in enumerate(best.T, 1):
            suffix = f"_{rank}" if rank > 1 else ""
            columns[f"prediction{suffix}"] = classes[choice.numpy()]
            columns[f"probability{suffix}"] = probabilities.gather(1, choice[:, None])[:, 0].numpy()
        if all_probabilities:
            columns |= {f"probability[{name}]": p.numpy() for name, p in zip(classes, probabilities.T, strict=True)}
        return columns

    def report_sections(self, answers: Answers) -> Mapping[str, pd.DataFrame]:
        query, columns = answers.query, self.predictions(answers.outputs)
        true, predicted = self.labels(query.store).texts()[query.items], columns["prediction"]
        counted = {"items": true, "given": predicted, "hits": predicted[predicted == true]}
        counts = pd.DataFrame({name: pd.Series(texts).value_counts() for name, texts in counted.items()}).fillna(0)
        return {
            "Confusion matrix": pd.DataFrame({"true": true, "predicted": predicted}),
            "Scores by class": class_scores(counts),
            "Calibration": pd.DataFrame(
                {"probability": columns["probability"], "Share predicted right": predicted == true}
            ),
        }
