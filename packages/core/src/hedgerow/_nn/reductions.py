"""The one sparse product behind every sum over segments, and its transpose for the gradient."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .._base.errors import HedgerowError
from .transfers import mirrored, original

Backend = Literal["torch", "scatter"]
T = TypeVar("T")
# A CPU wants its cache to hold a chunk, and a GPU wants few launches.
_ROWS_PER_CHUNK, _VALUES_PER_GPU_CHUNK = 4096, 2**27


class Groups:
    """The index tensors of `Segments`, which documents them."""

    def __init__(
        self,
        index: Tensor,
        count: int | None = None,
        *,
        true_sizes: Tensor | None = None,
        backend: Backend = "torch",
    ) -> None:
        self.index = index.long()
        # Counting on a GPU would wait for it, so that is done where the index came from.
        sizes = torch.bincount(original(self.index), minlength=count or 0)
        self.sizes, self.count = mirrored(sizes, index.device), len(sizes)
        if count is not None and self.count > count:
            raise HedgerowError(f"A row belongs to segment {self.count - 1}, but there are only {count}.")
        self.order = torch.argsort(self.index, stable=True)
        self.offsets = mirrored(torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]), index.device)
        self.true_sizes = self.sizes if true_sizes is None else true_sizes
        self.backend = backend
        self._cache: dict[Hashable, Any] = {}

    def __repr__(self) -> str:
        return f"Segments({len(self.index)} rows in {self.count} segments)"

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Something derived from this grouping alone, such as a kernel's plan, computed once."""
        if key not in self._cache:
            with torch.inference_mode(False):  # it may be saved for a later backward pass
                self._cache[key] = compute()
        result: T = self._cache[key]
        return result


def gather_sum(
    y: Tensor, target: Groups | None, source: Groups | None, weights: Tensor | None = None, mean: bool = False
) -> Tensor:
    """out[t] = Σ weights[i] · y[source of i] over the rows i of target t, or with `mean` their average.

    None stands for the grouping in which every row is alone: with it as the source this is a plain sum,
    and with it as the target a broadcast.
    """
    expected = source.count if source else len(target.index) if target else 0
    if len(y) != expected:
        raise ValueError(
            f"Expected {expected} rows, one for each {'segment' if source else 'incidence'}, not {len(y)}."
        )
    if not (torch.is_grad_enabled() and (y.requires_grad or (weights is not None and weights.requires_grad))):
        return _product(y, weights, target, source, mean)
    out: Tensor = _GatherSum.apply(y, weights, target, source, mean)  # type: ignore[no-untyped-call]
    return out


def _divisors(segments: Groups, like: Tensor) -> Tensor:
    """The segments' sizes, shaped to divide a row for each. float16 could not hold them."""
    dtype = torch.float32 if like.dtype == torch.float16 else like.dtype
    sizes = segments.cached(("divisors", dtype), lambda: segments.sizes.clamp(min=1).to(dtype))
    return sizes.view(-1, *[1] * (like.ndim - 1))


class _GatherSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, y: Tensor, weights: Tensor | None, target: Groups | None, source: Groups | None, mean: bool
    ) -> Tensor:
        ctx.target, ctx.source, ctx.mean = target, source, mean
        ctx.save_for_backward(y if ctx.needs_input_grad[1] else None, weights)
        return _product(y, weights, target, source, mean)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        y, weights = ctx.saved_tensors
        if ctx.mean:
            d_out = (d_out / _divisors(ctx.target, d_out)).to(d_out.dtype)
        d_y = gather_sum(d_out, ctx.source, ctx.target, weights) if ctx.needs_input_grad[0] else None
        d_weights = None
        if ctx.needs_input_grad[1]:
            rows = _ROWS_PER_CHUNK if y.is_cpu else 1 + _VALUES_PER_GPU_CHUNK // max(math.prod(y.shape[1:]), 1)
            chunks = zip(*(side.index.split(rows) for side in (ctx.target, ctx.source)), strict=True)
            products = (d_out.index_select(0, t) * y.index_select(0, s) for t, s in chunks)
            sums = [p.unsqueeze(-1).flatten(weights.ndim).sum(-1) for p in products]
            d_weights = sums[0] if len(sums) == 1 else torch.cat(sums)
        return d_y, d_weights, None, None, None


class _Bags(NamedTuple):
    """Sum `k` takes the places `offsets[k]` to `offsets[k + 1]`. Each place reads a row of y and one of the weights."""

    picks: Tensor
    order: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, target: Groups, source: Groups | None) -> _Bags:
        picks = target.order if source is None else source.index.index_select(0, target.order)
        return cls(picks, target.order, target.offsets)

    def by_head(self, target: Groups, heads: int) -> _Bags:
        """A sum for each head of each segment, in that order, where y and the weights have a row for each head too."""
        head, segment = torch.arange(heads, device=self.order.device), target.index.index_select(0, self.order)
        starts = self.offsets[:-1, None] * heads + target.sizes[:, None] * head
        within = torch.arange(len(segment), device=segment.device) - self.offsets.index_select(0, segment)
        places = (starts.index_select(0, segment) + within[:, None]).flatten()
        picks, order = (
            torch.empty_like(places).index_copy_(0, places, (rows[:, None] * heads + head).flatten())
            for rows in (self.picks, self.order)
        )
        return _Bags(picks, order, torch.cat([starts.flatten(), self.offsets[-1:] * heads]))


def _kept_bags(target: Groups, source: Groups | None, heads: int) -> _Bags:
    """They last as long as both groupings. A strong reference would tie the two into a cycle, and keep a sample."""
    kept: WeakKeyDictionary[Groups, _Bags] = target.cached(("bags", heads, source is None), WeakKeyDictionary)
    if (key := source or target) not in kept:
        with torch.inference_mode(False):
            bags = _Bags.of(target, source)
            kept[key] = bags.by_head(target, heads) if heads > 1 else bags
    return kept[key]


def _product(y: Tensor, weights: Tensor | None, target: Groups | None, source: Groups | None, mean: bool) -> Tensor:
    if target is None:
        assert source is not None
        return y.index_select(0, source.index)
    heads = weights.shape[1] if weights is not None and weights.ndim == 2 else 0
    # A CPU is quicker head by head, and makes its bags in no time. A GPU saves launches.
    bags = _Bags.of(target, source) if y.is_cpu else _kept_bags(target, source, heads)
    if weights is not None:
        weights = (weights if y.is_cpu else weights.flatten()).index_select(0, bags.order)
        if weights.ndim == 2:
            return torch.stack([_sum_bags(y[:, h], bags, target, w, mean) for h, w in enumerate(weights.T)], 1)
    return _sum_bags(y, bags, target, weights, mean)


def _sum_bags(y: Tensor, bags: _Bags, target: Groups, weights: Tensor | None, mean: bool) -> Tensor:
    shape = (target.count, *y.shape[1:])
    if y.numel() == 0:
        return y.new_zeros(shape)
    # `embedding_bag` adds bfloat16 up in float32, but it would round the weights, and float16 could overflow.
    as_it_is = y.dtype == torch.bfloat16 and weights is None
    dtype = y.dtype if as_it_is else torch.promote_types(y.dtype, torch.float32)
    width = math.prod(shape) // max(len(bags.offsets) - 1, 1) or math.prod(shape[1:])
    table = y.detach().reshape(-1, width).to(dtype).contiguous()
    scales = None if weights is None else weights.detach().to(dtype).contiguous()
    sums = torch.embedding_bag(table, bags.picks, bags.offsets, per_sample_weights=scales, include_last_offset=True)[0]
    sums.resize_(shape)  # in place rather than as a view, which autograd would not let the caller modify
    if mean:
        sums /= _divisors(target, sums)
    return sums.to(y.dtype)
