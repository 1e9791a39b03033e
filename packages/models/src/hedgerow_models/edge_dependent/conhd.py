"""CoNHD: diffusion of a state for each incidence (Zheng and Worring 2024)."""

from functools import partial
from typing import Literal, NamedTuple, cast

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import (
    LEVELS,
    OPPOSITE,
    SIDES,
    Batch,
    Dropout,
    ExchangerChoice,
    FeatureLinear,
    Schema,
    Side,
    States,
    Step,
    at_least,
    exchanger_field,
    rate,
)

from ..features import CarriedFeatures, incidence_linear
from .base import CommonSettings, EdgeDependentModel
from .scope import Scope, placed, taken


@attrs.frozen(kw_only=True)
class CoNHDSettings(CommonSettings):
    """The settings of CoNHD. Φ and Ψ are each two blocks of `exchanger`: "isab", or "deepsets" for the authors' UNP."""

    layers: int = at_least(1, default=2)
    heads: int = at_least(1, default=4)
    input_dropout: float = rate(default=0.7)
    exchanger: ExchangerChoice = exchanger_field("isab")
    form: Literal["gradient-descent", "admm"] = "gradient-descent"


class Diffusion(NamedTuple):
    """A row per incidence: h⁰, h, and the latest results a and b of the exchanges within each side."""

    first: Tensor
    h: Tensor
    hyperedge: Tensor
    node: Tensor


class CoNHD(EdgeDependentModel):
    """Diffusion of a state for each incidence.

    h⁰ = Drop(ReLU(Lin(x_v))), then L times with the same weights h = Lin(h ‖ a ‖ b ‖ h⁰).
    a = Drop(Φ(h + Lin(p))) within hyperedges and b = Drop(Ψ(h + Lin(p))) within nodes, for incidence features p.
    In the ADMM form, a = Drop(Φ(2h − a + Lin(p))) + a − h, b likewise, and h = Lin(a ‖ b ‖ h⁰).
    A labelled node or hyperedge takes the mean over its incidences.
    """

    Settings = CoNHDSettings
    levels = LEVELS

    def __init__(self, schema: Schema, settings: CoNHDSettings | None = None) -> None:
        settings = settings or CoNHDSettings()
        super().__init__(schema, settings)
        width, self.layers, self.is_admm = self.width, settings.layers, settings.form == "admm"
        self.levels = ("incidence",) if schema.level == "incidence" else ("incidence", schema.level)
        self.hops = self.layers if schema.level == "incidence" else self.layers + 1
        self.input_dropout, self.dropout = Dropout(settings.input_dropout), Dropout(settings.dropout)
        self.encode = FeatureLinear(self.feature_width, width)
        self.hyperedge_features = CarriedFeatures(schema, ("hyperedge",), "incidence", width, 0.0)
        has_positions = "incidence" in schema.features
        self.position = nn.ModuleDict(
            {side: nn.Linear(schema.features["incidence"], width) for side in SIDES if has_positions}
        )
        block = partial(settings.exchanger.build, width, heads=settings.heads)
        self.first_block, self.second_block = (nn.ModuleDict({side: block() for side in SIDES}) for _ in range(2))
        self.update = nn.Linear((3 if self.is_admm else 4) * width, width)

    def forward(self, batch: Batch) -> States:
        now = self._start(batch)
        for later in reversed(range(self.layers)):
            for side in SIDES:
                now = self.recomputable(self._exchange, side, now, batch, later)
            now = self._update(now)
        return self._states(now.h, batch)

    def _start(self, batch: Batch) -> Diffusion:
        rows = batch.by_node.broadcast(self.encode(self.node_features(batch)))
        h = self.input_dropout(self.hyperedge_features(batch, onto=rows).relu())
        return Diffusion(first=h, h=h, hyperedge=h, node=h)

    def _exchange(self, side: Side, now: Diffusion, batch: Batch, later_layers: int = 0) -> Diffusion:
        scope, last = Scope.of(batch, side, self.level, later_layers), getattr(now, side)
        z = taken(2 * now.h - last if self.is_admm else now.h, scope.rows)
        if self.position:
            position = cast(nn.Linear, self.position[side])
            z = z + taken(incidence_linear(batch, position.weight, position.bias), scope.rows)
        z = self.second_block[side](self.first_block[side](z, scope.own), scope.own)
        result = placed(self.dropout(z), scope.rows, len(last))
        return now._replace(**{side: result + last - now.h if self.is_admm else result})

    def _update(self, now: Diffusion) -> Diffusion:
        """Lin of the parts side by side, without copying them into one tensor."""
        parts = (now.hyperedge, now.node, now.first) if self.is_admm else (now.h, now.hyperedge, now.node, now.first)
        weights = self.update.weight.chunk(len(parts), 1)
        h = F.linear(parts[0], weights[0], self.update.bias)
        for part, weight in zip(parts[1:], weights[1:], strict=True):
            h = torch.addmm(h, part, weight.T)
        return now._replace(h=h)

    def _states(self, h: Tensor, batch: Batch) -> States:
        pooled = {} if self.level == "incidence" else {self.level: batch.by(self.level).mean(h)}
        return States(incidence=h, **pooled)

    def steps(self) -> list[Step]:
        """A layer is two steps, and starts on the side where the last one ended, which saves a pass over the data."""
        steps = [Step("hyperedge", lambda _, batch: States(incidence=torch.stack(self._start(batch), 1)))]
        for _ in range(self.layers):
            first, second = steps[-1].within, OPPOSITE[steps[-1].within]
            steps += [Step(side, partial(self._half_layer, side, side == second)) for side in (first, second)]
        last = steps[-1].within if self.level == "incidence" else self.level
        return [*steps, Step(last, lambda states, batch: self._states(_unstacked(states).h, batch))]

    def _half_layer(self, side: Side, ends_layer: bool, states: States, batch: Batch) -> States:
        now = self._exchange(side, _unstacked(states), batch)
        return States(incidence=torch.stack(self._update(now) if ends_layer else now, 1))


def _unstacked(states: States) -> Diffusion:
    assert states.incidence is not None
    return Diffusion(*states.incidence.unbind(1))
