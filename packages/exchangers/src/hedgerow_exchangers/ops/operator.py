"""The kernels as the `torch.library` operator `hedgerow::attend`, with its gradient."""

from typing import Any

import torch
from torch import Tensor

from . import backends, reference
from .layout import Layout
from .problem import Problem

# The lower-level registration, because `custom_op` imports the compiler at its first call, which takes a second.
_PROBLEM = (
    "Tensor qkv, Tensor? key_bias, Tensor? projection, Tensor order, Tensor offsets, Tensor seed, "
    "SymInt exact_segments, SymInt exact_rows, float scale, float dropout"
)
_OUTPUTS = "Tensor out, Tensor log_normaliser, Tensor d_out, Tensor d_log_normaliser"
torch.library.define("hedgerow::attend", f"({_PROBLEM}) -> (Tensor, Tensor)")
torch.library.define("hedgerow::attend_backward", f"({_OUTPUTS}, {_PROBLEM}) -> (Tensor, Tensor)")


def attend(problem: Problem) -> tuple[Tensor, Tensor]:
    """The output and the log-normaliser, differentiable in `qkv` and `key_bias`, on the best back end."""
    qkv, key_bias, projection, (order, offsets, *exact), scale, dropout, seed = problem
    if not backends.has_kernels(qkv.device, qkv.dtype):
        return reference.forward(problem)
    result: tuple[Tensor, Tensor] = torch.ops.hedgerow.attend(
        qkv, key_bias, projection, order, offsets, seed, *exact, scale, dropout
    )
    return result


def _problem(*arguments: Any) -> Problem:
    qkv, key_bias, projection, order, offsets, seed, exact_segments, exact_rows, scale, dropout = arguments
    key_bias, projection = (None if x is None else x.float().contiguous() for x in (key_bias, projection))
    layout = Layout(order.contiguous(), offsets.contiguous(), exact_segments, exact_rows)
    return Problem(qkv.contiguous(), key_bias, projection, layout, scale, dropout, seed)


def _forward(qkv: Tensor, *rest: Any) -> Any:
    return backends.kernels_for(qkv.device, qkv.dtype).forward(_problem(qkv, *rest))


def _backward(out: Tensor, log_normaliser: Tensor, d_out: Tensor, d_log_normaliser: Tensor, *rest: Any) -> Any:
    d_qkv, d_bias = backends.kernels_for(out.device, out.dtype).backward(
        _problem(*rest), out, log_normaliser, d_out.contiguous(), d_log_normaliser.contiguous()
    )
    return d_qkv, log_normaliser.new_empty(0) if d_bias is None else d_bias


def _forward_shapes(qkv: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    rows, _, heads, head_width = qkv.shape  # type: ignore[assignment]
    return qkv.new_empty(rows, heads, head_width), qkv.new_empty(rows, heads, dtype=torch.float32)


def _backward_shapes(out: Tensor, log_normaliser: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    qkv, key_bias = rest[2:4]
    return qkv.new_empty(qkv.shape), log_normaliser.new_empty(0 if key_bias is None else key_bias.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*output, *inputs[:6])
    ctx.numbers = inputs[6:]


def _gradients(ctx: Any, d_out: Tensor, d_log_normaliser: Tensor) -> tuple[Tensor | None, ...]:
    out, log_normaliser, *tensors = ctx.saved_tensors
    d_qkv, d_bias = torch.ops.hedgerow.attend_backward(
        out, log_normaliser, d_out, d_log_normaliser, *tensors, *ctx.numbers
    )
    return d_qkv, None if tensors[1] is None else d_bias, *[None] * 8


torch.library.impl("hedgerow::attend", ("cpu", "cuda"), _forward)
torch.library.impl("hedgerow::attend_backward", ("cpu", "cuda"), _backward)
torch.library.register_fake("hedgerow::attend", _forward_shapes)
torch.library.register_fake("hedgerow::attend_backward", _backward_shapes)
torch.library.register_autograd("hedgerow::attend", _gradients, setup_context=_save)
