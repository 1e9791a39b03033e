"""HNHN: hypergraph networks with hyperedge neurons (Dong et al. 2020)."""

import attrs
from torch import Tensor, nn

from hedgerow import Batch, Dropout, FeatureLinear, Features, Schema, at_least

from .bases import Alternating, Nodes
from .operators import weighted_mean
from .settings import StackSettings, between


@attrs.frozen(kw_only=True)
class HNHNSettings(StackSettings):
    """The settings of HNHN. `size_power` is α and `degree_power` is β."""

    layers: int = at_least(1, default=1)
    size_power: float = between(-10, 10, default=-1.5)
    degree_power: float = between(-10, 10, default=-0.5)


class HNHN(Alternating):
    """A network with hyperedge neurons.

    y_e = ReLU(mean of Lin(x_v), weighted by d_v^β), and x_v = mean of Lin(y_e), weighted by |e|^α.
    Drop(ReLU(X)) comes between layers. The second Lin is taken after its mean, so the last one is the head.
    """

    Settings = HNHNSettings

    def __init__(self, schema: Schema, settings: HNHNSettings | None = None) -> None:
        settings = settings or HNHNSettings()
        super().__init__(schema, settings)
        self.settings, width = settings, settings.width
        self.first = FeatureLinear(self.in_width, width, settings.input_dropout)
        self.between = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), Dropout(settings.dropout), nn.Linear(width, width))
            for _ in range(settings.layers - 1)
        )

    def start(self, x: Features) -> Nodes:
        return (self.first(x),)

    def to_hyperedges(self, x: Tensor, batch: Batch) -> Tensor:
        return weighted_mean(x, batch.by_node, batch.by_hyperedge, self.settings.degree_power).relu_()

    def to_nodes(self, layer: int, y: Tensor, nodes: Nodes, batch: Batch) -> Nodes:
        x = weighted_mean(y, batch.by_hyperedge, batch.by_node, self.settings.size_power)
        return (self.between[layer](x) if layer < len(self.between) else x,)
