"""The step that models build from exchangers: normalise, exchange, and add to a residual stream."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from hedgerow import Exchanger, Segments

from .attention import Attention, Performer, Switch
from .fused import add_attention
from .ops import backends


class NormedExchanger(nn.Module):
    """An exchanger behind its own LayerNorm."""

    def __init__(self, width: int, exchanger: Exchanger) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.exchanger = exchanger

    def forward(self, x: Tensor, segments: Segments) -> Tensor:
        out: Tensor = self.exchanger(self.norm(x).to(compute_dtype(x)), segments)
        return out

    @property
    def can_fuse(self) -> bool:
        """Whether `add_exchanged` has a fused block for it. A subclass may have changed `forward`, so it has none."""
        return type(self.exchanger) in (Attention, Performer, Switch)


def compute_dtype(x: Tensor) -> torch.dtype:
    """The dtype of matrix products on `x`, under any autocast."""
    if x.dtype == torch.float32 and torch.is_autocast_enabled(x.device.type):
        return torch.get_autocast_dtype(x.device.type)
    return x.dtype


def add_exchanged(
    residual: Tensor,
    x: Tensor,
    branches: Sequence[tuple[nn.Module, Segments]],
    *,
    read: range | Tensor | None = None,
    recompute: bool = False,
) -> Tensor:
    """One residual layer of exchangers, fused where it can be: residual + Σ branch(x, segments).

    Args:
        residual: The stream to add to, `[rows, width]`. It may be `x` itself.
        x: What every branch reads.
        branches: Each `NormedExchanger` with its grouping.
        read: If given, only these rows of the result need be right.
        recompute: Redo the work in the backward pass instead of storing it.
    """
    dtype = compute_dtype(x)
    fused: list[Any] = []
    has_kernels = backends.has_kernels(x.device, dtype) and not torch.compiler.is_compiling()
    for branch, segments in branches:
        assert isinstance(branch, NormedExchanger)
        weight = branch.norm.weight
        if x.shape != residual.shape or x.shape != (len(segments.index), len(weight)):
            raise ValueError(
                f"Expected [{len(segments.index)}, {len(weight)}] rows, not {x.shape} and {residual.shape}."
            )
        is_float32 = x.dtype == torch.float32 and weight.dtype == torch.float32
        is_on_one_device = weight.device == x.device and segments.index.device == x.device
        if has_kernels and is_float32 and is_on_one_device and branch.can_fuse:
            fused.append((branch.norm, branch.exchanger, segments))
        elif recompute:
            residual = residual + checkpoint(branch, x, segments, use_reentrant=False)
        else:
            residual = residual + branch(x, segments)
    return add_attention(residual, x, fused, dtype, read, recompute) if fused else residual
