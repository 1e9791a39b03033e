"""What a network is asked in training, in validation and in the end."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from .._data.splits import Split
from .._data.store import IncidenceStore
from .._data.table import TEST, TRAIN, VALID
from .._nn.batch import Batch
from .._nn.network import Network
from .known_labels import Masker

if TYPE_CHECKING:
    from .pipeline import Inputs, Pipeline


class Question(NamedTuple):
    """`ask` gives a network's outputs, a row for each row of `targets`, and the model's own loss or None."""

    ask: Callable[[Network], tuple[Tensor, Tensor | None]]
    targets: Tensor


class Examples(Protocol):
    """A run's data, as the trainer needs it.

    Attributes:
        batch: As large as that of any step, and on the run's device.
        validation: The same every time, or None if nothing is held out for it.
    """

    batch: Batch
    validation: Question | None

    def draw(self) -> Question:
        """The question of one training step, drawn with torch's generator."""

    def answers(self) -> Mapping[int, tuple[Tensor, Tensor]]:
        """The trained network's outputs and their targets, by part of the split. Empty parts are left out."""


class LabelExamples:
    """The labelled items of one hypergraph."""

    def __init__(self, pipeline: Pipeline, store: IncidenceStore, split: Split, inputs: Inputs) -> None:
        self.pipeline, self.inputs, self.batch = pipeline, inputs, inputs.batch
        device, share = inputs.batch.device, pipeline.settings.training.hidden_share
        self.is_training = torch.tensor(split == TRAIN, device=device)
        self.items = {part: torch.tensor(np.flatnonzero(split == part), device=device) for part in (TRAIN, VALID, TEST)}
        self.masker = Masker(store, pipeline.task.level, split, share, device)
        valid = self.items[VALID]
        self.validation = self._question(pipeline.showing(inputs, self.is_training), valid) if len(valid) else None

    def draw(self) -> Question:
        if not self.pipeline.step_transforms:
            return self._question(self.batch, self.items[TRAIN])
        hidden = self.items[TRAIN][self.masker.draw()]
        return self._question(self.pipeline.showing(self.inputs, self.is_training.index_fill(0, hidden, False)), hidden)

    def answers(self) -> Mapping[int, tuple[Tensor, Tensor]]:
        outputs = self.pipeline.outputs(self.inputs, self.is_training)
        return {part: (outputs[items], self.inputs.targets[items]) for part, items in self.items.items() if len(items)}

    def _question(self, batch: Batch, items: Tensor) -> Question:
        def ask(network: Network) -> tuple[Tensor, Tensor | None]:
            outputs, own_loss = network(batch)
            return outputs.index_select(0, items), own_loss

        return Question(ask, self.inputs.targets[items])
