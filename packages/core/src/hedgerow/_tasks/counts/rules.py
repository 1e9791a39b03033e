"""What a rule says, how a user states one, and what rules allow a hyperedge of some size."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from ..._base.errors import HedgerowError
from ..._base.text import one_line
from ..._data.store import Grouping
from ..._data.table import Indices

Counts = NDArray[np.int64]
_STATEMENT = re.compile(r"(?P<label>.+?)\s*(?:(?P<sign><=|>=|=)\s*(?P<count>[0-9]{1,9})|=\s*any)")


@attrs.frozen
class Rule:
    """How many members of a hyperedge have a label. Those with under `from_size` members need not reach `least`."""

    label: str
    least: int = 0
    most: int | None = None
    from_size: int = 0

    @property
    def is_binding(self) -> bool:
        return self.least > 0 or self.most is not None

    def __str__(self) -> str:
        if self.least == self.most:
            count = f"exactly {self.least}"
        elif self.most is None:
            count = f"at least {self.least}"
        else:
            count = f"{self.least} to {self.most}" if self.least else f"at most {self.most}"
        exception = f" (or fewer, with under {self.from_size} members)" if self.from_size else ""
        return f"{count} '{one_line(self.label)}'{exception}"


def stated_rules(statements: Iterable[str]) -> dict[str, Rule]:
    """By label, from texts such as `sender=1`, `cc<=3` and `to>=1`. `author=any` is a rule that binds nothing."""
    rules: dict[str, Rule] = {}
    for statement in statements:
        if not (parts := _STATEMENT.fullmatch(statement.strip())):
            raise HedgerowError(
                f"The setting task.rules cannot hold {statement!r}. Write CLASS=1, CLASS<=1, CLASS>=1 or CLASS=any."
            )
        rule = rules.get(parts["label"], Rule(parts["label"]))
        if parts["sign"] in ("=", ">="):
            rule = attrs.evolve(rule, least=max(rule.least, int(parts["count"])))
        if parts["sign"] in ("=", "<=") and (rule.most is None or int(parts["count"]) < rule.most):
            rule = attrs.evolve(rule, most=int(parts["count"]))
        if rule.most is not None and rule.least > rule.most:
            raise HedgerowError(
                f"The setting task.rules asks for at least {rule.least} and at most {rule.most} of {rule.label!r}. "
                "Leave one out."
            )
        rules[rule.label] = rule
    return rules


class Bounds(NamedTuple):
    """The `[hyperedges, classes]` counts that rules allow. A class without a limit may have every member."""

    least: Counts
    most: Counts

    @classmethod
    def of(cls, rules: Iterable[Rule], classes: Sequence[str], sizes: Indices) -> "Bounds":
        least = np.zeros((len(sizes), len(classes)), np.int64)
        most = least + sizes[:, None]
        for rule in rules:
            column = classes.index(rule.label)
            least[:, column] = np.where(sizes >= rule.from_size, rule.least, 0)
            if rule.most is not None:
                most[:, column] = np.minimum(sizes, rule.most)
        return cls(least, most)

    def hold_for(self, counts: Counts) -> NDArray[np.bool_]:
        """For each hyperedge and class."""
        return (self.least <= counts) & (counts <= self.most)


def hyperedge_of(members: Grouping) -> Indices:
    """For each member, the place of its hyperedge among these."""
    return np.repeat(np.arange(len(members.sizes)), members.sizes)


def class_counts(members: Grouping, codes: Indices, classes: int) -> Counts:
    """`[hyperedges, classes]`, from a code for each member. Codes that are no class are not counted."""
    is_class = (codes >= 0) & (codes < classes)
    cells = (hyperedge_of(members) * classes + codes)[is_class]
    return np.bincount(cells, minlength=len(members.sizes) * classes).reshape(-1, classes)
