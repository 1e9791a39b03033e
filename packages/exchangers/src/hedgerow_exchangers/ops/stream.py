"""Operations between the float32 residual stream and a block of its rows, in plain PyTorch.

`rows` names each row at most once. A back end's own `stream` module has the same functions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def normalise(x: Tensor, rows: Tensor, gain: Tensor, bias: Tensor, eps: float, dtype: torch.dtype) -> Tensor:
    """LayerNorm of the chosen rows."""
    return F.layer_norm(x[rows], gain.shape, gain, bias, eps).to(dtype)


def normalise_backward(d_z: Tensor, x: Tensor, rows: Tensor, gain: Tensor, eps: float, d_x: Tensor) -> Tensor:
    """Add the rows' gradient to `d_x`, and return those of the gain and the bias as `[2, width]`."""
    chosen, gain, bias = (t.detach().requires_grad_() for t in (x[rows], gain, torch.zeros_like(gain)))
    with torch.enable_grad():
        z = F.layer_norm(chosen, gain.shape, gain, bias, eps)
    d_chosen, d_gain, d_bias = torch.autograd.grad(z, (chosen, gain, bias), d_z.to(z.dtype))
    d_x[rows] += d_chosen
    return torch.stack([d_gain, d_bias])


def add(target: Tensor, rows: Tensor, y: Tensor, bias: Tensor) -> None:
    """target[rows] += y + bias"""
    target[rows] += y + bias


def take(x: Tensor, rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The chosen rows, and their float32 sum."""
    chosen = x[rows]
    return chosen.to(dtype), chosen.sum(0)
