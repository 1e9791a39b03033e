"""HAT: nodes and hyperedges take turns to attend to each other (Hwang et al. 2021)."""

from functools import partial

import attrs
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Batch, Dropout, FeatureLinear, Schema, Segments, States, Step, at_least

from ..alternation import half_layers_for
from ..features import CarriedFeatures
from .base import EdgeDependentModel, TwoStateSettings


@attrs.frozen(kw_only=True)
class HATSettings(TwoStateSettings):
    """The settings of HAT. Queries and keys have `key_width` columns."""

    key_width: int = at_least(1, default=64)


class Attend(nn.Module):
    """Σ a Lin(x) over a segment's members x, where a = softmax(LeakyReLU(⟨Lin(q), Lin(x)⟩) / √key_width)."""

    def __init__(self, query_width: int, width: int, key_width: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(query_width, key_width), nn.Linear(width, key_width)
        self.value = nn.Linear(width, width)

    def forward(self, q: Tensor | None, x: Tensor, source: Segments, target: Segments) -> Tensor:
        """Without `q`, it is zero for every segment."""
        keys = self.key(x)
        if q is None:
            products = source.broadcast((keys * self.query(x.new_zeros(self.query.in_features))).sum(1))
        else:
            products = (source.broadcast(keys) * target.broadcast(self.query(q))).sum(1)
        scores = F.leaky_relu(products.to(self.key.weight.dtype)) * self.key.out_features**-0.5
        return target.gather_sum(self.value(x), source, target.softmax(scores))


class HAT(EdgeDependentModel):
    """Nodes and hyperedges take turns to attend to each other.

    L times x = Lin(x), y_e = ReLU(Attend(y_e, {x_v : v ∈ e})) and x_v = Drop(ReLU(Attend(x_v, {y_e : e ∋ v}))).
    y starts at zero, and the first layer has no dropout. Features of hyperedges and incidences are added before
    the first ReLU. For hyperedge labels the model ends at the last y.
    """

    Settings = HATSettings

    def __init__(self, schema: Schema, settings: HATSettings | None = None) -> None:
        settings = settings or HATSettings()
        super().__init__(schema, settings)
        widths = settings.widths()
        self.hops, self.levels = half_layers_for(schema.level, settings.layers)
        self.encode = nn.ModuleList(map(FeatureLinear, [self.feature_width, *widths], widths))
        attend = partial(Attend, key_width=settings.key_width)
        self.to_hyperedges = nn.ModuleList(map(attend, [self.width, *widths], widths))
        self.to_nodes = nn.ModuleList(attend(width, width) for width in widths[: self.hops // 2])
        self.other_features = CarriedFeatures(schema, ("hyperedge", "incidence"), "hyperedge", widths[0], 0.0)
        self.dropout = Dropout(settings.dropout)

    def steps(self) -> list[Step]:
        steps = []
        for k in range(len(self.encode)):
            steps += [Step("node", partial(self._encode, k)), Step("hyperedge", partial(self._to_hyperedges, k))]
            if k < len(self.to_nodes):
                steps.append(Step("node", partial(self._to_nodes, k)))
        return steps

    def _encode(self, k: int, states: States, batch: Batch) -> States:
        return States(node=self.encode[k](states.node if k else self.node_features(batch)), hyperedge=states.hyperedge)

    def _to_hyperedges(self, k: int, states: States, batch: Batch) -> States:
        y = self.to_hyperedges[k](states.hyperedge, states.node, batch.by_node, batch.by_hyperedge)
        return States(node=states.node, hyperedge=(y if k else self.other_features(batch, onto=y)).relu())

    def _to_nodes(self, k: int, states: States, batch: Batch) -> States:
        x = self.to_nodes[k](states.node, states.hyperedge, batch.by_hyperedge, batch.by_node).relu()
        return States(node=self.dropout(x) if k else x, hyperedge=states.hyperedge)
