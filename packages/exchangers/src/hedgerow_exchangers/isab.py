"""The Set Transformer's attention blocks without LayerNorm, within segments (Lee et al. 2019)."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Exchanger, HedgerowError, Segments

from .functional import width_per_head
from .ops.points import pool, score, spread

# Rows, given as what an affine map makes of them: `(weight, bias)` to `F.linear(rows, weight, bias)`.
Projectable = Callable[[Tensor, Tensor | None], Tensor]


class MAB(nn.Module):
    """The Set Transformer's block, in which queries attend to sets.

    MAB(Q, S) = O + ReLU(Lin(O)), where O = Q′ + ‖_heads softmax(Q′ Lin(S)ᵀ / √width) Lin(S) and Q′ = Lin(Q).
    The methods take Q′, which `query` makes. The keys have no bias, since it would cancel in the softmax.
    """

    def __init__(self, query_width: int, set_width: int, width: int, heads: int) -> None:
        super().__init__()
        self.by_head, self.scale = (heads, width_per_head(width, heads)), width**-0.5
        self.query, self.output = nn.Linear(query_width, width), nn.Linear(width, width)
        self.key, self.value = nn.Linear(set_width, width, bias=False), nn.Linear(set_width, width)

    def forward(self, queries: Tensor, rows: Tensor, segments: Segments) -> Tensor:
        """Each segment's own query, `[segments, width]`, attends to its rows."""
        scores = score(self._heads(self.key(rows)), self._heads(queries[:, None]), segments)
        pooled = pool(segments.softmax(self.scale * scores), self._heads(self.value(rows)), segments)
        return self._finish(queries, pooled.flatten(1))

    def from_shared(self, queries: Tensor, rows: Projectable, segments: Segments) -> Tensor:
        """The same queries attend to each segment's rows. They are folded into the weights, so no key is formed."""
        keys = self.key.weight.unflatten(0, self.by_head)
        folded = torch.einsum("phd,hdw->phw", self._heads(self.scale * queries), keys)
        scores = rows(folded.flatten(0, 1), None).unflatten(1, folded.shape[:2]).to(keys.dtype)
        values = self._heads(rows(self.value.weight, self.value.bias))
        return self._finish(queries, pool(segments.softmax(scores), values, segments).flatten(2))

    def to_points(self, queries: Tensor, points: Tensor, segments: Segments) -> Tensor:
        """Each row's query attends to its segment's points, `[segments, points, set_width]`."""
        scores = score(self._heads(queries), self._heads(self.key(points)), segments)
        # With the points in front, softmax runs along long rows, which is several times faster.
        weights = (self.scale * scores).transpose(0, 1).softmax(0).transpose(0, 1)
        return self._finish(queries, spread(weights, self._heads(self.value(points)), segments).flatten(1))

    def _heads(self, x: Tensor) -> Tensor:
        split: Tensor = x.unflatten(-1, self.by_head)
        return split

    def _finish(self, queries: Tensor, attended: Tensor) -> Tensor:
        o = (attended + queries).flatten(0, -2)
        out: Tensor = o + self.output(o).relu_()
        return out.view(attended.shape)


class InducedAttention(nn.Module):
    """ISAB for rows of any width.

    ISAB(S) = MAB(S, MAB(P, S)) with learned inducing points P.
    """

    def __init__(self, in_width: int, width: int, heads: int, points: int) -> None:
        super().__init__()
        if points < 1:
            raise HedgerowError(f"ISAB needs at least one inducing point, not {points}.")
        self.points = nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, points, width))[0])
        self.summarise, self.retrieve = MAB(width, in_width, width, heads), MAB(in_width, width, width, heads)

    def forward(self, x: Tensor | Projectable, segments: Segments) -> Tensor:
        rows = partial(F.linear, x) if isinstance(x, Tensor) else x
        summaries = self.summarise.from_shared(self.summarise.query(self.points), rows, segments)
        return self.retrieve.to_points(rows(self.retrieve.query.weight, self.retrieve.query.bias), summaries, segments)


class ISAB(InducedAttention, Exchanger):
    """A few learned points attend to a segment's rows, and the rows attend to the results, in linear time.

    Args:
        points: The number of inducing points.
    """

    def __init__(self, width: int, heads: int = 1, points: int = 4) -> None:
        super().__init__(width, width, heads, points)
