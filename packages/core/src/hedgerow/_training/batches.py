"""What the trainer takes its steps on."""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import torch
from torch import Tensor

from .._data.table import VALID
from .._fitted.inputs import Inputs
from .._fitted.outputs import outputs
from .._nn.batch import Batch
from .._nn.network import Network
from .._tasks.query import Query, RunData
from .._tasks.task import items_within

# Outputs that validation holds at once. Only many classes come to it.
VALUES_TO_VALIDATE = 2**24


class Example(NamedTuple):
    """`run` gives a network's outputs, a row for each row of `targets`, and the model's own loss or None."""

    run: Callable[[Network], tuple[Tensor, Tensor | None]]
    targets: Tensor

    @classmethod
    def of(cls, query: Query, batch: Batch, inputs: Inputs) -> "Example":
        return cls(lambda network: query.run(network, batch, inputs.lookups), query.targets.to(batch.device))


class Batches:
    """A run's training examples, and its validation.

    Attributes:
        has_validation: Whether anything is held out for it.
        steps_per_epoch: How many steps make an epoch.
        shards: How many examples make a step. Processes divide them among themselves.
    """

    has_validation: bool
    steps_per_epoch: int = 1
    shards: int = 1

    def draw(self, step: int, shard: int) -> Example:
        """One shard of a training step, drawn with torch's generator. They are asked for in order, from any step."""
        raise NotImplementedError

    def validate(self, network: Network) -> tuple[Tensor, Tensor]:
        """A network's outputs for the validation items, which are the same every time, and their targets."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of what only training needed."""


class FullBatches(Batches):
    """Each of the task's queries, on the whole of its hypergraph."""

    def __init__(self, inputs: Inputs, data: RunData) -> None:
        task = inputs.fitted.task
        self.inputs, self.draw_query = inputs, task.examples(data, inputs.device)
        whole = task.held_out(data, VALID)
        self.validation = whole and whole.thinned(items_within(task, VALUES_TO_VALIDATE))
        self.has_validation = self.validation is not None
        self.latest = inputs
        # Each is put on the device now, so that validation stays a full batch too.
        self.validation_parts = (
            [(part, inputs.of(part.store)) for part in self.validation.parts()] if self.validation else []
        )
        for _, of_part in self.validation_parts:
            of_part.batch  # noqa: B018

    def draw(self, step: int, shard: int) -> Example:
        query = self.draw_query()
        self.latest = self.latest.of(query.store)
        return Example.of(query, self.latest.showing(query.shown), self.latest)

    def validate(self, network: Network) -> tuple[Tensor, Tensor]:
        assert self.validation is not None
        fitted = attrs.evolve(self.inputs.fitted, network=network)
        pieces = (rows for part, inputs in self.validation_parts for _, rows in outputs(fitted, inputs, part))
        return torch.cat(list(pieces)), self.validation.targets
