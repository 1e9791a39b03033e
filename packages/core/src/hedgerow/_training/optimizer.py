"""Adam and Muon, without torch's optimizer classes: those import the compiler, which costs a second."""

import functools
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from .muon import MOMENTUM, PaddedStack, Stack, muon_step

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
        self._padded_stack = functools.cache(PaddedStack)

    @torch.no_grad()
    def step(self, lr: float | Tensor) -> None:
        """Take one step with the gradients that are there, and clear them."""
        for_adam, for_muon = [], defaultdict(list)
        for name, weight in self.parameters.items():
            gradient, weight.grad = weight.grad, None
            if gradient is not None and name in self.matrices:
                for_muon[weight.shape if weight.is_cpu else weight.dtype].append(
                    (weight, gradient, self.moments[name][1])
                )
            elif gradient is not None:
                for_adam.append((weight, gradient, *self.moments[name]))
        for alike in for_muon.values():
            weights, gradients, means = (list(part) for part in zip(*alike, strict=True))
            shapes, device = tuple(weight.shape for weight in weights), weights[0].device
            stack = Stack() if device.type == "cpu" else self._padded_stack(shapes, device)
            muon_step(stack, weights, gradients, means, self.weight_decay, lr)
        if for_adam:
            weights, gradients, steps, means, squares = (list(part) for part in zip(*for_adam, strict=True))
            options: dict[str, Any] = {"beta1": MOMENTUM, "beta2": 0.999, "eps": 1e-8, "lr": lr}
            options |= {"weight_decay": self.weight_decay, "fused": True, "amsgrad": False, "maximize": False}
            adam(weights, gradients, means, squares, [], steps, **options)

    def restore(self, moments: dict[str, list[Tensor]]) -> None:
        self.moments = {name: [x.to(self.parameters[name].device) for x in saved] for name, saved in moments.items()}
