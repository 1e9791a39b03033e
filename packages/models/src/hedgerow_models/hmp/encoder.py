"""HMP's first states, from the features of all three levels."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import OPPOSITE, SIDES, Batch, FeatureLinear, HedgerowError, Model, Schema, Side
from hedgerow_exchangers import add_exchanged

from ..features import incidence_linear
from .settings import HMPSettings


class Encoder(Model):
    """H⁰ = Lin(Drop(GELU(Lin(B)))) + f₀ᵛ(Lin(Drop(X))) + f₀ᵉ(Lin(Drop(E))).

    B, X and E are the features of incidences, nodes and hyperedges, and a missing one drops its term.
    HMP inherits these weights instead of containing them, because saved runs name them without a prefix.
    """

    takes_sparse = True

    def __init__(self, schema: Schema, settings: HMPSettings) -> None:
        super().__init__()
        self.settings = settings
        width = self.width = settings.heads * settings.head_width
        self.virtual = settings.virtual(schema.level)
        self.has_type_code = self.virtual.node or self.virtual.hyperedge
        if not schema.features and not self.has_type_code:
            raise HedgerowError("HMP has no features to start from. Add some, as with --set transforms=sizes.")

        self.incidence_width = schema.features.get("incidence", 0)
        columns = self.incidence_width + (2 if self.has_type_code else 0)
        self.encode_incidences = (
            nn.Sequential(nn.Linear(columns, width), nn.GELU(), FeatureLinear(width, width, settings.input_dropout))
            if columns
            else None
        )
        self.featured_sides = [side for side in SIDES if side in schema.features]
        self.encode = nn.ModuleDict(
            {side: FeatureLinear(schema.features[side], width, settings.input_dropout) for side in self.featured_sides}
        )
        self.spread = nn.ModuleDict(
            {side: settings.exchanger_within(OPPOSITE[side], schema) for side in self.featured_sides}
        )

    def first_states(self, batch: Batch) -> Tensor:
        h = self.encoded_incidences(batch)
        for side in self.featured_sides:
            h = self.add_features(side, h, batch)
        return h

    def encoded_incidences(self, batch: Batch) -> Tensor:
        """The term in B. Two more columns tell the kinds of virtual incidence from each other and from real ones."""
        rows, like = len(batch.by_node.index), next(self.parameters())
        if self.encode_incidences is None:
            return like.new_zeros(rows, self.width)
        first, rest = cast(nn.Linear, self.encode_incidences[0]), self.encode_incidences[1:]
        of_features, of_code = first.weight.split([self.incidence_width, first.in_features - self.incidence_width], 1)
        x = incidence_linear(batch, of_features, first.bias) if self.incidence_width else first.bias
        if self.has_type_code:
            code = like.new_zeros(rows, 2)
            for column, kind in enumerate((batch.rows("hyperedge"), batch.rows("node"))):
                code[kind.start : kind.stop, column] = 1
            x = x + F.linear(code, of_code)
        encoded: Tensor = rest(x)
        return encoded.to(like.dtype)

    def add_features(self, side: Side, h: Tensor, batch: Batch) -> Tensor:
        """H plus the term in X or in E."""
        x = batch.by(side).broadcast(self.encoded(side, batch).to(h.dtype))
        f_0 = self.spread[side], batch.by(OPPOSITE[side])
        return add_exchanged(h, x, [f_0], read=batch.needed(self.settings.layers), recompute=self.recompute)

    def encoded(self, side: Side, batch: Batch) -> Tensor:
        """Lin(Drop(X)) or Lin(Drop(E)). Virtual nodes and hyperedges have zero features, so they get the bias."""
        encode = cast(FeatureLinear, self.encode[side])
        real = encode(batch.features[side])
        return torch.cat([real, encode.bias.expand(batch.by(side).count - len(real), -1)])
