"""The references as a back end with the GPU's padding: what its kernels are checked against, and what replaces them."""

from functools import partial
from types import SimpleNamespace

import torch
from torch import Tensor

from . import stream as rows
from . import window_reference as window
from .padding import GPU_MULTIPLE
from .problem import Problem
from .reference import forward

__all__ = ["backward", "forward", "stream", "window"]

stream = SimpleNamespace(
    normalise=partial(rows.normalise, multiple=GPU_MULTIPLE),
    normalise_backward=rows.normalise_backward,
    add=rows.add,
    take=partial(rows.take, multiple=GPU_MULTIPLE),
)


def backward(
    problem: Problem, out: Tensor, log_normaliser: Tensor, d_out: Tensor, d_log_normaliser: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The gradients of `qkv` and of any `key_bias`, by autograd through a second forward pass."""
    if not len(out):
        return torch.zeros_like(problem.qkv), problem.key_bias
    # Autograd is off inside an operator. `enable_grad` alone does not turn it back on, and this does.
    with torch.inference_mode(False):
        qkv, bias = problem.qkv.detach().requires_grad_(), problem.key_bias
        bias = None if bias is None else bias.detach().requires_grad_()
        outputs = forward(problem._replace(qkv=qkv, key_bias=bias))
        upstream = d_out, torch.zeros_like(log_normaliser) if d_log_normaliser is None else d_log_normaliser
        d_qkv, *d_bias = torch.autograd.grad(outputs, [qkv] if bias is None else [qkv, bias], upstream)
    return d_qkv, d_bias[0] if d_bias else None
