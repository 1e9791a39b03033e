"""What a network is asked in training, in validation and in the end."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._data.splits import Split, independent_groups
from .._data.store import IncidenceStore
from .._data.table import TEST, TRAIN, VALID
from .._nn.batch import Batch
from .._nn.network import Network
from .._tasks.intervals import Answers
from .masker import Masker

if TYPE_CHECKING:
    from .pipeline import Inputs, Pipeline


class Question(NamedTuple):
    """`ask` gives a network's outputs, a row for each row of `targets`, and the model's own loss or None."""

    ask: Callable[[Network], tuple[Tensor, Tensor | None]]
    targets: Tensor


def question_about(batch: Batch, rows: Tensor, targets: Tensor) -> Question:
    def ask(network: Network) -> tuple[Tensor, Tensor | None]:
        outputs, own_loss = network(batch)
        return outputs.index_select(0, rows), own_loss

    return Question(ask, targets)


class Examples:
    """A run's data, as the trainer needs it.

    Attributes:
        batch: Like that of a step, and on the run's device.
        validation: The same every time, or None if nothing is held out for it.
        steps_per_epoch: How many steps make an epoch.
        shares: How many batches make a step. Processes divide them among themselves.
    """

    batch: Batch
    validation: Question | None
    steps_per_epoch: int = 1
    shares: int = 1

    def draw(self, step: int, share: int) -> Question:
        """One share of a training step, drawn with torch's generator. They are asked for in order, from any step."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of what only training needed."""

    def answers(self) -> Mapping[int, Answers]:
        """The trained network's answers, in the order of the items, by part of the split. Empty parts are left out."""
        raise NotImplementedError


class LabelExamples(Examples):
    """The labelled items of one hypergraph."""

    def __init__(self, pipeline: Pipeline, store: IncidenceStore, split: Split, inputs: Inputs) -> None:
        self.pipeline, self.store, self.inputs, self.batch = pipeline, store, inputs, inputs.batch
        device, share = inputs.batch.device, pipeline.settings.training.hidden_share
        self.is_training = torch.tensor(split == TRAIN, device=device)
        self.items = {part: torch.tensor(np.flatnonzero(split == part), device=device) for part in (TRAIN, VALID, TEST)}
        self.masker = Masker(store, pipeline.task.level, split, share, device, pipeline.settings.training.split_within)
        valid = self.items[VALID]
        self.validation = self._question(pipeline.showing(inputs, self.is_training), valid) if len(valid) else None

    def draw(self, step: int, share: int) -> Question:
        if not self.pipeline.step_transforms:
            return self._question(self.batch, self.items[TRAIN])
        hidden = self.items[TRAIN][self.masker.draw()]
        return self._question(self.pipeline.showing(self.inputs, self.is_training.index_fill(0, hidden, False)), hidden)

    def answers(self) -> Mapping[int, Answers]:
        outputs, method = self.pipeline.outputs(self.inputs, self.is_training), self.pipeline.settings.training.split
        return {
            part: Answers(
                outputs[items],
                self.inputs.targets[items],
                independent_groups(self.store, self.pipeline.task.level, method, items.cpu().numpy()),
            )
            for part, items in self.items.items()
            if len(items) and part != TRAIN
        }

    def _question(self, batch: Batch, items: Tensor) -> Question:
        return question_about(batch, items, self.inputs.targets[items])
