"""HMP: hypergraph-native message passing, with one state for each incidence."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import (
    OPPOSITE,
    SIDES,
    Batch,
    ExchangerChoice,
    FeatureLinear,
    HedgerowError,
    Level,
    Model,
    Schema,
    Segments,
    Side,
    States,
    Step,
    Virtual,
    at_least,
    exchanger_field,
    rate,
)
from hedgerow_exchangers import NormedExchanger, add_exchanged, describe_path


@attrs.frozen(kw_only=True)
class HMPSettings:
    """The width is `heads × head_width`.

    Attributes:
        feed_forward: Follow each layer with H += Lin(Drop(GELU(Lin(LN(H))))). The published model has none.
        exchanger: The exchanger within hyperedges, and within nodes unless `node_exchanger` is set.
        virtual_node_incidences: By default on exactly when nodes are labelled.
        virtual_hyperedge_incidences: By default on exactly when hyperedges are labelled.
    """

    layers: int = at_least(0, default=2)
    heads: int = at_least(1, default=4)
    head_width: int = at_least(1, default=16)
    dropout: float = rate(default=0.1)
    input_dropout: float = rate(default=0.1)
    feed_forward: bool = False
    exchanger: ExchangerChoice = exchanger_field("switch")
    node_exchanger: ExchangerChoice | None = exchanger_field(None)
    virtual_node_incidences: bool | None = None
    virtual_hyperedge_incidences: bool | None = None


class FeedForward(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), FeatureLinear(width, width, dropout)
        )

    def forward(self, h: Tensor) -> Tensor:
        update: Tensor = self.mlp(h)
        return h + update


class HMP(Model):
    """H = Lin(Drop(GELU(Lin(B)))) + f₀ᵛ(Lin(Drop(X))) + f₀ᵉ(Lin(Drop(E))), then L times H += fᵛ(H) + fᵉ(H).

    B, X and E are the features of incidences, nodes and hyperedges, and a missing one drops its term.
    Each fᵛ exchanges within hyperedges and each fᵉ within nodes, behind its own LayerNorm.
    """

    Settings = HMPSettings
    is_default = True
    levels = ("incidence",)
    takes_sparse = True

    def __init__(self, schema: Schema, settings: HMPSettings | None = None) -> None:
        super().__init__()
        settings = self.settings = settings or HMPSettings()
        width = self.width = settings.heads * settings.head_width
        node, hyperedge = settings.virtual_node_incidences, settings.virtual_hyperedge_incidences
        self.virtual = Virtual(
            node=schema.level == "node" if node is None else node,
            hyperedge=schema.level == "hyperedge" if hyperedge is None else hyperedge,
        )
        self.has_type_code = self.virtual.node or self.virtual.hyperedge
        if not schema.features and not self.has_type_code:
            raise HedgerowError("HMP has no features to start from. Add some, as with --set transforms=sizes.")

        def within(side: Side) -> NormedExchanger:
            choice = (settings.node_exchanger if side == "node" else None) or settings.exchanger
            return NormedExchanger(width, choice.build(width, heads=settings.heads, dropout=settings.dropout))

        attributes = schema.features.get("incidence", 0) + 2 * self.has_type_code
        self.encode_incidences = (
            nn.Sequential(nn.Linear(attributes, width), nn.GELU(), FeatureLinear(width, width, settings.input_dropout))
            if attributes
            else None
        )
        self.featured_sides = [side for side in SIDES if side in schema.features]
        self.hops = settings.layers + bool(self.featured_sides)
        self.encode = nn.ModuleDict(
            {side: FeatureLinear(schema.features[side], width, settings.input_dropout) for side in self.featured_sides}
        )
        self.spread = nn.ModuleDict({side: within(OPPOSITE[side]) for side in self.featured_sides})
        self.within_hyperedges = nn.ModuleList(within("hyperedge") for _ in range(settings.layers))
        self.within_nodes = nn.ModuleList(within("node") for _ in range(settings.layers))
        # The last layer's block is in the head, where it runs on the rows read out alone.
        between_layers = range(settings.layers - 1 if settings.feed_forward else 0)
        self.feed_forward = nn.ModuleList(FeedForward(width, settings.dropout) for _ in between_layers)

    @classmethod
    def search_space(cls, level: Level) -> dict[str, str]:
        """The paper's."""
        rates = dict.fromkeys(("dropout", "input_dropout"), "0..0.2" if level == "incidence" else "0..0.8")
        return {"layers": "1..10", "heads": "1..8", "head_width": "8..64", **rates}

    def forward(self, batch: Batch) -> States:
        h = self.recomputable(self._first_states, batch)
        for k in range(self.settings.layers):
            h = self._layer(k, h, batch)
        return States(incidence=h)

    def _layer(self, k: int, h: Tensor, batch: Batch) -> Tensor:
        branches = [self._branch(k, "hyperedge", batch), self._branch(k, "node", batch)]
        read = batch.needed(self.settings.layers - 1 - k)
        return self._fed_forward(k, add_exchanged(h, h, branches, read=read, recompute=self.recompute), read)

    def _branch(self, k: int, side: Side, batch: Batch) -> tuple[nn.Module, Segments]:
        return (self.within_nodes if side == "node" else self.within_hyperedges)[k], batch.by(side)

    def _fed_forward(self, k: int, h: Tensor, read: range | Tensor | None = None) -> Tensor:
        if k >= len(self.feed_forward):
            return h
        if isinstance(read, Tensor):
            return h.index_copy(0, read, self.recomputable(self.feed_forward[k], h.index_select(0, read)))
        out: Tensor = self.recomputable(self.feed_forward[k], h)
        return out

    def steps(self) -> list[Step]:
        """A layer is two steps, and starts on the side where the last one ended, which saves a pass over the data."""
        steps = [Step("hyperedge", lambda _, batch: States(incidence=self._encoded_incidences(batch)))]
        steps += [_on_incidences(OPPOSITE[side], partial(self._add_spread, side)) for side in self.featured_sides]
        for k in range(self.settings.layers):
            first = steps[-1].within
            steps.append(_on_incidences(first, partial(self._begin_layer, k, first)))
            steps.append(_on_incidences(OPPOSITE[first], partial(self._end_layer, k, OPPOSITE[first])))
        return steps

    def _begin_layer(self, k: int, side: Side, h: Tensor, batch: Batch) -> Tensor:
        return torch.stack([h, add_exchanged(h, h, [self._branch(k, side, batch)])], 1)

    def _end_layer(self, k: int, side: Side, both: Tensor, batch: Batch) -> Tensor:
        h, partial_sum = both.unbind(1)
        return self._fed_forward(k, add_exchanged(partial_sum, h, [self._branch(k, side, batch)]))

    def attention(self, batch: Batch, rows: Tensor, asking: Tensor) -> Tensor | None:
        """The mean over the heads of every fᵛ, f₀ᵛ included."""
        h, read = self._first_states(batch), list[tuple[Any, Tensor]]()
        if "node" in self.featured_sides:
            read.append((self.spread["node"], self._encoded("node", batch)[batch.by_node.index[rows]]))
        for k, f_v in enumerate(self.within_hyperedges):
            read.append((f_v, h[rows]))
            h = self._layer(k, h, batch)
        if not read or not read[0][0].can_fuse:
            return None
        return torch.cat([f_v.exchanger.weights(f_v.norm(x), asking) for f_v, x in read]).mean(0)

    def _first_states(self, batch: Batch) -> Tensor:
        h = self._encoded_incidences(batch)
        for side in self.featured_sides:
            h = self._add_spread(side, h, batch)
        return h

    def _add_spread(self, side: Side, h: Tensor, batch: Batch) -> Tensor:
        x = batch.by(side).broadcast(self._encoded(side, batch).to(h.dtype))
        branch, read = (self.spread[side], batch.by(OPPOSITE[side])), batch.needed(self.settings.layers)
        return add_exchanged(h, x, [branch], read=read, recompute=self.recompute)

    def _encoded_incidences(self, batch: Batch) -> Tensor:
        rows, like = len(batch.by_node.index), next(self.parameters())
        if self.encode_incidences is None:
            return like.new_zeros(rows, self.width)
        attributes = []
        if "incidence" in batch.features:
            attributes.append(F.pad(batch.dense("incidence").to(like), (0, 0, 0, rows - batch.counts["incidence"])))
        if self.has_type_code:
            code = like.new_zeros(rows, 2)
            for column, kind in enumerate((batch.rows("hyperedge"), batch.rows("node"))):
                code[kind.start : kind.stop, column] = 1
            attributes.append(code)
        encoded: Tensor = self.encode_incidences(torch.cat(attributes, 1))
        return encoded.to(like.dtype)

    def _encoded(self, side: Side, batch: Batch) -> Tensor:
        """Virtual nodes and hyperedges have zero features, so they get the bias."""
        encode = cast(FeatureLinear, self.encode[side])
        real = encode(batch.features[side])
        return torch.cat([real, encode.bias.expand(batch.by(side).count - len(real), -1)])

    def head(self, width: int, outputs: int) -> nn.Module:
        last_block = [FeedForward(width, self.settings.dropout)] if self.settings.feed_forward else []
        return nn.Sequential(*last_block, nn.LayerNorm(width), nn.Linear(width, outputs))

    def stored_bytes(self, batch: Batch, itemsize: int) -> int:
        """Each exchanger keeps Q, K and V, and each layer its float32 input."""
        exchangers = [module for module in self.modules() if isinstance(module, NormedExchanger)]
        per_element = sum(2 + (3 * itemsize if module.can_fuse else 8 * itemsize) for module in exchangers)
        per_element += self.settings.feed_forward * self.settings.layers * (5 + 3 * itemsize)
        return len(batch.by_node.index) * self.width * (per_element + 3 * itemsize)

    def compute_path(self, batch: Batch) -> str:
        if any(isinstance(module, NormedExchanger) and module.can_fuse for module in self.modules()):
            return describe_path(batch.device, next(self.parameters()).dtype)
        return super().compute_path(batch)


def _on_incidences(within: Side, update: Callable[[Any, Batch], Tensor]) -> Step:
    return Step(within, lambda states, batch: States(incidence=update(states.incidence, batch)))
