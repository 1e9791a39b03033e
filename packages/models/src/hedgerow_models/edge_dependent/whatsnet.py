"""WHATsNet and HST: attention among a set's members, then pooling by attention (Choe et al. 2023)."""

from typing import ClassVar, cast

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import SIDES, Batch, Dropout, Features, Schema, States, Step, at_least, feature_linear
from hedgerow_exchangers import ISAB, MAB, InducedAttention

from ..alternation import alternating_steps, half_layers_for, source_and_target
from ..features import CarriedFeatures, incidence_linear
from .base import EdgeDependentModel, TwoStateSettings
from .scope import Scope, placed, taken


@attrs.frozen(kw_only=True)
class WHATsNetSettings(TwoStateSettings):
    """The settings of WHATsNet and HST.

    The attention blocks have `width` columns in every layer, and each ISAB has `points` inducing points.
    """

    heads: int = at_least(1, default=4)
    points: int = at_least(1, default=4)


class HalfLayer(nn.Module):
    """Lin(Drop(MAB(q, Drop(ISAB(ISAB({x + Lin(p)})))))) for each segment, with members x and a query q."""

    def __init__(self, schema: Schema, settings: WHATsNetSettings, members: int, query: int, output: int) -> None:
        super().__init__()
        width, heads = settings.width, settings.heads
        self.position = nn.Linear(schema.features["incidence"], members) if "incidence" in schema.features else None
        self.first = InducedAttention(members, width, heads, settings.points)
        self.second = ISAB(width, heads, settings.points)
        self.pool, self.output = MAB(query, width, width, heads), nn.Linear(width, output)
        self.dropout = Dropout(settings.dropout)

    def forward(self, x: Features, queries: Tensor, batch: Batch, scope: Scope) -> Tensor:
        """`queries` have been through `pool.query`."""

        def members(weight: Tensor, bias: Tensor | None) -> Tensor:
            """The rows x + Lin(p) are only ever projected, so they are not formed, and x may be sparse."""
            if self.position is None:
                return scope.across.broadcast(feature_linear(x, weight, bias))
            projected = feature_linear(x, weight, F.linear(self.position.bias, weight, bias))
            positions = taken(incidence_linear(batch, weight @ self.position.weight), scope.rows)
            return scope.across.broadcast(projected) + positions

        rows = self.dropout(self.second(self.first(members, scope.own), scope.own))
        pooled = self.pool(taken(queries, scope.items).to(rows.dtype), rows, scope.own)
        return placed(self.output(self.dropout(pooled)), scope.items, len(queries))


class WHATsNet(EdgeDependentModel):
    """Attention among a set's members, then pooling by attention.

    L times y_e = HalfLayer({x_v : v ∈ e}, y_e), then x_v = HalfLayer({y_e : e ∋ v}, x_v). y starts at zero.
    Lin(E) is added to the first query. For hyperedge labels the model ends at the last y.
    """

    Settings = WHATsNetSettings
    has_seeds: ClassVar[bool] = False

    def __init__(self, schema: Schema, settings: WHATsNetSettings | None = None) -> None:
        settings = settings or WHATsNetSettings()
        super().__init__(schema, settings)
        count, self.levels = half_layers_for(schema.level, settings.layers)
        self.hops = count
        # The widths of y⁰, x⁰, y¹, x¹ and so on. Each comes from the one before it, with the one before that as query.
        widths = [self.width, self.feature_width, *(width for width in settings.widths() for _ in SIDES)]
        self.half_layers = nn.ModuleList(
            HalfLayer(schema, settings, widths[k + 1], self.width if self.has_seeds else widths[k], widths[k + 2])
            for k in range(count)
        )
        seeds = (nn.init.xavier_uniform_(torch.empty(1, 1, self.width))[0] for _ in range(count) if self.has_seeds)
        self.seeds = nn.ParameterList(seeds)
        self.hyperedge_features = CarriedFeatures(schema, ("hyperedge",), "hyperedge", self.width, 0.0)

    def steps(self) -> list[Step]:
        return alternating_steps(self._half_layer, len(self.half_layers))

    def _half_layer(self, k: int, states: States, batch: Batch) -> States:
        source, target = source_and_target(k)
        half = cast(HalfLayer, self.half_layers[k])
        query = half.pool.query
        if self.has_seeds or k == 0:
            shared = self.seeds[k] if self.has_seeds else query.weight.new_zeros(1, self.width)
            queries = query(shared).expand(batch.by(target).count, -1)
        else:
            previous = states.at(target)
            queries = feature_linear(
                self.node_features(batch) if previous is None else previous, query.weight, query.bias
            )
        if k == 0:
            queries = self.hyperedge_features(batch, onto=queries)
        x = states.at(source)
        scope = Scope.of(batch, target, self.level, len(self.half_layers) - 1 - k)
        return States(**{source: x, target: half(self.node_features(batch) if x is None else x, queries, batch, scope)})


class HST(WHATsNet):
    """WHATsNet with a learned seed as each query. Its presets leave out the positional encoding."""

    has_seeds = True
