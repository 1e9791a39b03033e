"""Muon: a step along the Nesterov momentum with its singular values made equal (Jordan et al. 2024).

The step is scaled to the size of a typical Adam step (Liu et al. 2025), so that one `lr` serves both.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._nn.transfers import sent

MOMENTUM = 0.9


class Stack:
    """Matrices of one shape, which go through each operation together."""

    def joined(self, matrices: list[Tensor]) -> Tensor:
        return torch.stack(matrices)

    def parted(self, joined: Tensor) -> list[Tensor]:
        return list(joined.unbind())

    def descend(self, weights: list[Tensor], direction: Tensor, lr: float | Tensor) -> None:
        rows, columns = weights[0].shape
        x = _levelled((direction.mT if rows > columns else direction) / _norms(direction))
        steps = self.parted(x.mT if rows > columns else x)
        torch._foreach_sub_(weights, steps, alpha=0.2 * float(lr) * max(rows, columns) ** 0.5)


class PaddedStack(Stack):
    """Matrices of any shapes, for a device where launches cost more than products. Zeros around one stay zeros."""

    def __init__(self, shapes: Sequence[torch.Size], device: torch.device) -> None:
        self.shapes, self.sizes = shapes, [shape.numel() for shape in shapes]
        self.padded_shape = len(shapes), max(map(min, shapes)), max(map(max, shapes))
        places, numbered = [], torch.arange(math.prod(self.padded_shape)).view(self.padded_shape)
        for of_padded, shape in zip(numbered, shapes, strict=True):
            lying = of_padded[: min(shape), : max(shape)]
            places.append(lying.T if shape[0] > shape[1] else lying)
        self.places = sent(self.joined(places), device)
        self.scales = sent(torch.tensor([0.2 * max(shape) ** 0.5 for shape in shapes])[:, None, None], device)

    def joined(self, matrices: list[Tensor]) -> Tensor:
        return torch.cat([x.flatten() for x in matrices])

    def parted(self, joined: Tensor) -> list[Tensor]:
        return [x.view(shape) for x, shape in zip(joined.split(self.sizes), self.shapes, strict=True)]

    def descend(self, weights: list[Tensor], direction: Tensor, lr: float | Tensor) -> None:
        x = direction.new_zeros(self.padded_shape)
        x.view(-1).index_copy_(0, self.places, direction)
        steps = _levelled(x / _norms(x)).mul_(self.scales * lr)
        torch._foreach_sub_(weights, self.parted(steps.flatten().index_select(0, self.places)))


def muon_step(
    stack: Stack, weights: list[Tensor], gradients: list[Tensor], means: list[Tensor], decay: float, lr: float | Tensor
) -> None:
    joined = stack.joined(gradients)
    if decay:
        joined += decay * stack.joined(weights)
    torch._foreach_lerp_(means, stack.parted(joined), 1 - MOMENTUM)
    stack.descend(weights, joined.lerp(stack.joined(means), MOMENTUM), lr)


def _norms(x: Tensor) -> Tensor:
    norms: Tensor = x.norm(dim=(1, 2), keepdim=True)
    return norms.clamp(min=1e-12)


def _levelled(x: Tensor) -> Tensor:
    """Newton–Schulz, for matrices with a norm of one that are no taller than wide."""
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
