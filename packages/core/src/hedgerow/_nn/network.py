"""A model, its readout and its head as one module."""

from __future__ import annotations

import attrs
from torch import Tensor, nn

from .._base.plugins import find
from .batch import Batch
from .model import Model, Schema
from .readouts import Readout, leading


class Network(nn.Module):
    """Maps a `Batch` to `outputs` numbers for each item of `schema.level`, and the model's own loss or None.

    For a sample, it gives the rows of the seeds alone.
    """

    def __init__(
        self, model: Model, schema: Schema, outputs: int, readout: Readout | None = None, head: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.model = model
        self.readout: Readout = readout or find("readouts", model.default_readout(schema.level))(schema, model)
        self.head = model.head(self.readout.width, outputs) if head is None else head

    @property
    def hops(self) -> int:
        """How far around an item a sample must reach, where the model and the readout both say."""
        return (self.model.hops or 0) + (self.readout.hops or 0)

    def read(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """The rows before the head, and the model's own loss."""
        wanted = self.readout.rows(batch)
        if wanted is not None and len(wanted) == batch.counts[self.readout.level]:
            wanted = wanted[: batch.seeds]
        states = self.model(attrs.evolve(batch, read=wanted))
        return leading(self.readout(states, batch), batch.seeds), states.loss

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """The outputs, and the model's own loss."""
        rows, own_loss = self.read(batch)
        return self.head(rows), own_loss
