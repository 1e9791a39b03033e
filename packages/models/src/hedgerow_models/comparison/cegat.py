"""CEGAT: graph attention on the clique expansion, as in AllSet's tables (Chien et al. 2022)."""

import torch
from torch import Tensor, nn

from hedgerow import Batch, Schema

from .bases import NodesOnly
from .convolutions import Convolutions, glorot_linear
from .graph_attention import AttentionSettings, GraphAttention, clique_edges


class CEGAT(NodesOnly):
    """Graph attention on the clique expansion.

    X = Attend(X W) + b, with Drop(ReLU(X)) between layers. The last layer has one head, and attends before its W.
    """

    Settings = AttentionSettings

    def __init__(self, schema: Schema, settings: AttentionSettings | None = None) -> None:
        settings = settings or AttentionSettings()
        super().__init__(schema, settings)
        self.max_pairs = settings.max_pairs
        self.convolutions = Convolutions(self.in_width, settings, torch.relu)
        heads = [*[settings.heads] * (settings.layers - 1), 1]
        self.attentions = nn.ModuleList(GraphAttention(self.width, count) for count in heads)

    def nodes(self, batch: Batch) -> Tensor:
        edges = clique_edges(batch, batch.by_node.count, self.max_pairs)
        x: Tensor = self.onto_nodes(batch, onto=self.convolutions.start(batch.features["node"]))
        for layer, attend in enumerate(self.attentions):
            x = self.convolutions.after(layer, self.recomputable(attend, x, edges))
        return x

    def head(self, width: int, outputs: int) -> nn.Module:
        return glorot_linear(width, outputs)
