"""HAN: heterogeneous graph attention (Wang et al. 2019), with nodes and hyperedges as the two kinds of vertex."""

from collections.abc import Callable

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Batch, Dropout, Features, Schema, Segments, at_least, drop_features, feature_linear, rate

from .bases import NodesOnly
from .convolutions import glorot_linear
from .graph_attention import AttentionSettings, Edges, GraphAttention, clique_edges

_SCORING_WIDTH = 128


@attrs.frozen(kw_only=True)
class HANSettings(AttentionSettings):
    """The settings of HAN. `dropout` acts on attention weights too."""

    layers: int = at_least(1, default=1)
    width: int = at_least(1, default=64)
    heads: int = at_least(1, default=8)
    dropout: float = rate(default=0.6)
    input_dropout: float = rate(default=0.6)


class HAN(NodesOnly):
    """Heterogeneous graph attention.

    Z_g = ELU(Attend(Drop(X) W_g) + b_g) on two graphs g, and X = Σ_g softmax_g(mean ⟨a, tanh(Lin(Z_g))⟩) Z_g.
    One graph joins nodes that share a hyperedge, and the other hyperedges that share a node. Both have self-loops.
    Hyperedges start at zero and so stay alike: one last row stands for them all, and their graph is never built.
    """

    Settings = HANSettings

    def __init__(self, schema: Schema, settings: HANSettings | None = None) -> None:
        settings = settings or HANSettings()
        super().__init__(schema, settings)
        self.max_pairs = settings.max_pairs
        self.layers = nn.ModuleList([_Layer(self.in_width, settings.input_dropout, settings)])
        self.layers.extend(_Layer(self.width, settings.dropout, settings) for _ in range(settings.layers - 1))

    def nodes(self, batch: Batch) -> Tensor:
        nodes, hyperedges = batch.counts["node"], batch.counts["hyperedge"]
        loops = batch.by_node.cached("han", lambda: Segments(torch.arange(nodes + 1, device=batch.device)))
        graphs = clique_edges(batch, nodes + 1, self.max_pairs), Edges(loops, loops)

        def with_hyperedge_row(x: Tensor) -> Tensor:
            return F.pad(self.onto_nodes(batch, onto=x), (0, 0, 0, 1))

        first, *later = self.layers
        x: Tensor = first(batch.features["node"], graphs, hyperedges, with_hyperedge_row)
        for layer in later:
            x = self.recomputable(layer, x, graphs, hyperedges, lambda x: x)
        return x[:nodes]


class _Layer(nn.Module):
    def __init__(self, in_width: int, input_dropout: float, settings: HANSettings) -> None:
        super().__init__()
        width, self.dropout = settings.width, Dropout(input_dropout)
        self.weights = nn.ParameterList(glorot_linear(in_width, width, bias=False).weight for _ in range(2))
        self.attentions = nn.ModuleList(GraphAttention(width, settings.heads, settings.dropout) for _ in range(2))
        self.biases = nn.Parameter(torch.zeros(2, width))
        self.score = nn.Sequential(nn.Linear(width, _SCORING_WIDTH), nn.Tanh(), nn.Linear(_SCORING_WIDTH, 1, False))

    def forward(
        self, x: Features, graphs: tuple[Edges, Edges], hyperedges: int, complete: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """`complete` turns a product of `x` into a row for each vertex."""
        attended = [
            attend(complete(feature_linear(drop_features(x, self.dropout), weight)), edges)
            for weight, attend, edges in zip(self.weights, self.attentions, graphs, strict=True)
        ]
        z = F.elu(torch.stack(attended) + self.biases[:, None])
        scores: Tensor = self.score(z).to(z.dtype)
        means: Tensor = (scores[:, :-1].sum(1) + hyperedges * scores[:, -1]) / (z.shape[1] - 1 + hyperedges)
        return (means.softmax(0)[:, None] * z).sum(0)
