"""Graph convolutions on a graph that stands for the hypergraph: CEGCN, and the base of HyperGCN."""

import torch
from torch import Tensor, nn

from hedgerow import Batch, Schema

from .bases import NodesOnly
from .convolutions import Convolutions, glorot_linear
from .operators import Adjacency, Cliques, widest
from .settings import StackSettings


class GCN(NodesOnly):
    """X = A X W + b, with Drop(ReLU(X)) between layers."""

    Settings = StackSettings

    def __init__(self, schema: Schema, settings: StackSettings | None = None) -> None:
        settings = settings or StackSettings()
        super().__init__(schema, settings)
        self.convolutions = Convolutions(self.in_width, settings, torch.relu)

    def adjacency(self, batch: Batch) -> Adjacency:
        raise NotImplementedError

    def nodes(self, batch: Batch) -> Tensor:
        x = self.onto_nodes(batch, onto=self.convolutions.start(batch.features["node"]))
        out: Tensor = self.convolutions(x, self.adjacency(batch).__matmul__)
        return out

    def head(self, width: int, outputs: int) -> nn.Module:
        return glorot_linear(width, outputs)


class CEGCN(GCN):
    """A GCN on the clique expansion with self-loops: A is H Hᵀ − D_v + I, normalised."""

    def adjacency(self, batch: Batch) -> Adjacency:
        def expansion() -> Adjacency:
            return Adjacency(1 - widest(batch.by_node.sizes), Cliques.of(batch.by_node, batch.by_hyperedge))

        return batch.by_node.cached("cegcn", lambda: expansion().normalised())
