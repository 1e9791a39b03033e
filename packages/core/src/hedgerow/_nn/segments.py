"""One grouping of a batch's rows, with the reductions over it."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any, Literal

import attrs
import torch
from torch import Tensor

from .._base.errors import HedgerowError
from .._data.past import Timeline
from .past import Past
from .reductions import Groups, gather_sum
from .transfers import mirrored, on_host

Reduction = Literal["sum", "mean", "max"]


class Segments(Groups):
    """Rows grouped by `index`: the incidences of each hyperedge, or of each node.

    Reductions take `[rows, ...]` and give `[count, ...]`, with zeros for empty segments. They add up in
    float32 or wider, in a fixed order and without atomics, so values and gradients repeat exactly.

    Attributes:
        index: The segment of each row.
        count: The number of segments, empty ones included.
        order: The rows, sorted by segment.
        offsets: Segment `s` is `order[offsets[s]:offsets[s + 1]]`.
        sizes: The rows that each segment has here.
        true_sizes: The rows that each segment had before sampling.
        backend: "scatter" reduces with torch-scatter's `segment_csr` instead of torch's own operators.
    """

    _find_past: Callable[[], Past] | None = None

    @property
    def past(self) -> Past | None:
        """Under a clock, and within nodes, what each row may look at."""
        return self._find_past() if self._find_past else None

    def with_past(self, timeline: Timeline, labels: Tensor) -> Segments:
        """The same segments, whose real rows have that timeline and those labels."""
        return self.looking_at(lambda: _moved(Past.of(on_host(self.index), timeline, labels), self.index.device))

    def looking_at(self, find_past: Callable[[], Past]) -> Segments:
        """Likewise with any past, which is found when it is first asked for."""
        timed = copy.copy(self)
        timed._find_past = functools.cache(find_past)
        return timed

    def holding(self, rows: range | Tensor | None) -> Tensor:
        """Whether each segment has one of these rows. None stands for all."""
        if rows is None:
            return self.from_host(on_host(self.sizes) > 0)
        index = on_host(self.index)
        index = index[rows.start : rows.stop] if isinstance(rows, range) else index.index_select(0, on_host(rows))
        return self.from_host(index.bincount(minlength=self.count) > 0)

    def from_host(self, x: Tensor) -> Tensor:
        """A CPU tensor on this device, without waiting for it. Neither it nor the result may be changed."""
        return mirrored(x, self.index.device)

    def on_host(self, x: Tensor) -> Tensor:
        """`x.cpu()`, without waiting for what came `from_host`, as a batch's indices, sizes and offsets do."""
        return on_host(x)

    def sum(self, x: Tensor) -> Tensor:
        """The sum of each segment's rows."""
        if self.backend == "scatter":
            return self._segment_csr(x, "sum")
        return gather_sum(x, self, None)

    def mean(self, x: Tensor) -> Tensor:
        """The mean of each segment's rows."""
        if self.backend == "scatter":
            return self._segment_csr(x, "mean")
        return gather_sum(x, self, None, mean=True)

    def max(self, x: Tensor) -> Tensor:
        """The largest value. Rows that tie share its gradient, so that their order does not matter."""
        top = self._top(x.detach())
        tied = x == self.broadcast(top)
        through_ties = self.sum(at_least_float32(torch.where(tied, x - x.detach(), 0)))
        return top + (through_ties / self.sum(tied.float()).clamp(min=1)).to(x.dtype)

    def softmax(self, x: Tensor) -> Tensor:
        """Softmax over the rows of each segment: `[rows, ...]` to the same shape."""
        scores = at_least_float32(x)
        weights: Tensor = self._softmax(scores) if x.is_cpu else _Softmax.apply(scores, self)  # type: ignore[no-untyped-call]
        return weights.to(x.dtype)

    def broadcast(self, y: Tensor) -> Tensor:
        """Give each row its segment's value: `[count, ...]` to `[rows, ...]`."""
        return gather_sum(y, None, self)

    def gather_sum(self, y: Tensor, source: Segments, weights: Tensor | None = None) -> Tensor:
        """`sum(weights * source.broadcast(y))`, without a tensor of a row per incidence.

        `by_hyperedge.gather_sum(x, by_node)` sums the members of each hyperedge. The weights are `[rows]`,
        or `[rows, heads]` where `y` is `[source.count, heads, width]`.
        """
        return gather_sum(y, self, source, weights)

    def gather_mean(self, y: Tensor, source: Segments) -> Tensor:
        """`mean(source.broadcast(y))`, fused as `gather_sum` is."""
        return gather_sum(y, self, source, mean=True)

    def at_true_size(self, sums: Tensor) -> Tensor:
        """Sums over sampled segments, scaled up to estimate those over the whole ones."""
        if self.true_sizes is self.sizes:
            return sums
        scale = self.true_sizes / self.sizes.clamp(min=1)
        return sums * scale.to(sums.dtype).view(-1, *[1] * (sums.ndim - 1))

    def reduce(self, x: Tensor, how: Reduction) -> Tensor:
        """The sum at the true size, the mean or the largest value."""
        return self.at_true_size(self.sum(x)) if how == "sum" else {"mean": self.mean, "max": self.max}[how](x)

    def _softmax(self, scores: Tensor) -> Tensor:
        weights = (scores - self.broadcast(self._top(scores.detach()))).exp()
        return weights / self.broadcast(self.sum(weights))

    def _top(self, x: Tensor) -> Tensor:
        if self.backend == "scatter":
            return self._segment_csr(x, "max")
        index = self.index.view(-1, *[1] * (x.ndim - 1)).expand_as(x)
        return x.new_zeros(self.count, *x.shape[1:]).scatter_reduce_(0, index, x, "amax", include_self=False)

    def _segment_csr(self, x: Tensor, how: Reduction) -> Tensor:
        try:
            from torch_scatter import segment_csr
        except ImportError as error:
            raise HedgerowError(
                "The back end 'scatter' needs torch-scatter, the extra [scatter] of hedgerow-core."
            ) from error
        reduced: Tensor = segment_csr(at_least_float32(x)[self.order], self.offsets, reduce=how)
        return reduced.to(x.dtype)


class _Softmax(torch.autograd.Function):
    """Its gradient takes half the launches of autograd's."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, segments: Segments) -> Tensor:
        weights = segments._softmax(scores)
        ctx.save_for_backward(weights)
        ctx.segments = segments
        return weights

    @staticmethod
    def backward(ctx: Any, d_weights: Tensor) -> tuple[Tensor, None]:
        (weights,) = ctx.saved_tensors
        products = weights * d_weights
        return products.addcmul(weights, ctx.segments.broadcast(ctx.segments.sum(products)), value=-1), None


def _moved(past: Past, device: torch.device) -> Past:
    def move(x: Tensor | Groups) -> Tensor | Groups:
        return mirrored(x, device) if isinstance(x, Tensor) else Groups(mirrored(x.index, device), x.count)

    return past if device.type == "cpu" else Past(*map(move, attrs.astuple(past, recurse=False)))  # type: ignore[arg-type]


def at_least_float32(x: Tensor) -> Tensor:
    """A tensor in float32, or in float64 if it is that already, for sums that bfloat16 would round."""
    return x.to(torch.promote_types(x.dtype, torch.float32))
