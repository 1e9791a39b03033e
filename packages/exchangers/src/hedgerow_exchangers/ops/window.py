"""The two products of attention over a window of moments, with their gradients. `window_reference` defines them."""

from typing import Any

import torch
from torch import Tensor

from . import backends, window_reference
from .window_reference import Window as Window


def dots(x: Tensor, y: Tensor, window: Window) -> Tensor:
    out: Tensor = _Dots.apply(x.contiguous(), y.to(x.dtype).contiguous(), window)  # type: ignore[no-untyped-call]
    return out


def mix(weights: Tensor, y: Tensor, window: Window) -> Tensor:
    out: Tensor = _Mix.apply(weights.contiguous(), y.contiguous(), window)  # type: ignore[no-untyped-call]
    return out


def _kernels(x: Tensor, window: Window) -> Any:
    if window.moments and backends.has_kernels(x.device, x.dtype):
        return backends.kernels_for(x.device, x.dtype).window
    return window_reference


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, y: Tensor, window: Window) -> Any:
        context.save_for_backward(x, y)
        context.window = window
        return _kernels(y, window).dots(x, y, window)

    @staticmethod
    def backward(context: Any, d_dots: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, y), window, d_dots = context.saved_tensors, context.window, d_dots.contiguous()
        kernels = _kernels(y, window)
        return kernels.mix(d_dots, y, window), kernels.spread(d_dots, x, window), None


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, y: Tensor, window: Window) -> Any:
        context.save_for_backward(weights, y)
        context.window = window
        return _kernels(y, window).mix(weights, y, window)

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor, Tensor, None]:
        (weights, y), window, d_out = context.saved_tensors, context.window, d_out.contiguous()
        kernels = _kernels(y, window)
        return kernels.dots(d_out, y, window), kernels.spread(weights, d_out, window), None
