"""Products between rows and a few points for each segment, without a tensor of a row for each pair.

The operands are weights `[rows, points, heads]`, rows `[rows, heads, head_width]` and points
`[segments, points, heads, head_width]`. Each product gives one of them from the other two. All three are derivatives
of Σ weights[i, p, h] ⟨rows[i, h], points[segment of i, p, h]⟩, so they are each other's gradients too.
"""

from typing import Any

import torch
from torch import Tensor

from hedgerow import Segments, at_least_float32

from . import backends


def score(rows: Tensor, points: Tensor, segments: Segments) -> Tensor:
    """Each row's dot products with its segment's points, in float32 or wider."""
    return _product(segments, None, rows, points)


def spread(weights: Tensor, points: Tensor, segments: Segments) -> Tensor:
    """For each row, the weighted sum of its segment's points."""
    return _product(segments, weights, None, points)


def pool(weights: Tensor, rows: Tensor, segments: Segments) -> Tensor:
    """For each point, the weighted sum of its segment's rows."""
    return _product(segments, weights, rows, None)


def _product(segments: Segments, *operands: Tensor | None) -> Tensor:
    if torch.compiler.is_compiling():
        return _reference(segments, *operands)
    out: Tensor = _Product.apply(segments, *operands)  # type: ignore[no-untyped-call]
    return out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, segments: Segments, *operands: Tensor | None) -> Tensor:
        ctx.segments = segments
        ctx.save_for_backward(*operands)
        has_kernel = all(x is None or (x.is_cpu and backends.has_kernels(x.device, x.dtype)) for x in operands)
        return (_by_kernel if has_kernel else _reference)(segments, *operands)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        known = [d_out if x is None else x for x in ctx.saved_tensors]
        return None, *(
            _product(ctx.segments, *known[:k], None, *known[k + 1 :]) if is_needed else None
            for k, is_needed in enumerate(ctx.needs_input_grad[1:])
        )


def _reference(segments: Segments, weights: Any, rows: Any, points: Any) -> Tensor:
    if weights is None:
        wide = at_least_float32(rows)
        return torch.stack([(wide * segments.broadcast(point)).sum(2) for point in points.unbind(1)], 1)
    by_point = weights[..., None].unbind(1)
    if points is None:
        return torch.stack([segments.sum(weight * rows).to(rows.dtype) for weight in by_point], 1)
    mixed: Any = sum(w * segments.broadcast(point) for w, point in zip(by_point, points.unbind(1), strict=True))
    out: Tensor = mixed.to(points.dtype)
    return out


def _by_kernel(segments: Segments, weights: Any, rows: Any, points: Any) -> Tensor:
    from .cpu.points import fill  # Numba is slow to import

    unknown = [x is None for x in (weights, rows, points)].index(True)
    like, count = points if rows is None else rows, (points if weights is None else weights).shape[1]
    heads, head_width = like.shape[-2:]
    row_count = len(segments.index)
    shapes = (row_count, count, heads), (row_count, heads, head_width), (segments.count, count, heads, head_width)
    operands = []
    for x, shape, dtype in zip((weights, rows, points), shapes, (torch.float32, like.dtype, like.dtype), strict=True):
        if x is not None and x.shape != shape:  # the kernel checks no bounds
            raise ValueError(f"Expected the shape {shape} for {segments}, not {tuple(x.shape)}.")
        operands.append(like.new_empty(shape, dtype=dtype) if x is None else x.to(dtype).contiguous())
    fill(operands[0], operands[1], operands[2], unknown, segments)
    out: Tensor = operands[unknown]
    return out
