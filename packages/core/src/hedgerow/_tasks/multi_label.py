"""A set of classes per item, at any of the three levels."""

import ast
from collections import Counter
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
from .class_sets import class_counts, members, packed, unpacked
from .metrics import best_binary_temperature, class_scores, f1_scores
from .query import Answers
from .task import PROPORTION

_EMPTY_SET = "[]"
_USUAL_SEPARATORS = ";,|"


class MultiLabel(ClassTask):
    """A yes or no for each class seen in training. A class met only later counts as missed.

    A label is `a;b` or a list such as `['a', 'b']`. The empty set is `[]` or a lone separator: a blank is unlabelled.

    Args:
        separator: What stands between the classes of a label.
    """

    selection, objective = "micro_f1", "labels"
    ranges = dict.fromkeys(("micro_f1", "macro_f1", "exact_match"), PROPORTION)

    def __init__(self, level: Level, /, separator: str = ";") -> None:
        if not separator:
            raise HedgerowError("The setting task.separator is empty. Give the text that stands between classes.")
        self.level, self.separator = level, separator

    def fit(self, labels: Categorical) -> None:
        codes, repeats = np.unique(labels.codes, return_counts=True)
        texts = labels.categories[codes]
        if not any(self.separator in text or _is_list(text) for text in texts):
            for text, rival in ((text, rival) for text in texts for rival in _USUAL_SEPARATORS if rival in text):
                raise HedgerowError(
                    f"No training label holds the separator {self.separator!r}, but {text!r} holds {rival!r}. "
                    f"Pass --set 'task.separator={rival}'."
                )
        sets = list(map(self._classes, texts))
        if len(set(sets)) < 2:
            raise HedgerowError(f"Every training label is {texts[0]!r}, so there is nothing to learn.")
        self.state = {"classes": sorted(frozenset().union(*sets)), "temperature": 1.0}
        counts = Counter[str]()
        for names, times in zip(sets, repeats.tolist(), strict=True):
            counts.update(dict.fromkeys(names, times))
        self.choose_codes(np.array([counts[name] for name in self.state["classes"]]) / len(labels))

    def _classes(self, text: str) -> frozenset[str]:
        try:
            parts = ast.literal_eval(text) if _is_list(text) else text.split(self.separator)
        except (ValueError, TypeError, SyntaxError) as error:
            raise HedgerowError(
                f"The label {text!r} is not a list such as ['a', 'b']. Quote its classes, or remove the brackets."
            ) from error
        return frozenset(str(part).strip() for part in parts) - {""}

    def targets(self, labels: Categorical) -> Tensor:
        """A column for each class seen in training, then one for each of the others. Many are packed as bits."""
        sets = [self._classes(text) for text in labels.categories]
        unseen = sorted(frozenset().union(*sets).difference(self.state["classes"]))
        column = {name: place for place, name in enumerate([*self.state["classes"], *unseen])}
        pairs = [(code, column[name]) for code, names in enumerate(sets) for name in names]
        codes, places = np.array(pairs, np.int64).reshape(-1, 2).T
        per_byte = 8 if self.is_coded else 1
        by_code = np.zeros((len(sets) + 1, -(-len(column) // per_byte)), np.uint8)
        np.add.at(by_code, (codes, places // per_byte), (1 << places % per_byte).astype(np.uint8))
        return torch.from_numpy(by_code[labels.codes].view(np.uint8 if self.is_coded else bool))

    def unknown_classes(self, labels: Categorical) -> list[str]:
        texts = labels.categories[np.unique(labels.codes[labels.codes >= 0])]
        return sorted(frozenset[str]().union(*map(self._classes, texts)).difference(self.state["classes"]))

    def constant(self, targets: Tensor) -> Tensor:
        return class_counts(targets)[: self.outputs] / len(targets) - 0.5

    def as_inputs(self, targets: Tensor) -> Tensor:
        """A set of coded classes is the sum of their codes."""
        if not self.is_coded:
            return self.as_outputs(targets)
        (rows, classes), codes = self._known_members(targets), self.codes().to(targets.device)
        return codes.new_zeros(len(targets), codes.shape[1]).index_add_(0, rows, codes[classes])

    def as_outputs(self, targets: Tensor) -> Tensor:
        if not self.is_coded:
            return targets[:, : self.outputs].float()
        if not targets.is_cpu:
            return unpacked(targets)[:, : self.outputs].float()
        outputs = torch.zeros(len(targets), self.outputs)
        outputs[self._known_members(targets)] = 1
        return outputs

    def _known_members(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        rows, classes = members(targets)
        return rows[classes < self.outputs], classes[classes < self.outputs]

    def decisions(self, outputs: Tensor) -> Tensor:
        return packed(outputs > 0) if self.is_coded else outputs

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, self.as_outputs(targets))

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        if outputs.is_floating_point():
            outputs = self.decisions(outputs) if self.is_coded else outputs > 0
        predicted = F.pad(outputs, (0, targets.shape[1] - outputs.shape[1]))
        scores = f1_scores(*map(class_counts, (predicted & targets, predicted, targets)))
        return {**scores, "exact_match": int((predicted == targets).all(1).sum()) / len(targets)}

    def calibrate(self, outputs: Tensor, targets: Tensor) -> None:
        self.state["temperature"] = best_binary_temperature(outputs, self.as_outputs(targets))

    def predictions(
        self, outputs: Tensor, *, top_k: int = 1, all_probabilities: bool = False
    ) -> Mapping[str, NDArray[np.generic]]:
        """`probability` is that of the whole set, if the classes are independent."""
        logits, classes = outputs / self.state["temperature"], np.array(self.state["classes"], dtype=object)
        sets = [self.separator.join(classes[chosen]) or _EMPTY_SET for chosen in (logits > 0).numpy()]
        columns = {"prediction": np.array(sets, dtype=object), "probability": logits.abs().sigmoid().prod(1).numpy()}
        if all_probabilities:
            columns |= {f"probability[{name}]": p.numpy() for name, p in zip(classes, logits.sigmoid().T, strict=True)}
        return columns

    def report_sections(self, answers: Answers) -> Mapping[str, pd.DataFrame]:
        true, chosen = self.as_outputs(answers.query.targets).bool(), answers.outputs > 0
        counts = {"items": true.sum(0), "given": chosen.sum(0), "hits": (true & chosen).sum(0)}
        probability, is_right = self.predictions(answers.outputs)["probability"], (chosen == true).all(1)
        return {
            "Scores by class": class_scores(pd.DataFrame(counts, self.state["classes"])),
            "Calibration": pd.DataFrame({"probability": probability, "Share predicted right": is_right}),
        }


def _is_list(text: str) -> bool:
    return text.startswith("[") and text.endswith("]")
