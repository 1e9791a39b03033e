"""HNN: states of nodes and hyperedges, each smoothed by a random walk (Aponte et al. 2022)."""

import torch
from torch import Tensor, nn

from hedgerow import Batch, Dropout, Features, Schema, Segments, States, feature_linear

from ..features import CarriedFeatures
from .base import EdgeDependentModel, TwoStateSettings

_USES_OF_Y = 4


class Layer(nn.Module):
    """With P = H D_e⁻¹ Hᵀ D_v⁻¹ and P_E = Hᵀ D_v⁻¹ H D_e⁻¹:

    R_e = mean_{v∈e} Lin(x_v ‖ y_e) / d_v        x′_v = ReLU(mean_{e∋v} (P_E D_e⁻¹ R + W y)_e)
    t_v = mean_{e∋v} W′ y_e / |e|                y′_e = ReLU(mean_{v∈e} (P D_v⁻¹ t)_v + Lin(x′_v ‖ y_e))

    W and W′ are applied before the sums, and are merged into each Lin that they would follow.
    """

    def __init__(self, in_width: int, width: int, updates_y: bool) -> None:
        super().__init__()

        def weight(columns: int) -> Tensor:
            return nn.init.xavier_normal_(torch.empty(width, columns), nn.init.calculate_gain("relu"))

        self.from_x = nn.Parameter(weight(in_width))
        self.from_new_x = nn.Parameter(weight(width)) if updates_y else None
        self.from_y = nn.Parameter(torch.cat([weight(in_width) for _ in range(_USES_OF_Y)]))
        self.biases = nn.Parameter(torch.zeros(2, width))

    def forward(self, x: Features, projected_y: Tensor, nodes: Segments, hyperedges: Segments) -> States:
        """`projected_y` is y through `from_y`."""
        y_in_r, y_in_x, y_in_t, y_in_y = projected_y.chunk(_USES_OF_Y, 1)
        per_degree, per_size = _inverse_sizes(nodes, projected_y), _inverse_sizes(hyperedges, projected_y)
        bias_in_r, bias_in_y = self.biases.to(projected_y.dtype)

        r = hyperedges.gather_mean(feature_linear(x, self.from_x) * per_degree, nodes)
        r = r + (y_in_r + bias_in_r) * hyperedges.gather_mean(per_degree, nodes)
        walked = hyperedges.gather_sum(nodes.gather_mean(r * per_size**2, hyperedges), nodes)
        new_x = nodes.gather_mean(walked + y_in_x, hyperedges).relu()
        if self.from_new_x is None:
            return States(node=new_x)

        t = nodes.gather_mean(y_in_t * per_size, hyperedges)
        walked = nodes.gather_sum(hyperedges.gather_mean(t * per_degree**2, nodes), hyperedges)
        new_y = hyperedges.gather_mean(walked + feature_linear(new_x, self.from_new_x), nodes)
        new_y = new_y + (y_in_y + bias_in_y) * (hyperedges.sizes > 0)[:, None]
        return States(node=new_x, hyperedge=new_y.relu())


class HNN(EdgeDependentModel):
    """States of nodes and hyperedges, smoothed by random walks.

    L layers from y_e = Σ_{v∈e} x_v / d_v, with dropout between them.
    Features of hyperedges and incidences are added to the first projections of y. For node labels it ends at x.
    """

    Settings = TwoStateSettings

    def __init__(self, schema: Schema, settings: TwoStateSettings | None = None) -> None:
        settings = settings or TwoStateSettings()
        super().__init__(schema, settings)
        widths = settings.widths()
        self.levels = ("node",) if schema.level == "node" else self.levels
        updates_y = [*[True] * (settings.layers - 1), "hyperedge" in self.levels]
        self.layers = nn.ModuleList(map(Layer, [self.feature_width, *widths], widths, updates_y))
        self.other_features = CarriedFeatures(
            schema, ("hyperedge", "incidence"), "hyperedge", _USES_OF_Y * widths[0], 0
        )
        self.dropout = Dropout(settings.dropout)

    def forward(self, batch: Batch) -> States:
        nodes, hyperedges = batch.by_node, batch.by_hyperedge
        first, *others = self.layers
        features = self.node_features(batch)
        per_node = feature_linear(features, first.get_parameter("from_y"))
        projected = hyperedges.gather_sum(per_node * _inverse_sizes(nodes, per_node), nodes)
        states: States = self.recomputable(
            first, features, self.other_features(batch, onto=projected), nodes, hyperedges
        )
        for layer in others:
            projected = feature_linear(self.dropout(states.hyperedge), layer.get_parameter("from_y"))
            states = self.recomputable(layer, self.dropout(states.node), projected, nodes, hyperedges)
        return states


def _inverse_sizes(segments: Segments, like: Tensor) -> Tensor:
    sizes = segments.sizes.clamp(min=1).to(torch.promote_types(like.dtype, torch.float32))
    return sizes.reciprocal().to(like)[:, None]
