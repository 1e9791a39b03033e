"""From a model's states to one row per node, hyperedge or incidence."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._base.errors import HedgerowError
from .._data.store import OPPOSITE, SIDES, Side
from .._data.table import Level
from .batch import Batch
from .model import Model, Schema, States
from .segments import Reduction
from .sparse import FeatureLinear


class Readout(nn.Module):
    """Gives a row of `width` columns for each real item of `schema.level`.

    It is built as `Readout(schema, model)`. Further keyword parameters are settings, reached as `readout.NAME`.

    Attributes:
        hops: 0 if a row needs only the states of its item, or of an incidence's node and hyperedge. 1 if it needs
            those along its item's incidences too. None if it reads more, and so cannot be sampled.
    """

    hops: int | None = None

    def __init__(self, schema: Schema, model: Model) -> None:
        super().__init__()
        self.level: Level = schema.level
        self.width = model.width

    @classmethod
    def untrained(cls, schema: Schema, model: Model) -> "Readout":
        """The form of it that has no weights, with which `embed` reads a level that was not trained on."""
        return cls(schema, model)

    def forward(self, states: States, batch: Batch) -> Tensor:
        """A row for each real item."""
        raise NotImplementedError

    def rows(self, batch: Batch) -> range | None:
        """The incidence rows that it reads, if it knows that it needs no others."""
        return None


def leading(x: Tensor, rows: int | None) -> Tensor:
    """`x[:rows]`. Even a slice of all rows would cost a copy in the backward pass."""
    return x if rows is None or rows >= len(x) else x[:rows]


def _require(condition: bool, readout: str, needs: str) -> None:
    if not condition:
        raise HedgerowError(f"The readout {readout!r} needs {needs}. Choose another readout.")


def _states(states: States, level: Level) -> Tensor:
    rows = states.at(level)
    if rows is None:
        raise HedgerowError(f"The model declares {level} states in `levels` but gave none.")
    return rows


class DirectReadout(Readout):
    """The model's own states at that level."""

    hops = 0

    def __init__(self, schema: Schema, model: Model) -> None:
        super().__init__(schema, model)
        _require(self.level in model.levels, "direct", f"a model with {self.level} states")

    def forward(self, states: States, batch: Batch) -> Tensor:
        return leading(_states(states, self.level), batch.counts[self.level])

    def rows(self, batch: Batch) -> range | None:
        return batch.rows("incidence") if self.level == "incidence" else None


class VirtualReadout(Readout):
    """The state of each node's or hyperedge's virtual incidence."""

    hops = 0

    def __init__(self, schema: Schema, model: Model) -> None:
        super().__init__(schema, model)
        possible = "incidence" in model.levels and getattr(model.virtual, self.level, False)
        _require(possible, "virtual", f"node or hyperedge labels and a model with virtual {self.level}-incidences")

    def forward(self, states: States, batch: Batch) -> Tensor:
        rows = batch.rows(self.level)
        return _states(states, "incidence")[rows.start : rows.stop]

    def rows(self, batch: Batch) -> range:
        return batch.rows(self.level)


class PoolReadout(Readout):
    """Pools the states of an item's incidences or, failing those, of the items across them."""

    hops = 1

    def __init__(self, schema: Schema, model: Model, pooling: Reduction = "mean") -> None:
        super().__init__(schema, model)
        _require(schema.level != "incidence", "pool", "node or hyperedge labels")
        self.side, self.pooling = cast(Side, schema.level), pooling
        self.source: Level = "incidence" if "incidence" in model.levels else OPPOSITE[self.side]
        _require(self.source in model.levels, "pool", "states to pool")

    def forward(self, states: States, batch: Batch) -> Tensor:
        own, x = batch.real(self.side), leading(_states(states, self.source), batch.counts[self.source])
        if self.source == "incidence":
            return own.reduce(x, self.pooling)
        across = batch.real(self.source)
        if self.pooling == "max":
            return own.max(across.broadcast(x))
        return own.gather_mean(x, across) if self.pooling == "mean" else own.at_true_size(own.gather_sum(x, across))


class JoinReadout(Readout):
    """Joins the states of an incidence's node and hyperedge.

    Side by side under a linear head they would only add up, so a node could not play different roles in
    hyperedges. With `hidden` they pass through one layer, together with the incidence's own features.
    """

    hops = 0

    def __init__(self, schema: Schema, model: Model, hidden: bool = True) -> None:
        super().__init__(schema, model)
        self.sides = [side for side in SIDES if side in model.levels]
        _require(self.level == "incidence" and bool(self.sides), "join", "incidence labels and node states")
        self.linears = nn.ModuleList(nn.Linear(model.width, model.width) for _ in self.sides if hidden)
        own_width = schema.features.get("incidence", 0) if hidden else 0
        self.own = FeatureLinear(own_width, model.width) if own_width else None
        self.width = model.width * (1 if hidden else len(self.sides))

    @classmethod
    def untrained(cls, schema: Schema, model: Model) -> Readout:
        return cls(schema, model, hidden=False)

    def forward(self, states: States, batch: Batch) -> Tensor:
        parts = [leading(_states(states, side), batch.counts[side]) for side in self.sides]
        if self.linears:
            parts = [linear(x) for linear, x in zip(self.linears, parts, strict=True)]
        rows = [batch.real(side).broadcast(x) for side, x in zip(self.sides, parts, strict=True)]
        if not self.linears:
            return torch.cat(rows, 1)
        if self.own is not None:
            rows.append(self.own(batch.features["incidence"]))
        return F.gelu(sum(rows[1:], rows[0]))
