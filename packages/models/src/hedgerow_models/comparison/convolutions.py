"""The weights of a graph convolutional network (Kipf and Welling 2017), whatever it propagates with."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hedgerow import Dropout, Features, drop_features, feature_linear

from .settings import StackSettings


def glorot_linear(in_width: int, width: int, bias: bool = True) -> nn.Linear:
    linear = nn.Linear(in_width, width, bias)
    nn.init.xavier_uniform_(linear.weight)
    if bias:
        nn.init.zeros_(linear.bias)
    return linear


class Convolutions(nn.Module):
    """X = A X W + b in each layer, with Drop(activation(X)) between layers.

    The last W and b commute with A, and are left to the network's head. A single layer has a W before A as well.
    """

    def __init__(self, in_width: int, settings: StackSettings, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        width, self.layers, self.activation = settings.width, settings.layers, activation
        self.input_dropout, self.dropout = Dropout(settings.input_dropout), Dropout(settings.dropout)
        self.first = glorot_linear(in_width, width, bias=False)
        self.later = nn.ModuleList(glorot_linear(width, width, bias=False) for _ in range(self.layers - 2))
        self.biases = nn.ParameterList(torch.zeros(width) for _ in range(self.layers - 1))

    def start(self, x: Features) -> Tensor:
        """The first layer's X W."""
        return feature_linear(drop_features(x, self.input_dropout), self.first.weight)

    def after(self, layer: int, x: Tensor) -> Tensor:
        """From one layer's A X W to the next one's X W."""
        if layer < len(self.biases):
            x = self.dropout(self.activation(x + self.biases[layer]))
        return self.later[layer](x) if layer < len(self.later) else x

    def forward(self, x: Tensor, propagate: Callable[[Tensor], Tensor]) -> Tensor:
        """All layers, from the result of `start`."""
        for layer in range(self.layers):
            x = self.after(layer, propagate(x))
        return x
