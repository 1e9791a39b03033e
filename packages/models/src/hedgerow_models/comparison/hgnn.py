"""HGNN (Feng et al. 2019) and HCHA (Bai et al. 2021), which differ in how they divide by the degrees."""

import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Batch, Features, Schema

from .bases import Alternating, Nodes
from .convolutions import Convolutions, glorot_linear
from .operators import scaled_sum
from .settings import StackSettings


class HGNN(Alternating):
    """Spectral hypergraph convolution: X = D_v^-½ H D_e⁻¹ Hᵀ D_v^-½ X W + b, with Drop(ELU(X)) between layers."""

    Settings = StackSettings
    sender_power, receiver_power = -0.5, -0.5

    def __init__(self, schema: Schema, settings: StackSettings | None = None) -> None:
        settings = settings or StackSettings()
        super().__init__(schema, settings)
        self.convolutions = Convolutions(self.in_width, settings, F.elu)

    def start(self, x: Features) -> Nodes:
        return (self.convolutions.start(x),)

    def to_hyperedges(self, x: Tensor, batch: Batch) -> Tensor:
        return scaled_sum(x, batch.by_node, batch.by_hyperedge, self.sender_power, -1)

    def to_nodes(self, layer: int, y: Tensor, nodes: Nodes, batch: Batch) -> Nodes:
        x = scaled_sum(y, batch.by_hyperedge, batch.by_node, 0, self.receiver_power)
        return (self.convolutions.after(layer, x),)

    def head(self, width: int, outputs: int) -> nn.Module:
        return glorot_linear(width, outputs)


class HCHA(HGNN):
    """HGNN with means: X = D_v⁻¹ H D_e⁻¹ Hᵀ X W + b. As in AllSet's tables, it has no attention."""

    sender_power, receiver_power = 0.0, -1.0
