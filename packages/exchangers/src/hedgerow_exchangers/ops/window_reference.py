"""The products over a window of moments in plain PyTorch. A back end's own `window` module has the same functions.

Slot s of row r is moment `end[r] − 1 − s`, and exists if that is not before `first[r]`.
"""

from functools import cached_property

import attrs
import torch
from torch import Tensor

from hedgerow import at_least_float32


@attrs.frozen(eq=False, slots=False)
class Window:
    """Row r looks at the last `size` of the moments from `first[r]` up to `end[r]`. There are `moments` in all."""

    first: Tensor
    end: Tensor
    moments: int
    size: int

    def exists(self) -> Tensor:
        """`[rows, size]`"""
        return torch.arange(self.size, device=self.end.device) < (self.end - self.first)[:, None]

    @cached_property
    def by_end(self) -> tuple[Tensor, Tensor]:
        """The rows in order of their `end`, and where each end from 0 to `moments + 1` starts among them."""
        ends, order = self.end.sort(stable=True)
        return order, torch.searchsorted(ends, torch.arange(self.moments + 2, device=ends.device))


def _slots(window: Window) -> Tensor:
    """Each slot's moment, or one past the last where it does not exist."""
    moments = window.end[:, None] - 1 - torch.arange(window.size, device=window.end.device)
    return moments.masked_fill(~window.exists(), window.moments)


def _gathered(y: Tensor, window: Window) -> Tensor:
    return at_least_float32(torch.cat([y, y.new_zeros(1, *y.shape[1:])]))[_slots(window)].transpose(1, 2)


def dots(x: Tensor, y: Tensor, window: Window) -> Tensor:
    """`[rows, heads, size]`, at least in float32: each row's `x` times its slots' `y`, or zero."""
    return (_gathered(y, window) * x[:, :, None]).sum(3)


def mix(weights: Tensor, y: Tensor, window: Window) -> Tensor:
    """`[rows, heads, width]`: the weighted sum of each row's slots' `y`."""
    return (_gathered(y, window) * weights[..., None]).sum(2).to(y.dtype)


def spread(weights: Tensor, x: Tensor, window: Window) -> Tensor:
    """`[moments, heads, width]`: the weighted sum of the `x` of the rows that look at each moment."""
    terms = (weights[..., None] * x[:, :, None]).transpose(1, 2).flatten(0, 1)
    sums = terms.new_zeros(window.moments + 1, *x.shape[1:]).index_add(0, _slots(window).flatten(), terms)
    return sums[:-1].to(x.dtype)
