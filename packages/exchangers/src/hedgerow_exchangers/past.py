"""Attention on a segment's past, for data with a clock."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Dropout, Exchanger, HedgerowError, Segments, at_least_float32

from . import functional
from .ops.window import Window, dots, mix
from .ops.window_softmax import softmax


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
        query = F.linear(x, self.query.weight * self.head_width**-0.5)
        q, k, v = (y.unflatten(1, (self.heads, -1)) for y in (query, self.key(moments), self.value(moments)))

        window = Window(past.first, past.end, len(moments), self.window)
        ages = torch.arange(self.window, device=x.device)
        weights = softmax(dots(q, k, window), -at_least_float32(self.slope) * ages.log1p(), window)
        out: Tensor = self.output(self.own(x) + mix(self.dropout(weights), v, window).flatten(1))
        return out
