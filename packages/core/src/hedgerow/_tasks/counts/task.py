"""Incidence classification, in which the labels of a hyperedge's members bear on each other."""

import logging
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from torch import Tensor

from ..._base.errors import HedgerowError, suggest
from ..._data.hashing import id_hashes
from ..._data.splits import count_per_unit
from ..._data.store import Grouping, IncidenceStore
from ..._data.table import TRAIN, Categorical, Indices, Mask, mask_of
from ..classification import Classification
from ..query import Answers, Query, RunData
from ..task import target_lookup
from .assigning import Floats, likeliest
from .confidence import confidences
from .finding import found_rules
from .rules import Bounds, Counts, Rule, class_counts, hyperedge_of, stated_rules

log = logging.getLogger("hedgerow")
_MOST_TO_STUDY, _MOST_TO_CALIBRATE_ON = 2**16, 2**11


class IncidenceClassification(Classification):
    """Classification of incidences, with rules on how many members of a hyperedge have each class.

    Args:
        balance: Weight each class in the loss by one minus its share of the training labels.
        rules: Such as `sender=1`, `cc<=3` or `to>=1`, in place of what is found for that class. `cc=any` drops that.
        find_rules: Look for rules in the training labels.
    """

    def __init__(self, balance: bool = False, rules: tuple[str, ...] = (), find_rules: bool = True) -> None:
        super().__init__("incidence", balance)
        self.stated, self.find_rules = stated_rules(rules), find_rules

    def fit(self, labels: Categorical) -> None:
        super().fit(labels)
        self._check_stated()

    def study(self, data: RunData) -> Mapping[str, Any]:
        if self.is_coded:
            return {}
        counts = self._training_counts(data)
        self._find(counts)
        rules, classes = self.rules(data), self.state["classes"]
        kept = Bounds.of(rules, classes, counts.sum(1)).hold_for(counts).sum(0)
        for rule in rules:
            log.info(
                "%s: each hyperedge has %s. It holds in %s of %s fully labelled training hyperedges.",
                "Stated rule" if rule.label in self.stated else "Found a rule",
                rule,
                f"{kept[classes.index(rule.label)]:,}",
                f"{len(counts):,}",
            )
        return {"rules": [attrs.asdict(rule) for rule in rules]}

    def rules(self, data: RunData) -> list[Rule]:
        """Those found and those stated. A run that was saved without any has them found now."""
        self._check_stated()
        if self.is_coded:
            return []
        if "rules" not in self.state:
            self._find(self._training_counts(data))
        found = {saved["label"]: Rule(**saved) for saved in self.state["rules"] if self.find_rules}
        return [rule for _, rule in sorted((found | self.stated).items()) if rule.is_binding]

    def labelling(
        self, data: RunData, store: IncidenceStore, members: Grouping, outputs: Tensor, is_kept: Mask
    ) -> tuple[Indices, Floats]:
        """The likeliest class of each member within the rules, and its hyperedge's confidence: NaN if it has none.

        Members that are kept have their label's class, and their outputs are not read.
        """
        rules, known = self.rules(data), np.where(is_kept, self._labels_of(store, members), -1)
        bounds = Bounds.of(rules, self.state["classes"], members.sizes)
        chosen, is_possible = likeliest(store, members, outputs.double().numpy(), known, bounds)
        temperature = self.state.get("whole_temperature", self.state["temperature"])
        confidence = self._confidences(rules, members, outputs / temperature, chosen, is_kept)
        return chosen, np.where(is_possible, confidence, np.nan)[hyperedge_of(members)]

    def whole_scores(self, answers: Answers, data: RunData) -> Mapping[str, float]:
        store, hyperedges = answers.query.store, _scored_hyperedges(answers.query)
        if not len(hyperedges):
            return {}
        rules, everyone = self.rules(data), store.incidences_of("hyperedge", hyperedges)
        wrong = dict.fromkeys(["plain", "consistent"] if rules else ["plain"], 0)
        for members in map(everyone.within, everyone.stretches()):
            (outputs, is_kept), true = _outputs_of(answers, members), self._labels_of(store, members)
            chosen = {"plain": self.likeliest_classes(outputs).numpy()}
            if rules:
                bounds, known = Bounds.of(rules, self.state["classes"], members.sizes), np.where(is_kept, true, -1)
                chosen["consistent"] = likeliest(store, members, outputs.double().numpy(), known, bounds)[0]
            for name, classes in chosen.items():
                wrong[name] += len(np.unique(hyperedge_of(members)[(classes != true) & ~is_kept]))
        count = len(hyperedges)
        return {"hyperedges": count, **{name: (count - misses) / count for name, misses in wrong.items()}}

    def calibrate_whole(self, answers: Answers, data: RunData) -> None:
        """The model has half learned the rules, so imposing them makes it too sure unless the temperature rises."""
        self.state.pop("whole_temperature", None)
        if not (rules := self.rules(data)):
            return
        from scipy.optimize import minimize_scalar

        store = answers.query.store
        members = _members_of_some(store, _scored_hyperedges(answers.query), _MOST_TO_CALIBRATE_ON)
        (outputs, is_kept), true = _outputs_of(answers, members), self._labels_of(store, members)
        counts = class_counts(members, true, self.outputs)
        keeps_them = Bounds.of(rules, self.state["classes"], members.sizes).hold_for(counts).all(1)
        is_usable = keeps_them & (counts.sum(1) == members.sizes)

        def loss(temperature: float) -> float:
            confidence = self._confidences(rules, members, outputs / temperature, true, is_kept)
            return float(-np.log(confidence[is_usable].clip(min=np.finfo(float).tiny)).sum())

        if is_usable.any():
            limits = self.state["temperature"] * np.array([1, 4])
            self.state["whole_temperature"] = float(minimize_scalar(loss, bounds=limits, options={"xatol": 0.01}).x)

    def _confidences(
        self, rules: list[Rule], members: Grouping, logits: Tensor, chosen: Indices, is_kept: Mask
    ) -> Floats:
        # One more column stands for the known labels of classes that training never saw.
        shares, chosen = np.pad(logits.double().softmax(1).numpy(), ((0, 0), (0, 1))), chosen.clip(max=self.outputs)
        shares[is_kept] = np.eye(self.outputs + 1)[chosen[is_kept]]
        return confidences(members, shares, chosen, rules, self.state["classes"])

    def _labels_of(self, store: IncidenceStore, members: Grouping) -> Indices:
        return target_lookup(self, store)(members.order).numpy()

    def _find(self, counts: Counts) -> None:
        self.state["rules"] = [attrs.asdict(rule) for rule in found_rules(counts, self.state["classes"])]

    def _training_counts(self, data: RunData) -> Counts:
        hyperedges = np.flatnonzero(_is_whole(data.store, data.split == TRAIN))
        members = _members_of_some(data.store, hyperedges, _MOST_TO_STUDY)
        return class_counts(members, self._labels_of(data.store, members), self.outputs)

    def _check_stated(self) -> None:
        if self.stated and self.is_coded:
            raise HedgerowError(f"Rules are for up to 64 classes, and there are {self.outputs}. Leave out task.rules.")
        for label in sorted(self.stated.keys() - self.state["classes"]):
            hint = suggest(label, self.state["classes"])
            raise HedgerowError(f"The setting task.rules names {label!r}, which no training label is. {hint}")


def _scored_hyperedges(query: Query) -> Indices:
    """Those with a member to score, whose other members are scored too or have their labels shown."""
    store = query.store
    is_scored = mask_of(store.count("incidence"), np.asarray(query.items))
    is_covered = is_scored if query.shown is None else is_scored | np.asarray(query.shown)
    return np.flatnonzero(_is_whole(store, is_covered) & (count_per_unit(store, "incidence", is_scored) > 0))


def _outputs_of(answers: Answers, members: Grouping) -> tuple[Tensor, Mask]:
    """Each member's outputs, and which members were not asked about, so that theirs mean nothing."""
    items = np.asarray(answers.query.items)
    rows = np.searchsorted(items, members.order).clip(max=len(items) - 1)
    return answers.outputs[rows], items[rows] != members.order


def _members_of_some(store: IncidenceStore, hyperedges: Indices, most: int) -> Grouping:
    if len(hyperedges) > most:
        hyperedges = hyperedges[np.argsort(id_hashes(store, "hyperedge", 0)[hyperedges])[:most]]
    return store.incidences_of("hyperedge", hyperedges)


def _is_whole(store: IncidenceStore, incidences: Mask) -> Mask:
    """Which hyperedges have members, and all of them among some incidences."""
    sizes = store.grouping("hyperedge").sizes
    return np.asarray((sizes > 0) & (count_per_unit(store, "incidence", incidences) == sizes))
