"""Dropout that is quick on the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """`nn.Dropout`, whose CPU masks take 16 bits each from a fast generator that torch's own seeds.

    torch draws a double for each element, on one thread, which can cost more than the matrix products.
    """

    def forward(self, x: Tensor) -> Tensor:
        """In training, zero a share `p` of the values and scale up the rest."""
        dropped_levels = round(self.p * _LEVELS)
        if (
            not (self.training and x.is_cpu and x.numel() and 0 < dropped_levels < _LEVELS)
            or torch.compiler.is_compiling()
        ):
            return super().forward(x)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-x.numel() // 4))
        keep = torch.from_numpy(bits.view(np.uint16)[: x.numel()] >= dropped_levels).view(torch.uint8)
        out: Tensor = _Masked.apply(x, keep.view(x.shape), _LEVELS / (_LEVELS - dropped_levels))  # type: ignore[no-untyped-call]
        return out


class _Masked(torch.autograd.Function):
    """Keeps the mask at a byte an element."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, keep: Tensor, gain: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.gain = gain
        return keep.to(x.dtype).mul_(x).mul_(gain)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None]:
        return _Masked.apply(d_out, *ctx.saved_tensors, ctx.gain), None, None  # type: ignore[no-untyped-call]
