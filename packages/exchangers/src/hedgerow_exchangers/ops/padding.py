"""Widths padded with zeros, which change no product. Only then can a GPU load 16 bytes at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

GPU_MULTIPLE = 8


def rounded_up(width: int, multiple: int) -> int:
    return -(-width // multiple) * multiple


def cropped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """A view of the corner that `padded` fills."""
    return x if x.shape == tuple(shape) else x[tuple(map(slice, shape))]


def padded(x: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """`x` in that dtype, followed by zeros along each axis."""
    if x.shape == tuple(shape):
        return x.to(dtype)
    out = x.new_zeros(shape, dtype=dtype)
    cropped(out, x.shape).copy_(x)
    return out
