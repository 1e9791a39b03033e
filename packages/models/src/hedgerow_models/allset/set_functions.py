"""AllSet's two learned functions from a multiset of rows to one row (Chien et al. 2022).

Each maps a row per `source` segment to a row per `target` segment: with nodes as the source and hyperedges
as the target, every hyperedge gets f({its members}).
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Dropout, ExchangerChoice, Features, Segments, feature_linear
from hedgerow_exchangers import NormedExchanger, add_exchanged, compute_dtype, functional

from ..features import NormedLinear


class Pooling(nn.Module):
    """The weighted sum of messages within each target. Only an exchanger needs them as a row per incidence."""

    def __init__(self, width: int, heads: int, dropout: float, exchanger: ExchangerChoice | None) -> None:
        super().__init__()
        self.exchange: NormedExchanger | None = None
        if exchanger:
            self.exchange = NormedExchanger(width, exchanger.build(width, heads=heads, dropout=dropout))

    def forward(self, messages: Tensor, source: Segments, target: Segments, weights: Tensor | None = None) -> Tensor:
        """`weights` is `[incidences, heads]`, where each head is a block of columns."""
        by_head = (1 if weights is None else weights.shape[1], -1)
        if self.exchange is None:
            return target.gather_sum(messages.unflatten(1, by_head), source, weights).flatten(1)
        rows = source.broadcast(messages.to(self.exchange.norm.weight.dtype))
        rows = add_exchanged(rows, rows, [(self.exchange, target)]).unflatten(1, by_head)
        return target.sum(rows if weights is None else rows * weights[..., None]).flatten(1)


class SumPooling(nn.Module):
    """f(S) = ReLU(MLP(Σ Drop(ReLU(MLP(x))))), where MLP = Lin ∘ Drop ∘ LN ∘ ReLU ∘ Lin ∘ LN."""

    def __init__(
        self, in_width: int, width: int, heads: int, dropout: float, exchanger: ExchangerChoice | None
    ) -> None:
        super().__init__()

        def mlp(in_width: int) -> nn.Sequential:
            hidden = NormedLinear(in_width, width), nn.ReLU(inplace=True), nn.LayerNorm(width), Dropout(dropout)
            return nn.Sequential(*hidden, nn.Linear(width, width), nn.ReLU(inplace=True))

        self.inner, self.outer = mlp(in_width).append(Dropout(dropout)), mlp(width)
        self.pool = Pooling(width, heads, dropout, exchanger)

    def forward(self, x: Features, source: Segments, target: Segments) -> Tensor:
        out: Tensor = self.outer(target.at_true_size(self.pool(self.inner(x), source, target)))
        return out


class AttentionPooling(nn.Module):
    """Pooling by multi-head attention from a learned seed s.

    o = LN(s + Σ softmax(LeakyReLU(⟨s, Lin(x)⟩)) Lin(x)) for each head, and f(S) = LN(o + ReLU(Lin(ReLU(Lin(o))))).
    """

    def __init__(
        self, in_width: int, width: int, heads: int, dropout: float, exchanger: ExchangerChoice | None
    ) -> None:
        super().__init__()
        self.heads = heads
        head_width = functional.width_per_head(width, heads)
        self.key, self.value = nn.Linear(in_width, width), nn.Linear(in_width, width)
        for linear in (self.key, self.value):
            nn.init.xavier_uniform_(linear.weight)
        bound = math.sqrt(6 / (width + head_width))
        self.seed = nn.Parameter(torch.empty(width).uniform_(-bound, bound))
        self.pool = Pooling(width, heads, dropout, exchanger)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, width), nn.ReLU(inplace=True)
        )

    def forward(self, x: Features, source: Segments, target: Segments) -> Tensor:
        weights = target.softmax(source.broadcast(F.leaky_relu(self._scores(x), 0.2).to(self.seed.dtype)))
        pooled = self.pool(feature_linear(x, self.value.weight, self.value.bias), source, target, weights)
        dtype = compute_dtype(self.seed)
        o = self.norm1(pooled.to(dtype) + self.seed.to(dtype))
        out: Tensor = self.norm2(o + self.feed_forward(o))
        return out

    def _scores(self, x: Features) -> Tensor:
        """⟨s, Lin(x)⟩ for each head, with s folded into the weights so that the keys are never formed."""
        weight = (self.seed[:, None] * self.key.weight).unflatten(0, (self.heads, -1)).sum(1)
        return feature_linear(x, weight, (self.seed * self.key.bias).view(self.heads, -1).sum(1))
