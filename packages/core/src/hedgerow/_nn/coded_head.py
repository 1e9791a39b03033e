"""A head for many classes, tied to the codes that stand for them among the inputs."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_FREE_COLUMNS = 32


class CodedHead(nn.Module):
    """Y = Head(X) [C ‖ W]ᵀ + b, with fixed codes C.

    Passing on a code that it was shown is then one thing to learn, and not one for each class.
    """

    codes: Tensor

    def __init__(self, head_of: Callable[[int], nn.Module], codes: Tensor, prior: Tensor) -> None:
        super().__init__()
        self.narrow = head_of(codes.shape[1] + _FREE_COLUMNS)
        self.register_buffer("codes", codes.clone(), persistent=False)
        self.weight = nn.Parameter(torch.zeros(len(codes), _FREE_COLUMNS))
        self.bias = nn.Parameter(prior.clone())

    def forward(self, rows: Tensor) -> Tensor:
        return self.widened(self.narrow(rows))

    def widened(self, narrow: Tensor) -> Tensor:
        return F.linear(narrow, torch.cat([self.codes, self.weight], 1), self.bias)
