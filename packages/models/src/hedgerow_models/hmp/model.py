"""HMP's layers."""

from types import MappingProxyType

from torch import Tensor, nn

from hedgerow import Batch, FeatureLinear, Level, Schema, Side, States, Step
from hedgerow_exchangers import add_exchanged

from . import attention_export, costs, stepping
from .encoder import Encoder
from .settings import HMPSettings


class HMP(Encoder):
    """Hypergraph-native message passing: H = H⁰, then L times H += fᵛ(H) + fᵉ(H).

    H has a row for each incidence, and `Encoder` makes H⁰ from the features.
    Each fᵛ exchanges within hyperedges and each fᵉ within nodes, behind its own LayerNorm.
    Under a clock, fᵉ looks at earlier incidences alone.
    """

    Settings = HMPSettings
    is_default = True
    with_clock = MappingProxyType({"node_exchanger": "past"})
    levels = ("incidence",)

    def __init__(self, schema: Schema, settings: HMPSettings | None = None) -> None:
        settings = settings or HMPSettings()
        super().__init__(schema, settings)
        self.hops = settings.layers + (1 if self.featured_sides else 0)
        layers = range(settings.layers)
        self.within_hyperedges = nn.ModuleList(settings.exchanger_within("hyperedge", schema) for _ in layers)
        self.within_nodes = nn.ModuleList(settings.exchanger_within("node", schema) for _ in layers)
        # The last layer's block is in the head, where it runs on the rows read out alone.
        blocks = settings.layers - 1 if settings.feed_forward else 0
        self.feed_forward = nn.ModuleList(FeedForward(self.width, settings.dropout) for _ in range(blocks))

    def forward(self, batch: Batch) -> States:
        h = self.recomputable(self.first_states, batch)
        for k in range(self.settings.layers):
            h = self.exchange(k, h, batch)
            h = self.feed(k, h, batch)
        return States(incidence=h)

    def exchange(self, k: int, h: Tensor, batch: Batch, only: Side | None = None, onto: Tensor | None = None) -> Tensor:
        """H += fᵛ(H) + fᵉ(H). A step adds `only` the term within one side, `onto` the sum so far."""
        f_v = self.within_hyperedges[k], batch.by_hyperedge
        f_e = self.within_nodes[k], batch.by_node
        terms = [f_v, f_e] if only is None else [f_v if only == "hyperedge" else f_e]
        read = batch.needed(self.settings.layers - 1 - k)
        return add_exchanged(h if onto is None else onto, h, terms, read=read, recompute=self.recompute)

    def feed(self, k: int, h: Tensor, batch: Batch) -> Tensor:
        """The feed-forward block after layer k, if it has one, on the rows that are still needed."""
        if k >= len(self.feed_forward):
            return h
        read = batch.needed(self.settings.layers - 1 - k)
        if isinstance(read, Tensor):
            return h.index_copy(0, read, self.recomputable(self.feed_forward[k], h.index_select(0, read)))
        out: Tensor = self.recomputable(self.feed_forward[k], h)
        return out

    def head(self, width: int, outputs: int) -> nn.Module:
        last_block = [FeedForward(width, self.settings.dropout)] if self.settings.feed_forward else []
        return nn.Sequential(*last_block, nn.LayerNorm(width), nn.Linear(width, outputs))

    def steps(self) -> list[Step]:
        return stepping.steps(self, self.exchange, self.feed)

    def attention(self, batch: Batch, rows: Tensor, asking: Tensor) -> Tensor | None:
        return attention_export.mean_weights(
            self, self.within_hyperedges, self.exchange, self.feed, batch, rows, asking
        )

    def compute_path(self, batch: Batch) -> str:
        return costs.kernel_path(self, batch) or super().compute_path(batch)

    @classmethod
    def search_space(cls, level: Level) -> dict[str, str]:
        """The paper's."""
        rates = "0..0.2" if level == "incidence" else "0..0.8"
        return {"layers": "1..10", "heads": "1..8", "head_width": "8..64", "dropout": rates, "input_dropout": rates}


class FeedForward(nn.Module):
    """H += Lin(Drop(GELU(Lin(LN(H)))))."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), FeatureLinear(width, width, dropout)
        )

    def forward(self, h: Tensor) -> Tensor:
        update: Tensor = self.mlp(h)
        return h + update
