"""UniGCNII: GCNII's initial residual and identity mapping on a hypergraph (Huang and Yang 2021)."""

import math

import attrs
import torch
from torch import Tensor, nn

from hedgerow import Batch, Dropout, FeatureLinear, Features, Schema, States, at_least, rate

from .bases import Alternating, Nodes
from .operators import scaled_sum, size_power
from .settings import StackSettings, between


@attrs.frozen(kw_only=True)
class UniGCNIISettings(StackSettings):
    """The settings of UniGCNII.

    `restart` is α, `strength` is λ, and `layer_decay` is weight decay on each W_l, on top of `weight_decay`.
    """

    dropout: float = rate(default=0.2)
    input_dropout: float = rate(default=0.2)
    restart: float = between(0, 1, default=0.1)
    strength: float = at_least(0, default=0.5)
    layer_decay: float = at_least(0, default=0.0)


class UniGCNII(Alternating):
    """GCNII on a hypergraph.

    X⁰ = ReLU(Lin(Drop(X))), and then in layer l, with d̄_e the members' mean degree and β = ln(1 + λ/l):

    M_v = d_v^-½ Σ_{e ∋ v} d̄_e^-½ mean_{u ∈ e} Drop(X)_u
    U   = (1 − α) M + α X⁰
    X   = ReLU((1 − β) U + β U W_l)
    """

    Settings = UniGCNIISettings
    steps = Alternating.steps  # they still hold, since `forward` only adds a loss

    def __init__(self, schema: Schema, settings: UniGCNIISettings | None = None) -> None:
        settings = settings or UniGCNIISettings()
        super().__init__(schema, settings)
        self.settings, self.dropout = settings, Dropout(settings.dropout)
        self.first = FeatureLinear(self.in_width, self.width, settings.input_dropout)
        self.linears = nn.ModuleList(nn.Linear(self.width, self.width, bias=False) for _ in range(self.hops // 2))

    def start(self, x: Features) -> Nodes:
        initial = self.first(x).relu()
        return self.dropout(initial), initial

    def to_hyperedges(self, x: Tensor, batch: Batch) -> Tensor:
        nodes, hyperedges = batch.by_node, batch.by_hyperedge

        def weights() -> Tensor:
            mean_degrees = hyperedges.gather_mean(size_power(nodes, 1), nodes)
            return hyperedges.broadcast(mean_degrees.rsqrt() / hyperedges.sizes)

        return hyperedges.gather_sum(x, nodes, hyperedges.cached("unigcnii", weights))

    def to_nodes(self, layer: int, y: Tensor, nodes: Nodes, batch: Batch) -> Nodes:
        initial, beta = nodes[1], math.log1p(self.settings.strength / (layer + 1))
        m = scaled_sum(y, batch.by_hyperedge, batch.by_node, 0, -0.5)
        u = m.lerp(initial.to(m.dtype), self.settings.restart)
        x = torch.addmm(u, u, self.linears[layer].get_parameter("weight").T, beta=1 - beta, alpha=beta)
        return self.dropout(x.relu_()), initial

    def forward(self, batch: Batch) -> States:
        states = super().forward(batch)
        if self.training and self.settings.layer_decay and self.linears:
            squares = torch.stack([weight.square().sum() for weight in self.linears.parameters()])
            states.loss = self.settings.layer_decay / 2 * squares.sum()
        return states
