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
from ..query import Answers, RunData
from ..task import target_lookup
from .assigning import Floats, likeliest
from .confidence import confidences
from .finding import found_rules
from .rules import Bounds, Counts, Rule, class_counts, hyperedge_of, stated_rules

log = logging.getLogger("hedgerow")
_MOST_TO_STUDY = 2**16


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
        rules, classes = self.rules(data), self.state["classes"]
        bounds, known = Bounds.of(rules, classes, members.sizes), self._known(store, members, is_kept)
        chosen, is_possible = likeliest(store, members, outputs.double().numpy(), known, bounds)
        # One more column stands for the known labels of classes that training never saw.
        shares = np.pad((outputs.double() / self.state["temperature"]).softmax(1).numpy(), ((0, 0), (0, 1)))
        chosen = chosen.clip(max=self.outputs)
        shares[is_kept] = np.eye(self.outputs + 1)[chosen[is_kept]]
        confidence = np.where(is_possible, confidences(members, shares, chosen, bounds, rules, classes), np.nan)
        return chosen, confidence[hyperedge_of(members)]

    def whole_scores(self, answers: Answers, data: RunData) -> Mapping[str, float]:
        """Of the hyperedges whose members are all either scored or shown. The labels of those shown are kept."""
        query, outputs = answers
        store, items = query.store, np.asarray(query.items)
        is_scored = mask_of(store.count("incidence"), items)
        is_covered = is_scored if query.shown is None else is_scored | np.asarray(query.shown)
        hyperedges = np.flatnonzero(_is_whole(store, is_covered) & (count_per_unit(store, "incidence", is_scored) > 0))
        if not len(hyperedges):
            return {}
        rules, everyone = self.rules(data), store.incidences_of("hyperedge", hyperedges)
        wrong = dict.fromkeys(["plain", "consistent"] if rules else ["plain"], 0)
        for members in map(everyone.within, everyone.stretches()):
            is_kept = ~is_scored[members.order]
            rows = np.searchsorted(items, members.order).clip(max=len(items) - 1)
            chosen = {"plain": self.likeliest_classes(outputs[rows]).numpy()}
            if rules:
                bounds = Bounds.of(rules, self.state["classes"], members.sizes)
                known = self._known(store, members, is_kept)
                chosen["consistent"] = likeliest(store, members, outputs[rows].double().numpy(), known, bounds)[0]
            for name, classes in chosen.items():
                is_wrong = (classes != query.targets[rows].numpy()) & ~is_kept
                wrong[name] += len(np.unique(hyperedge_of(members)[is_wrong]))
        count = len(hyperedges)
        return {"hyperedges": count, **{name: (count - misses) / count for name, misses in wrong.items()}}

    def _known(self, store: IncidenceStore, members: Grouping, is_kept: Mask) -> Indices:
        return np.where(is_kept, target_lookup(self, store)(members.order).numpy(), -1)

    def _find(self, counts: Counts) -> None:
        self.state["rules"] = [attrs.asdict(rule) for rule in found_rules(counts, self.state["classes"])]

    def _training_counts(self, data: RunData) -> Counts:
        store = data.store
        hyperedges = np.flatnonzero(_is_whole(store, data.split == TRAIN))
        if len(hyperedges) > _MOST_TO_STUDY:
            hyperedges = hyperedges[np.argsort(id_hashes(store, "hyperedge", 0)[hyperedges])[:_MOST_TO_STUDY]]
        members = store.incidences_of("hyperedge", hyperedges)
        return class_counts(members, target_lookup(self, store)(members.order).numpy(), self.outputs)

    def _check_stated(self) -> None:
        if self.stated and self.is_coded:
            raise HedgerowError(f"Rules are for up to 64 classes, and there are {self.outputs}. Leave out task.rules.")
        for label in sorted(self.stated.keys() - self.state["classes"]):
            hint = suggest(label, self.state["classes"])
            raise HedgerowError(f"The setting task.rules names {label!r}, which no training label is. {hint}")


def _is_whole(store: IncidenceStore, incidences: Mask) -> Mask:
    """Which hyperedges have members, and all of them among some incidences."""
    sizes = store.grouping("hyperedge").sizes
    return np.asarray((sizes > 0) & (count_per_unit(store, "incidence", incidences) == sizes))
