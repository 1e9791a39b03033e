"""Adam and Muon, without torch's optimizer classes: those import the compiler, which costs a second."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

_MOMENTUM = 0.9
# Muon is for matrices between hidden states. It would spread a step over all of a narrow or very wide one.
_MUON_SIDES = range(16, 1025)


class Optimizer:
    """Adam, or with `muon` Muon on the weight matrices and Adam on the rest. Weight decay is an L2 term.

    `moments` holds each parameter's step count, mean gradient and mean squared gradient.
    """

    def __init__(self, module: nn.Module, weight_decay: float, muon: bool) -> None:
        self.parameters, self.weight_decay = dict(module.named_parameters()), weight_decay
        self.moments: dict[str, list[Tensor]] = {
            name: [weight.new_zeros((), dtype=torch.float32), torch.zeros_like(weight), torch.zeros_like(weight)]
            for name, weight in self.parameters.items()
        }
        self.matrices = {
            name
            for name, weight in self.parameters.items()
            if muon and weight.ndim == 2 and all(side in _MUON_SIDES for side in weight.shape)
        }

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Take one step with the gradients that are there, and clear them."""
        for_adam, for_muon = [], defaultdict(list)
        for name, weight in self.parameters.items():
            gradient, weight.grad = weight.grad, None
            if gradient is not None and name in self.matrices:
                for_muon[weight.shape].append((weight, gradient, self.moments[name][1]))
            elif gradient is not None:
                for_adam.append((weight, gradient, *self.moments[name]))
        for alike in for_muon.values():
            weights, gradients, means = (list(part) for part in zip(*alike, strict=True))
            _muon(weights, torch.stack(gradients) + self.weight_decay * torch.stack(weights), means, lr)
        if for_adam:
            weights, gradients, steps, means, squares = (list(part) for part in zip(*for_adam, strict=True))
            options: dict[str, Any] = {"beta1": _MOMENTUM, "beta2": 0.999, "eps": 1e-8, "lr": lr}
            options |= {"weight_decay": self.weight_decay, "fused": True, "amsgrad": False, "maximize": False}
            adam(weights, gradients, means, squares, [], steps, **options)

    def restore(self, moments: dict[str, list[Tensor]]) -> None:
        self.moments = {name: [x.to(self.parameters[name].device) for x in saved] for name, saved in moments.items()}


def _muon(weights: list[Tensor], gradients: Tensor, means: list[Tensor], lr: float) -> None:
    """Step along the Nesterov momentum with its singular values made equal (Jordan et al. 2024).

    The step is scaled to the size of a typical Adam step (Liu et al. 2025), so that one `lr` serves both.
    Matrices of one shape go together, which takes far fewer operations.
    """
    torch._foreach_lerp_(means, gradients.unbind(), 1 - _MOMENTUM)
    direction = gradients.lerp(torch.stack(means), _MOMENTUM)
    rows, columns = weights[0].shape
    x = (direction.mT if rows > columns else direction) / direction.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(5):  # Newton–Schulz
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    torch._foreach_sub_(weights, (x.mT if rows > columns else x).unbind(), alpha=0.2 * lr * max(rows, columns) ** 0.5)
