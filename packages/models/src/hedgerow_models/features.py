"""How the models with a state per node and hyperedge read features, sparse or dense, at any level."""

from collections.abc import Iterable
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import (
    Batch,
    FeatureLinear,
    Features,
    HedgerowError,
    Level,
    Schema,
    Segments,
    SparseFeatures,
    drop_features,
    feature_linear,
)


def node_width(schema: Schema, model: str) -> int:
    if "node" not in schema.features:
        raise HedgerowError(f"{model} needs node features. Add some, as with --set transforms=node-identity.")
    return schema.features["node"]


def incidence_linear(batch: Batch, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` of the incidences' features, which are zeros for the virtual ones."""
    x, virtual = batch.features["incidence"], len(batch.by_node.index) - batch.counts["incidence"]
    if isinstance(x, Tensor):
        return F.linear(F.pad(x, (0, 0, 0, virtual)) if virtual else x, weight, bias)
    rows = F.pad(feature_linear(x, weight), (0, 0, 0, virtual))
    return rows if bias is None else rows + bias


class CarriedFeatures(nn.Module):
    """Σ Lin(Drop(features)) over those `sources` that have features, as a row per real item of `target`.

    An incidence takes its node's and its hyperedge's row. A node or hyperedge takes the mean over its incidences.
    """

    def __init__(self, schema: Schema, sources: Iterable[Level], target: Level, width: int, dropout: float) -> None:
        super().__init__()
        self.sources, self.target = [level for level in sources if level in schema.features], target
        self.linears = nn.ModuleDict({at: FeatureLinear(schema.features[at], width, dropout) for at in self.sources})

    def forward(self, batch: Batch, onto: Tensor) -> Tensor:
        """`onto` plus that sum. Its virtual rows get nothing."""
        for source in self.sources:
            rows = self._carried(source, batch).to(onto.dtype)
            onto = onto + F.pad(rows, (0, 0, 0, len(onto) - len(rows)))
        return onto

    def _carried(self, source: Level, batch: Batch) -> Tensor:
        rows: Tensor
        if source == self.target:
            rows = self.linears[source](batch.features[source])
        elif source == "incidence":
            assert self.target != "incidence"
            x, linear, segments = batch.features[source], self.linears[source], batch.real(self.target)
            rows = linear(segments.mean(x)) if isinstance(x, Tensor) else _mean_of_linear(linear, x, segments)
        elif self.target == "incidence":
            rows = batch.real(source).broadcast(self.linears[source](batch.features[source]))
        else:
            rows = batch.real(self.target).gather_mean(self.linears[source](batch.features[source]), batch.real(source))
        return rows


def _mean_of_linear(linear: Any, x: SparseFeatures, segments: Segments) -> Tensor:
    """The bias comes last, so that an empty segment gets it too."""
    out: Tensor = segments.mean(feature_linear(drop_features(x, linear.dropout), linear.weight)) + linear.bias
    return out


class NormedLinear(nn.Module):
    """Lin(LN(x)). LayerNorm would make sparse features dense, so for those it is folded into the weights."""

    def __init__(self, in_width: int, width: int) -> None:
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(in_width), nn.Linear(in_width, width)

    def forward(self, x: Features) -> Tensor:
        out: Tensor = self.linear(self.norm(x)) if isinstance(x, Tensor) else self._on_sparse(x)
        return out

    def _on_sparse(self, x: SparseFeatures) -> Tensor:
        mean, square = ((x.by_row.sum(x.values**p) + (x.dense**p).sum(1))[:, None] / x.shape[1] for p in (1, 2))
        deviation = ((square - mean**2).clamp(min=0) + self.norm.eps).sqrt()
        weight = self.linear.weight * self.norm.weight
        out: Tensor = (feature_linear(x, weight) - mean * weight.sum(1)) / deviation + self.linear(self.norm.bias)
        return out
