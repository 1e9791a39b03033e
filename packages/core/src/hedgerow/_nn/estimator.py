"""The interface of a model that is fitted in one call, on a table with a row for each item."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._base.errors import HedgerowError
from .._data.chunks import chunks
from .._data.table import Indices
from .batch import Batch
from .item_features import ItemFeatures
from .model import Model, Schema, States, Step

_ITEMS_AT_ONCE = 2**14


class Labelled(NamedTuple):
    """Some items. `y` has a class number for each, or else a row like the outputs. `loss` judges their outputs."""

    x: ItemFeatures
    y: NDArray[Any]
    loss: Callable[[NDArray[np.float32]], float]


class Estimator(Model):
    """A model such as logistic regression. Its states are the task's outputs, and a network can be blended with it.

    Attributes:
        objective: What the outputs are: logits of "classes", logits of "labels" that each hold or not, or "numbers".
        most_to_blend: With more outputs than this it costs too much for a blend, and is left out of it.
        state: What `fit` has learned, saved with the run: each value is a numeric array or JSON data.
    """

    with_clock = MappingProxyType({})
    takes_sparse = True
    most_to_blend: ClassVar[float] = math.inf
    state: Mapping[str, Any] = {}

    def __init__(self, schema: Schema, settings: Any = None) -> None:
        super().__init__()
        name = type(self).__name__
        if schema.objective is None:
            raise HedgerowError(f"{name} needs a task with an `objective`, such as classification. Use another model.")
        if not schema.features:
            raise HedgerowError(f"{name} has no features to read. Add some, as with --set transforms=sizes.")
        self.settings, self.objective = settings or self.Settings(), schema.objective
        self.width, self.levels = schema.outputs, (schema.level,)
        self.hops = 0 if schema.level == "incidence" else 1

    def fit(self, training: Labelled, validation: Labelled | None, seed: int) -> None:
        """Learn `state`. The validation items may steer choices, such as when to stop."""
        raise NotImplementedError

    def estimate(self, x: ItemFeatures) -> NDArray[np.float32]:
        """The outputs for some items."""
        raise NotImplementedError

    def outputs(self, batch: Batch, items: Indices) -> Tensor:
        """Likewise for some items of a batch."""
        pieces = (ItemFeatures.of(batch, self.levels[0], items[some]) for some in chunks(len(items), _ITEMS_AT_ONCE))
        return torch.from_numpy(np.vstack([self.estimate(x) for x in pieces], dtype=np.float32)).to(batch.device)

    def steps(self) -> list[Step]:
        (level,) = self.levels

        def states(_: States, batch: Batch) -> States:
            return States(**{level: self.outputs(batch, np.arange(batch.counts[level]))})

        return [Step("node" if level == "node" else "hyperedge", states)]

    def head(self, width: int, outputs: int) -> nn.Module:
        return nn.Identity()
