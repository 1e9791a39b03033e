"""Small problems that take a back end through every kernel of one family, in both passes.

A trial holds all that those kernels are compiled for, so one that passes vouches for any batch.
Its numbers come from a generator of its own, which leaves torch's random state alone.
"""

import abc
import itertools
from typing import Any

import attrs
import torch
from torch import Tensor

from .layout import Layout
from .padding import GPU_MULTIPLE, rounded_up
from .problem import Problem
from .window_reference import Window

# For full attention, both sizes of tile and several steps. For Performer, several chunks.
_EXACT_SIZES, _PERFORMER_SIZES = (1, 2, 3, 17, 33, 70), (5, 150)


@attrs.frozen
class Trial(abc.ABC):
    """`is_exact` is whether products keep float32's digits."""

    device: torch.device
    dtype: torch.dtype
    is_exact: bool

    @property
    @abc.abstractmethod
    def subject(self) -> str:
        """What the kernels compute, for the user."""

    @abc.abstractmethod
    def results(self, kernels: Any, device: torch.device) -> dict[str, Tensor]:
        """All that a back end computes on this problem, by name."""

    @property
    def tolerance(self) -> float:
        """Of the largest value. Rounding stays well below it, and a wrong index or mask goes far above."""
        return 1e-3 if self.is_exact else 6e-2 if self.dtype == torch.bfloat16 else 2e-2

    def __str__(self) -> str:
        return f"{self.subject} in {str(self.dtype).removeprefix('torch.')}"


class _Draws:
    """The same numbers on any device."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.generator = device, torch.Generator().manual_seed(0)

    def normal(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float32, device="cpu").to(self.device, dtype)

    def order(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator, device="cpu").to(self.device)


@attrs.frozen
class AttentionTrial(Trial):
    """Of Performer with that many `features`, or with none of full attention."""

    heads: int
    width: int
    features: int
    has_dropout: bool
    has_bias: bool

    @property
    def subject(self) -> str:
        return f"{'Performer' if self.features else 'attention'} ({self.heads} × {self.width})"

    def results(self, kernels: Any, device: torch.device) -> dict[str, Tensor]:
        draws, sizes = _Draws(device), _PERFORMER_SIZES if self.features else _EXACT_SIZES
        rows, offsets = sum(sizes), torch.tensor([0, *itertools.accumulate(sizes)], device=device)
        problem = Problem(
            qkv=draws.normal(rows, 3, self.heads, self.width, dtype=self.dtype),
            key_bias=draws.normal(rows, self.heads) if self.has_bias else None,
            projection=draws.normal(self.features, self.width, dtype=self.dtype).float() if self.features else None,
            layout=Layout(draws.order(rows), offsets, *((0, 0) if self.features else (len(sizes), rows))),
            # Performer's scores would otherwise grow with the width, and their rounding with them.
            scale=self.width ** (-1.0 if self.features else -0.5),
            dropout=0.25 if self.has_dropout else 0.0,
            seed=torch.tensor([2**31 - 1], device=device),
        )
        upstream = draws.normal(rows, self.heads, self.width, dtype=self.dtype), draws.normal(rows, self.heads)
        out, log_normaliser = kernels.forward(problem)
        d_qkv, d_bias = kernels.backward(problem, out, log_normaliser, *upstream)
        gradients = {f"gradient of the {name}": d_qkv[:, k] for k, name in enumerate(("queries", "keys", "values"))}
        if self.has_bias:
            gradients["gradient of the key bias"] = d_bias
        return {"output": out, "log-normaliser": log_normaliser, **gradients}


@attrs.frozen
class StreamTrial(Trial):
    width: int

    @property
    def subject(self) -> str:
        return f"rows of width {self.width}"

    def results(self, kernels: Any, device: torch.device) -> dict[str, Tensor]:
        draws, stream = _Draws(device), kernels.stream
        x, d_x, target = (draws.normal(100, self.width) for _ in range(3))
        rows, gain, bias = draws.order(100)[:77], draws.normal(self.width), draws.normal(self.width)
        block = draws.normal(len(rows), rounded_up(self.width, GPU_MULTIPLE), dtype=self.dtype)
        stream.add(target, rows, block, bias)
        taken, total = stream.take(x, rows, self.dtype)
        return {
            "LayerNorm": stream.normalise(x, rows, gain, bias, 0.01, self.dtype),
            "gradient of LayerNorm's weights": stream.normalise_backward(block, x, rows, gain, 0.01, d_x),
            "gradient of LayerNorm's input": d_x,
            "residual": target,
            "copy of the rows": taken,
            "sum of the rows": total,
        }


@attrs.frozen
class WindowTrial(Trial):
    """Its three products are each other's gradients."""

    heads: int
    width: int
    size: int

    @property
    def subject(self) -> str:
        return f"attention on the past ({self.heads} × {self.width})"

    def results(self, kernels: Any, device: torch.device) -> dict[str, Tensor]:
        draws, rows, moments = _Draws(device), 45, self.size + 3
        end = (moments - draws.order(rows)) % (moments + 1)
        window = Window(torch.minimum(draws.order(rows) % 3, end), end, moments, self.size)
        x, y = (draws.normal(count, self.heads, self.width, dtype=self.dtype) for count in (rows, moments))
        weights = draws.normal(rows, self.heads, self.size)
        return {
            "score": kernels.window.dots(x, y, window),
            "output": kernels.window.mix(weights, y, window),
            "gradient of the moments": kernels.window.spread(weights, x, window),
        }
