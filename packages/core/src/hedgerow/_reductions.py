"""The one sparse product behind every sum over segments, and its transpose for the gradient."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_ROWS_PER_CHUNK = 4096


class Bags(NamedTuple):
    index: Tensor  # type: ignore[assignment]
    order: Tensor
    offsets: Tensor


def gather_sum(y: Tensor, target: Bags | None, source: Bags | None, weights: Tensor | None = None) -> Tensor:
    """out[t] = Σ weights[i] · y[source of i], over the rows i of target t.

    None stands for the grouping in which every row is alone: with it as the source this is a plain sum,
    and with it as the target a broadcast.
    """
    out: Tensor = _GatherSum.apply(y, weights, target, source)  # type: ignore[no-untyped-call]
    return out


class _GatherSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, weights: Tensor | None, target: Bags | None, source: Bags | None) -> Tensor:
        ctx.target, ctx.source = target, source
        ctx.save_for_backward(y if ctx.needs_input_grad[1] else None, weights)
        if target is None:
            assert source is not None
            return y.index_select(0, source.index)
        picks = target.order if source is None else source.index[target.order]
        if weights is None:
            return _sum_bags(y, picks, target.offsets, None)
        weights = weights.index_select(0, target.order)
        if weights.ndim == 1:
            return _sum_bags(y, picks, target.offsets, weights)
        return torch.stack([_sum_bags(y[:, h], picks, target.offsets, w) for h, w in enumerate(weights.T)], 1)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        y, weights = ctx.saved_tensors
        d_y = gather_sum(d_out, ctx.source, ctx.target, weights) if ctx.needs_input_grad[0] else None
        d_weights = None
        if ctx.needs_input_grad[1]:
            chunks = zip(*(bags.index.split(_ROWS_PER_CHUNK) for bags in (ctx.target, ctx.source)), strict=True)
            products = (d_out.index_select(0, t) * y.index_select(0, s) for t, s in chunks)
            d_weights = torch.cat([p.unsqueeze(-1).flatten(weights.ndim).sum(-1) for p in products])
        return d_y, d_weights, None, None


def _sum_bags(y: Tensor, picks: Tensor, offsets: Tensor, weights: Tensor | None) -> Tensor:
    shape = (len(offsets) - 1, *y.shape[1:])
    if y.numel() == 0:
        return y.new_zeros(shape)
    table = y.detach().reshape(len(y), math.prod(shape[1:])).to(torch.promote_types(y.dtype, torch.float32))
    scales = None if weights is None else weights.detach().to(table.dtype)
    sums = F.embedding_bag(
        picks, table.contiguous(), offsets, mode="sum", per_sample_weights=scales, include_last_offset=True
    )
    return sums.view(shape).to(y.dtype)
