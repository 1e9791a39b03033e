"""Attention on a segment's past, for data with a clock."""

import torch
from torch import Tensor, nn

from hedgerow import Dropout, Exchanger, HedgerowError, Segments, at_least_float32

from . import functional
from .ops.window import Window, dots, mix


class PastAttention(Exchanger):
    """Each row attends to the last moments of its segment that it may look at.

    Lin(V₀X + ‖_heads Drop(softmax(QKᵀ/√D − slope · log(1 + age))) V), where the age is counted in moments.
    K and V come from a moment's mean of X + Lin(labels). So a label reaches later rows, and never its own.
    One more key and value are zero, for a row that has no past or no use for it.

    Args:
        window: How many moments a row looks back, which keeps the cost linear in the rows.
    """

    past_only = True

    def __init__(self, width: int, heads: int = 1, dropout: float = 0.0, labels: int = 0, window: int = 16) -> None:
        super().__init__()
        if window < 1:
            raise HedgerowError(f"The window must hold at least one moment, not {window}.")
        self.heads, self.head_width, self.window = heads, functional.width_per_head(width, heads), window
        self.query, self.key, self.value, self.own = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.label = nn.Linear(labels, width, bias=False) if labels else None
        self.slope = nn.Parameter(torch.linspace(0, 2, heads)[:, None])
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, segments: Segments) -> Tensor:
        past = segments.past
        if past is None:
            raise HedgerowError("The exchanger 'past' serves within nodes, under a clock. Name the clock with --time.")
        earlier = x.index_select(0, past.rows)
        if self.label:
            earlier = earlier + self.label(past.labels.to(x.dtype))
        moments = past.by_moment(earlier, last=self.window)
        q, k, v = (y.unflatten(1, (self.heads, -1)) for y in (self.query(x), self.key(moments), self.value(moments)))

        window = Window(past.first, past.end, len(moments), self.window)
        ages = torch.arange(self.window, device=x.device)
        scores = dots(q, k, window) * self.head_width**-0.5 - at_least_float32(self.slope) * ages.log1p()
        weights = _softmax_beside_zero(scores.masked_fill(~window.exists()[:, None], -torch.inf))
        out: Tensor = self.output(self.own(x) + mix(self.dropout(weights), v, window).flatten(1))
        return out


def _softmax_beside_zero(scores: Tensor) -> Tensor:
    return nn.functional.pad(scores, (0, 1)).softmax(-1)[..., :-1]
