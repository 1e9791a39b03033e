"""LEGCN: graph convolutions on the line expansion (Yang et al. 2020)."""

import torch
from torch import nn

from hedgerow import SIDES, Batch, Model, Schema, Segments, States, Virtual

from ..features import CarriedFeatures, node_width
from .convolutions import Convolutions, glorot_linear
from .operators import Adjacency, Cliques, widest
from .settings import StackSettings


class LEGCN(Model):
    """A GCN with a vertex for each incidence, where two are adjacent if they share the node or the hyperedge.

    An incidence starts from its node's features. A node or hyperedge ends as the mean over its incidences.
    """

    Settings = StackSettings
    virtual = Virtual(self_loops=True)
    takes_sparse = True

    def __init__(self, schema: Schema, settings: StackSettings | None = None) -> None:
        super().__init__()
        settings = settings or StackSettings()
        self.width, self.levels = settings.width, (schema.level,)
        self.convolutions = Convolutions(node_width(schema, "LEGCN"), settings, torch.relu)
        self.other_features = CarriedFeatures(
            schema, ("hyperedge", "incidence"), "incidence", self.width, settings.input_dropout
        )

    def forward(self, batch: Batch) -> States:
        x = self.other_features(batch, onto=batch.by_node.broadcast(self.convolutions.start(batch.features["node"])))
        x = self.convolutions(x, batch.by_node.cached("legcn", lambda: _line_expansion(batch)).__matmul__)
        (level,) = self.levels
        return States(**{level: x if level == "incidence" else batch.by(level).mean(x)})

    def head(self, width: int, outputs: int) -> nn.Module:
        return glorot_linear(width, outputs)


def _line_expansion(batch: Batch) -> Adjacency:
    incidences = Segments(torch.arange(len(batch.by_node.index), device=batch.device))
    # Both of its cliques join an incidence to itself, and one self-loop is wanted.
    cliques = (Cliques.of(incidences, batch.by(side)) for side in SIDES)
    return Adjacency(-widest(incidences.sizes), *cliques).normalised()
