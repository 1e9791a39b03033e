"""A copy of all that a step changes, to go back to or to compare with."""

from __future__ import annotations

import math

import torch
from torch import nn

from .optimizer import Optimizer

# A replay runs the same kernels, so only the order of atomic additions can differ. Adam magnifies that in a weight
# whose gradient is nothing but rounding, which is why the weights get more room than the moments.
_TOLERANCES = {"weights": 1e-2, "buffers": 1e-4, "step counts": 0.0, "mean gradients": 1e-4, "squared gradients": 1e-4}


class Snapshot:
    """Of a network's weights and buffers, and of its optimizer's moments. It takes none of the device's memory."""

    def __init__(self, network: nn.Module, optimizer: Optimizer) -> None:
        self._network = network
        self._buffers = [(module, dict(module.named_buffers(recurse=False))) for module in network.modules()]
        kinds = network.parameters(), network.buffers(), *zip(*optimizer.moments.values(), strict=True)
        self._copies = {
            name: [(x, x.detach().to("cpu", copy=True)) for x in tensors]
            for name, tensors in zip(_TOLERANCES, kinds, strict=True)
        }

    @torch.no_grad()
    def restore(self) -> None:
        """In place, since a graph holds addresses. What has not changed is left alone, or caches would go stale."""
        self._network.zero_grad()
        for module, buffers in self._buffers:
            for name, buffer in buffers.items():
                setattr(module, name, buffer)
        for pairs in self._copies.values():
            for x, copy in pairs:
                if not torch.equal(x.cpu(), copy):
                    x.copy_(copy)

    def differs_from(self, other: Snapshot, start: Snapshot) -> str | None:
        """The first kind of tensor that does, measured against how far `other` has moved from `start`."""
        for name, tolerance in _TOLERANCES.items():
            if not self._distance(other, name) <= tolerance * other._distance(start, name):
                return name
        return None

    def _distance(self, other: Snapshot, name: str) -> float:
        pairs = zip(self._copies[name], other._copies[name], strict=True)
        # Equal infinities, as in a mask, are no distance apart.
        squares = ((x.float() - y.float()).where(x != y, 0).square().sum() for (_, x), (_, y) in pairs)
        return math.sqrt(sum(squares))
