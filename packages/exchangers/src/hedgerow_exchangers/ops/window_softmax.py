"""The softmax over a window's slots, beside one more slot whose score is zero."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import backends
from .window_reference import Window


def softmax(scores: Tensor, bias: Tensor, window: Window) -> Tensor:
    """Of `scores + bias`, which are `[rows, heads, size]` and `[heads, size]`. Slots that do not exist get zero."""
    if scores.is_cpu and scores.dtype == torch.float32 and backends.has_kernels(scores.device, scores.dtype):
        weights: Tensor = _Softmax.apply(scores, bias.float(), window)  # type: ignore[no-untyped-call]
        return weights
    return reference(scores, bias, window)


def reference(scores: Tensor, bias: Tensor, window: Window) -> Tensor:
    return F.pad((scores + bias).masked_fill(~window.exists()[:, None], -torch.inf), (0, 1)).softmax(-1)[..., :-1]


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, scores: Tensor, bias: Tensor, window: Window) -> Tensor:
        from .cpu import window as kernels

        weights = kernels.softmax(scores.contiguous(), bias.contiguous(), window)
        context.save_for_backward(weights)
        context.window = window
        return weights

    @staticmethod
    def backward(context: Any, d_weights: Tensor) -> tuple[Tensor, Tensor, None]:
        from .cpu import window as kernels

        (weights,) = context.saved_tensors
        d_scores = kernels.softmax_backward(d_weights.contiguous(), weights, context.window)
        return d_scores, d_scores.sum(0), None
