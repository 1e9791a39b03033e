"""HyperGT's tokens and layers."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import OPPOSITE, SIDES, Batch, Dropout, FeatureLinear, HedgerowError, Model, Schema, Side, States
from hedgerow_exchangers import compute_dtype

from ..features import CarriedFeatures, node_width
from .mixers import GlobalAttention, GlobalExchange
from .settings import HyperGTSettings
from .structure_loss import Targets


class HyperGT(Model):
    """A transformer whose tokens Z are all the nodes and all the hyperedges.

    Z = Drop(ELU(LN(Lin(X) + PE))), then L times Z = Drop(LN(Z + Lin(Attention(Z)))).
    A hyperedge's X is the mean of its members'. Features of hyperedges and incidences are added after the first LN.
    """

    Settings = HyperGTSettings
    levels = SIDES
    takes_sparse = True

    def __init__(self, schema: Schema, settings: HyperGTSettings | None = None) -> None:
        super().__init__()
        settings = self.settings = settings or HyperGTSettings()
        width = self.width = settings.width
        usual_weight = 0.0 if settings.exchanger else 1.0
        self.structure_weight = usual_weight if settings.structure_weight is None else settings.structure_weight
        self.encode = FeatureLinear(node_width(schema, "HyperGT"), width)
        self.other_features = nn.ModuleDict(
            {
                "node": CarriedFeatures(schema, ("incidence",), "node", width, 0.0),
                "hyperedge": CarriedFeatures(schema, ("hyperedge", "incidence"), "hyperedge", width, 0.0),
            }
        )
        self.positions = nn.ModuleDict(
            {side: IncidenceEncoding(schema, side, width) for side in SIDES if settings.encodings in (side, "both")}
        )
        self.tied = bool(self.positions)
        # A fresh projection is drawn on the host.
        self.can_replay = bool(settings.exchanger) or settings.attention == "softmax" or not settings.redraw
        self.mixers = nn.ModuleList(
            GlobalExchange(settings, settings.exchanger) if settings.exchanger else GlobalAttention(settings)
            for _ in range(settings.layers)
        )
        self.input_norm = nn.LayerNorm(width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(settings.layers))
        self.dropout = Dropout(settings.dropout)

    def forward(self, batch: Batch) -> States:
        targets = self._targets(batch)
        z = self.dropout(F.elu(self._tokens(batch)))
        losses = []
        for mixer, norm in zip(self.mixers, self.norms, strict=True):
            mixed, loss = self.recomputable(mixer, z, batch, targets)
            z = self.dropout(norm(z + mixed))
            losses.append(loss)
        node, hyperedge = z.split([batch.counts[side] for side in SIDES])
        structure_loss = None if targets is None else self.structure_weight * torch.stack(losses).mean()
        return States(node=node, hyperedge=hyperedge, loss=structure_loss)

    def _tokens(self, batch: Batch) -> Tensor:
        dtype = compute_dtype(self.encode.weight)
        x = self.encode(batch.features["node"]).to(dtype)
        # The mean is taken after Lin, where it is narrow and dense. That of no members is Lin(0).
        is_empty = batch.by_hyperedge.sizes[:, None] == 0
        means = self.encode.bias.to(dtype).where(is_empty, batch.by_hyperedge.gather_mean(x, batch.by_node))
        tokens = {"node": x, "hyperedge": means}
        for side, encoding in self.positions.items():
            tokens[side] = tokens[side] + encoding(batch).to(dtype)
        # Before the LN, a few dense columns would drown the small weights of a wide, sparse X.
        return torch.cat([self.other_features[side](batch, onto=self.input_norm(tokens[side])) for side in SIDES])

    def _targets(self, batch: Batch) -> Targets | None:
        if not self.structure_weight or not torch.is_grad_enabled():
            return None
        kind = self.settings.structure_loss
        return batch.by_node.cached(("structure targets", kind), lambda: Targets.of(batch, kind))


class IncidenceEncoding(nn.Module):
    """HW + b for nodes and HᵀW + b for hyperedges: the sum of a learned row for each item across an incidence."""

    def __init__(self, schema: Schema, side: Side, width: int) -> None:
        super().__init__()
        self.side = side
        self.across = OPPOSITE[side]
        rows = schema.counts[self.across]
        bound = max(rows, 1) ** -0.5
        self.weight = nn.Parameter(torch.empty(rows, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))

    def forward(self, batch: Batch) -> Tensor:
        if batch.counts[self.across] != len(self.weight):
            raise HedgerowError(
                f"HyperGT has encodings for {len(self.weight)} {self.across}s, but this hypergraph has "
                f"{batch.counts[self.across]}. Build it with encodings='none' to use it on others."
            )
        return batch.by(self.side).gather_sum(self.weight, batch.by(self.across)) + self.bias
