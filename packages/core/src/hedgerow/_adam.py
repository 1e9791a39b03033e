"""Adam, through torch's functional form: its optimizer classes import the compiler, which costs a second."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam:
    """`moments` holds each parameter's step count, mean gradient and mean squared gradient."""

    def __init__(self, module: nn.Module, weight_decay: float) -> None:
        self.parameters, self.weight_decay = dict(module.named_parameters()), weight_decay
        self.moments: dict[str, list[Tensor]] = {
            name: [weight.new_zeros((), dtype=torch.float32), torch.zeros_like(weight), torch.zeros_like(weight)]
            for name, weight in self.parameters.items()
        }

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Take one step with the gradients that are there, and clear them."""
        live = [(w, w.grad, *self.moments[name]) for name, w in self.parameters.items() if w.grad is not None]
        weights, gradients, steps, means, squares = (list(part) for part in zip(*live, strict=True))
        adam(
            weights,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for weight in weights:
            weight.grad = None

    def restore(self, moments: dict[str, list[Tensor]]) -> None:
        self.moments = {name: [x.to(self.parameters[name].device) for x in saved] for name, saved in moments.items()}
