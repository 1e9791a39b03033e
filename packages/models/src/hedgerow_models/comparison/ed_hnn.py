"""ED-HNN: equivariant hypergraph diffusion (Wang et al. 2023)."""

from typing import Literal

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Batch, Dropout, FeatureLinear, Features, Schema, Segments, at_least, rate

from ..mlp import hidden_layers
from .bases import Alternating, Nodes
from .settings import StackSettings, between


@attrs.frozen(kw_only=True)
class EDHNNSettings(StackSettings):
    """The settings of ED-HNN.

    Attributes:
        phi_depth: The Lins in φ, and likewise for ρ, ψ and the classifier. With 0, φ and ψ do nothing and ρ gives Y_e.
        restart: α.
        norm: Whether the MLPs have LayerNorm.
    """

    dropout: float = rate(default=0.3)
    input_dropout: float = rate(default=0.2)
    phi_depth: int = at_least(0, default=1)
    rho_depth: int = at_least(0, default=2)
    psi_depth: int = at_least(0, default=1)
    classifier_depth: int = at_least(1, default=1)
    classifier_width: int = at_least(1, default=128)
    restart: float = between(0, 1, default=0.5)
    pooling: Literal["mean", "sum"] = "mean"
    norm: bool = True


class EDHNN(Alternating):
    """Equivariant hypergraph diffusion. X⁰ = ReLU(Lin(Drop(X))), and then, with the same three MLPs in every layer:

    X̃   = Drop(X)
    Y_e = mean_{v ∈ e} φ(X̃_v)
    M_v = mean_{e ∋ v} ρ(X̃_v ‖ Y_e)
    X   = ReLU(ψ((1 − α) M + α X⁰))
    """

    Settings = EDHNNSettings

    def __init__(self, schema: Schema, settings: EDHNNSettings | None = None) -> None:
        settings = settings or EDHNNSettings()
        super().__init__(schema, settings)
        self.settings, self.dropout, width = settings, Dropout(settings.dropout), settings.width
        self.first = FeatureLinear(self.in_width, width, settings.input_dropout)
        self.phi = self._mlp(settings.phi_depth, width, width, width, settings.norm)
        self.rho = self._mlp(settings.rho_depth, 2 * width, width, width, settings.norm)
        self.psi = self._mlp(settings.psi_depth, width, width, width, settings.norm)

    def start(self, x: Features) -> Nodes:
        initial = self.first(x).relu()
        return self.dropout(initial), initial

    def to_hyperedges(self, x: Tensor, batch: Batch) -> Tensor:
        return self._pooled(batch.by_hyperedge.gather_mean(self.phi(x), batch.by_node), batch.by_hyperedge)

    def to_nodes(self, layer: int, y: Tensor, nodes: Nodes, batch: Batch) -> Nodes:
        x, initial = nodes
        m = self._pooled(self._mean_of_rho(x, y, batch), batch.by_node)
        mixed = m.lerp(initial.to(m.dtype), self.settings.restart) if self.settings.restart else m
        return self.dropout(self.psi(mixed).relu()), initial

    def head(self, width: int, outputs: int) -> nn.Module:
        return self._mlp(self.settings.classifier_depth, width, self.settings.classifier_width, outputs, False)

    def _mlp(self, depth: int, in_width: int, width: int, out_width: int, norms_input: bool) -> nn.Sequential:
        if depth == 0:
            return nn.Sequential()
        norm = nn.LayerNorm(in_width) if norms_input else nn.Identity()
        if depth == 1:
            return nn.Sequential(norm, nn.Linear(in_width, out_width))
        hidden = hidden_layers(width, depth - 1, self.settings.dropout, self.settings.norm)
        return nn.Sequential(norm, nn.Linear(in_width, width), *hidden, nn.Linear(width, out_width))

    def _pooled(self, means: Tensor, segments: Segments) -> Tensor:
        return means * segments.true_sizes[:, None] if self.settings.pooling == "sum" else means

    def _mean_of_rho(self, x: Tensor, y: Tensor, batch: Batch) -> Tensor:
        """ρ's first Lin is taken before there is a row per incidence, and its last one after."""
        if not self.rho:
            return batch.by_node.gather_mean(y, batch.by_hyperedge)
        norm, first, *rest = self.rho
        assert isinstance(first, nn.Linear)
        rows = _linear_on_pairs(x, y, batch, norm, first)
        for module in rest[:-1]:
            rows = module(rows)
        means = batch.by_node.mean(rows)
        return rest[-1](means) if rest else means


def _linear_on_pairs(x: Tensor, y: Tensor, batch: Batch, norm: nn.Module, linear: nn.Linear) -> Tensor:
    """linear(norm(x_v ‖ y_e)) for each incidence, from one product for the nodes and one for the hyperedges."""
    nodes, hyperedges = batch.by_node, batch.by_hyperedge

    def product(weight: Tensor) -> Tensor:
        of_x, of_y = weight.chunk(2, 1)
        return nodes.broadcast(F.linear(x, of_x)).add_(hyperedges.broadcast(F.linear(y, of_y)))

    def moments(z: Tensor, segments: Segments) -> tuple[Tensor, Tensor]:
        z = z.to(linear.weight.dtype)
        mean = z.mean(1, keepdim=True)
        return segments.broadcast(mean), segments.broadcast((z - mean).square().mean(1, keepdim=True))

    if not isinstance(norm, nn.LayerNorm):
        return product(linear.weight).add_(linear.bias)
    (x_mean, x_variance), (y_mean, y_variance) = moments(x, nodes), moments(y, hyperedges)
    variance = (x_variance + y_variance) / 2 + (x_mean - y_mean).square() / 4
    weight = linear.weight * norm.weight
    centred = product(weight - weight.mean(1, keepdim=True))  # centring the weights centres the input
    return torch.addcmul(linear(norm.bias), centred, (variance + norm.eps).rsqrt().to(centred.dtype))
