"""What the trainer takes its steps on."""

import attrs
import torch
from torch import Tensor

from .._data.table import VALID
from .._fitted.inputs import Inputs
from .._fitted.outputs import outputs
from .._nn.network import Network
from .._tasks.query import RunData
from .._tasks.task import items_within
from .example import Example
from .steady import SteadyBatches

# Outputs that validation holds at once. Only many classes come to it.
VALUES_TO_VALIDATE = 2**24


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

    def steady(self) -> SteadyBatches | None:
        """The same examples in a form that a GPU can replay, if there is one."""
        return None

    def close(self) -> None:
        """Let go of what only training needed."""


class FullBatches(Batches):
    """Each of the task's queries, on the whole of its hypergraph."""

    def __init__(self, inputs: Inputs, data: RunData) -> None:
        task = inputs.fitted.task
        self.inputs, self.data, self.draw_query = inputs, data, task.examples(data, inputs.device)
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

    def steady(self) -> SteadyBatches | None:
        can_replay = self.inputs.device.type == "cuda" and self.inputs.fitted.network.model.can_replay
        return SteadyBatches.of(self.inputs, self.data) if can_replay else None

    def validate(self, network: Network) -> tuple[Tensor, Tensor]:
        assert self.validation is not None
        fitted = attrs.evolve(self.inputs.fitted, network=network)
        pieces = (rows for part, inputs in self.validation_parts for _, rows in outputs(fitted, inputs, part))
        return torch.cat(list(pieces)), self.validation.targets
