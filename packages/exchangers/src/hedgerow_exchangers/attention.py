"""Multi-head self-attention within segments: exact, by random features, or whichever is cheaper."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hedgerow import Exchanger, HedgerowError, Segments

from . import functional


class Attention(Exchanger):
    """Exact attention within segments.

    Lin(‖_heads Drop(softmax(QKᵀ/√D)) V), where Q, K and V are linear maps without bias.
    """

    projection: Tensor | None

    def __init__(self, width: int, heads: int = 1, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads, self.head_width, self.dropout = heads, functional.width_per_head(width, heads), dropout
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.output = nn.Linear(width, width)
        self.register_buffer("projection", None)
        self.threshold = math.inf

    def forward(self, x: Tensor, segments: Segments) -> Tensor:
        qkv = self.qkv(x).unflatten(1, (3, self.heads, self.head_width))
        dropout = self.dropout if self.training else 0.0
        mixed = functional.packed(qkv, segments, self.projection, self.threshold, dropout=dropout).out
        out: Tensor = self.output(mixed.flatten(1))
        return out

    def weights(self, x: Tensor, asking: Tensor) -> Tensor:
        """`[heads, asking, rows]`: the weights with which `x[asking]` mix the values of one segment `x`."""
        q, k, _ = (self.qkv(x).unflatten(1, (3, self.heads, -1)) * self.head_width**-0.25).permute(1, 2, 0, 3)
        if self.projection is None or len(x) <= self.threshold:
            return torch.softmax(q[:, asking] @ k.mT, 2)
        keys = k @ self.projection.T - k.square().sum(2, keepdim=True) / 2
        return torch.logsumexp((q[:, asking] @ self.projection.T)[:, :, None] + keys[:, None], 3).softmax(2)


class Performer(Attention):
    """Attention estimated from positive random features, in time linear in the rows (Choromanski et al. 2021).

    Args:
        features: The number of random features, by default ⌊D ln D⌋. They are drawn once and saved.
    """

    def __init__(self, width: int, heads: int = 1, dropout: float = 0.0, features: int | None = None) -> None:
        super().__init__(width, heads, dropout)
        if features is not None and features < 1:
            raise HedgerowError(f"Performer needs at least one random feature, not {features}.")
        features = features or functional.feature_count(self.head_width)
        self.projection = functional.draw_projection(features, self.head_width)
        self.threshold = 0


class Switch(Performer):
    """One set of weights: Performer on segments above a threshold, full attention on the others.

    Args:
        threshold: By default M + √(M(M + D)) for M features (Luo et al. 2025). It is saved with the weights.
    """

    def __init__(
        self,
        width: int,
        heads: int = 1,
        dropout: float = 0.0,
        features: int | None = None,
        threshold: int | None = None,
    ) -> None:
        super().__init__(width, heads, dropout, features)
        assert self.projection is not None
        cheaper_above = int(functional.switch_threshold(self.head_width, len(self.projection)))
        self.threshold = cheaper_above if threshold is None else threshold

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.threshold)

    def set_extra_state(self, state: Any) -> None:
        self.threshold = int(state)
