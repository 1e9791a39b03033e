"""Operations between the float32 residual stream and a block of its rows, in plain PyTorch.

`rows` names each row at most once. A back end's own `stream` module has the same functions, for its own `multiple`:
the blocks that they make are padded to that with zeros, and the padding of those that they take is ignored.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .padding import padded, rounded_up


def _block(values: Tensor, dtype: torch.dtype, multiple: int) -> Tensor:
    return padded(values, (len(values), rounded_up(values.shape[1], multiple)), dtype)


def normalise(
    x: Tensor, rows: Tensor, gain: Tensor, bias: Tensor, eps: float, dtype: torch.dtype, multiple: int = 1
) -> Tensor:
    """LayerNorm of the chosen rows."""
    return _block(F.layer_norm(x[rows], gain.shape, gain, bias, eps), dtype, multiple)


def normalise_backward(d_z: Tensor, x: Tensor, rows: Tensor, gain: Tensor, eps: float, d_x: Tensor) -> Tensor:
    """Add the rows' gradient to `d_x`, and return those of the gain and the bias as `[2, width]`."""
    chosen, gain, bias = (t.detach().requires_grad_() for t in (x[rows], gain, torch.zeros_like(gain)))
    with torch.enable_grad():
        z = F.layer_norm(chosen, gain.shape, gain, bias, eps)
    d_chosen, d_gain, d_bias = torch.autograd.grad(z, (chosen, gain, bias), d_z[:, : len(gain)].to(z.dtype))
    d_x[rows] += d_chosen
    return torch.stack([d_gain, d_bias])


def add(target: Tensor, rows: Tensor, y: Tensor, bias: Tensor) -> None:
    """target[rows] += y + bias"""
    target[rows] += y[:, : len(bias)] + bias


def take(x: Tensor, rows: Tensor, dtype: torch.dtype, multiple: int = 1) -> tuple[Tensor, Tensor]:
    """The chosen rows, and their float32 sum."""
    chosen = x[rows]
    return _block(chosen, dtype, multiple), chosen.sum(0)
