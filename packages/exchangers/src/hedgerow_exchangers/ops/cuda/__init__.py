"""The CUDA back end, in Triton.

The host reads only shapes and the layout's Python integers, so both passes can be captured in a CUDA graph.
Every value is written by one program, with no atomics, so both are deterministic.
"""

import torch
from torch import Tensor

from ..problem import Problem
from . import full, performer, stream, window
from .alignment import aligned
from .upstream import upstream_of

__all__ = ["backward", "forward", "stream", "window"]


def _prepared(problem: Problem) -> Problem:
    bias = problem.key_bias
    return problem._replace(qkv=aligned(problem.qkv), key_bias=None if bias is None else bias.float().contiguous())


def forward(problem: Problem) -> tuple[Tensor, Tensor]:
    """The output `[rows, heads, head_width]` in qkv's dtype, and the log-normaliser `[rows, heads]`."""
    problem = _prepared(problem)
    qkv, exact_rows = problem.qkv, problem.layout.exact_rows
    rows, _, heads, head_width = qkv.shape
    out = qkv.new_empty(rows, heads, head_width)
    log_normaliser = qkv.new_empty(rows, heads, dtype=torch.float32)
    with torch.cuda.device(qkv.get_device()):
        if exact_rows > 0:
            full.forward(problem, out, log_normaliser)
        if exact_rows < rows:
            performer.forward(problem, out, log_normaliser)
    return out, log_normaliser


def backward(
    problem: Problem, out: Tensor, log_normaliser: Tensor, d_out: Tensor, d_log_normaliser: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The gradients of `qkv` and, if there is one, of `key_bias`, given what `forward` returned."""
    problem = _prepared(problem)
    qkv, exact_rows = problem.qkv, problem.layout.exact_rows
    d_qkv = torch.empty_like(qkv)
    d_key_bias = None if problem.key_bias is None else torch.empty_like(problem.key_bias)
    with torch.cuda.device(qkv.get_device()):
        upstream = upstream_of(problem, out, log_normaliser, d_out, d_log_normaliser)
        if exact_rows > 0:
            full.backward(problem, upstream, d_qkv, d_key_bias)
        if exact_rows < len(qkv):
            performer.backward(problem, upstream, d_qkv, d_key_bias)
    return d_qkv, d_key_bias
