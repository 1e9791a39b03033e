"""The back end for a GPU: each call goes to `cuda` if the trial for its shape passes, and otherwise to `plain`.

The two draw the same dropout masks and pad alike, so any mixture of them gives one result.
"""

from typing import Any

import torch
from torch import Tensor

from . import plain, verdicts
from .padding import GPU_MULTIPLE
from .problem import Problem, multiplies_exactly
from .trials import AttentionTrial, StreamTrial, Trial, WindowTrial
from .window_reference import Window

# The fused block reads these two.
BLOCK_MULTIPLE = GPU_MULTIPLE
BOUND_BY_LAUNCHES = True


def _trusted(*trials: Trial) -> Any:
    return verdicts.triton_kernels() if trials and all(map(verdicts.passes, trials)) else plain


def _attention(problem: Problem) -> Any:
    qkv, key_bias, projection, layout, _, rate, _ = problem
    rows, _, heads, width = qkv.shape
    feature_counts = [0] if layout.exact_rows else []
    if projection is not None and layout.exact_rows < rows:
        feature_counts.append(len(projection))
    shape = qkv.device, qkv.dtype, multiplies_exactly(qkv.dtype), heads, width
    return _trusted(*(AttentionTrial(*shape, count, rate > 0, key_bias is not None) for count in feature_counts))


def forward(problem: Problem) -> Any:
    return _attention(problem).forward(problem)


def backward(problem: Problem, out: Tensor, log_normaliser: Tensor, d_out: Tensor, d_log: Tensor | None) -> Any:
    return _attention(problem).backward(problem, out, log_normaliser, d_out, d_log)


def replay(problem: Problem, d_out: Tensor) -> tuple[Tensor, Tensor]:
    """The output and qkv's gradient, for a caller that did not keep the output."""
    out, log_normaliser = forward(problem)
    return out, backward(problem, out, log_normaliser, d_out, None)[0]


class _Stream:
    def normalise(self, x: Tensor, rows: Tensor, gain: Tensor, bias: Tensor, eps: float, dtype: torch.dtype) -> Any:
        return self._for(x, dtype).normalise(x, rows, gain, bias, eps, dtype)

    def normalise_backward(self, d_z: Tensor, x: Tensor, rows: Tensor, gain: Tensor, eps: float, d_x: Tensor) -> Any:
        return self._for(x, d_z.dtype).normalise_backward(d_z, x, rows, gain, eps, d_x)

    def add(self, target: Tensor, rows: Tensor, y: Tensor, bias: Tensor) -> None:
        self._for(target, y.dtype).add(target, rows, y, bias)

    def take(self, x: Tensor, rows: Tensor, dtype: torch.dtype) -> Any:
        return self._for(x, dtype).take(x, rows, dtype)

    def _for(self, x: Tensor, dtype: torch.dtype) -> Any:
        return _trusted(StreamTrial(x.device, dtype, dtype == torch.float32, x.shape[1])).stream


class _Window:
    def dots(self, x: Tensor, y: Tensor, window: Window) -> Any:
        return self._for(y, window).dots(x, y, window)

    def mix(self, weights: Tensor, y: Tensor, window: Window) -> Any:
        return self._for(y, window).mix(weights, y, window)

    def spread(self, weights: Tensor, x: Tensor, window: Window) -> Any:
        return self._for(x, window).spread(weights, x, window)

    def _for(self, x: Tensor, window: Window) -> Any:
        _, heads, width = x.shape
        return _trusted(WindowTrial(x.device, x.dtype, x.dtype == torch.float32, heads, width, window.size)).window


stream, window = _Stream(), _Window()
