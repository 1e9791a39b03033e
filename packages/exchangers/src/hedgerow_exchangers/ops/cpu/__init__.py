"""The CPU back end: Numba kernels for float32 and bfloat16, which compute in float32."""

import torch
from torch import Tensor

from ..dropout import cutoff
from ..problem import Problem
from . import ragged, stream, window
from .vectors import Dropout, memory

__all__ = ["backward", "forward", "replay", "stream", "window"]


def forward(problem: Problem) -> tuple[Tensor, Tensor]:
    count, _, heads, head_width = problem.qkv.shape
    out = problem.qkv.new_empty(count, heads, head_width)
    log_normaliser = problem.qkv.new_empty(count, heads, dtype=torch.float32)
    _launch(problem, (out, log_normaliser), (None, None, None, None))
    return out, log_normaliser


def backward(
    problem: Problem, out: Tensor, log_normaliser: Tensor, d_out: Tensor, d_log_normaliser: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    d_qkv = torch.empty_like(problem.qkv)
    d_bias = None if problem.key_bias is None else torch.empty_like(problem.key_bias)
    _launch(problem, (None, None), (d_qkv, d_bias, d_out, d_log_normaliser))
    return d_qkv, d_bias


def replay(problem: Problem, d_out: Tensor) -> tuple[Tensor, Tensor]:
    """The output and qkv's gradient in one pass, for a caller that did not keep the output."""
    out, d_qkv = torch.empty_like(d_out), torch.empty_like(problem.qkv)
    _launch(problem, (out, None), (d_qkv, None, d_out, None))
    return out, d_qkv


def _launch(problem: Problem, outputs: tuple[Tensor | None, ...], gradients: tuple[Tensor | None, ...]) -> None:
    qkv, key_bias, projection, layout, scale, rate, seed = problem
    if not len(qkv):
        return
    _, _, heads, head_width = qkv.shape
    ragged.run(
        ragged.Job(
            x=ragged.Tensors(*map(memory, (qkv, key_bias, *outputs))),
            d=ragged.Tensors(*map(memory, gradients)),
            projection=memory(projection),
            features=0 if projection is None else len(projection),
            order=layout.order.data_ptr(),
            offsets=layout.offsets.data_ptr(),
            segments=len(layout.offsets) - 1,
            exact_segments=layout.exact_segments,
            heads=heads,
            head_width=head_width,
            scale=float(scale),
            dropout=Dropout(int(seed), heads, cutoff(rate), 1 / (1 - rate)),
        )
    )
