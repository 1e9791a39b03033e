"""DeepSets as an exchanger (Zaheer et al. 2017)."""

from torch import Tensor, nn

from hedgerow import Dropout, Exchanger, Reduction, Segments


class DeepSets(Exchanger):
    """Exchange by pooling: out_i = ρ(z_i ‖ pool_j φ(z_j)), with φ = ReLU ∘ Lin and ρ = Lin ∘ Drop ∘ ReLU ∘ Lin.

    Args:
        pooling: "sum", "mean" or "max".
        own_row: Without z_i, every member gets the same row: message passing on the star expansion.
    """

    def __init__(self, width: int, dropout: float = 0.0, pooling: Reduction = "mean", own_row: bool = True) -> None:
        super().__init__()
        self.pooling = pooling
        self.phi = nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True))
        # ρ's first Lin in two halves, so that the pooled half costs one row per segment.
        self.from_pooled = nn.Linear(width, width)
        self.from_own = nn.Linear(width, width, bias=False) if own_row else None
        self.rho = nn.Sequential(nn.ReLU(), Dropout(dropout), nn.Linear(width, width))

    def forward(self, x: Tensor, segments: Segments) -> Tensor:
        pooled = self.from_pooled(segments.reduce(self.phi(x), self.pooling))
        if self.from_own is None:
            return segments.broadcast(self.rho(pooled))
        out: Tensor = self.rho(self.from_own(x) + segments.broadcast(pooled))
        return out
