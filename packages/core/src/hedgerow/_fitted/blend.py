"""A network's outputs and some estimators', in a weighted sum."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
from torch import Tensor

from .._base.errors import HedgerowError
from .._base.plugins import find
from .._data.table import Indices
from .._nn.batch import Batch
from .._nn.estimator import Estimator
from .._nn.model import Schema


@attrs.define(eq=False)
class Blend:
    """Until it has weights, it passes the network's outputs on as they are.

    Attributes:
        estimators: By their registered names.
        own_weight: The weight of the network.
        weights: That of each estimator that has any.
    """

    estimators: Mapping[str, Estimator] = attrs.field(factory=dict)
    own_weight: float = 1.0
    weights: Mapping[str, float] = attrs.field(factory=dict)

    @classmethod
    def of(cls, names: tuple[str, ...], schema: Schema) -> Blend:
        factories: dict[str, Any] = {name: find("models", name) for name in names}
        for name, factory in factories.items():
            if not (isinstance(factory, type) and issubclass(factory, Estimator)):
                raise HedgerowError(f"The setting blend takes models that are fitted in one call, and not {name!r}.")
        cheap = {name: factory for name, factory in factories.items() if schema.outputs <= factory.most_to_blend}
        return cls({name: factory(schema, factory.Settings()) for name, factory in cheap.items()})

    @property
    def hops(self) -> int:
        return max((self.estimators[name].hops or 0 for name in self.weights), default=0)

    def __call__(self, outputs: Tensor, batch: Batch, items: Indices) -> Tensor:
        """From the network's outputs for some items of a batch."""
        if not self.weights:
            return outputs
        terms = (weight * self.estimators[name].outputs(batch, items) for name, weight in self.weights.items())
        return sum(terms, self.own_weight * outputs)

    def state(self) -> dict[str, Any]:
        states = {name: dict(self.estimators[name].state) for name in self.weights}
        return {"own_weight": self.own_weight, "weights": dict(self.weights), "estimators": states}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.own_weight, self.weights = state["own_weight"], state["weights"]
        for name in self.weights:
            self.estimators[name].state = state["estimators"][name]
