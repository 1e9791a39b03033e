"""Dropout masks as a hash, so that the backward pass and every back end can redraw them.

All arithmetic is modulo 2³²:

    stream = mix(seed + position · heads + head)
    keep   = mix(stream + slot · STRIDE) >> 8  ≥  cutoff(rate)

`position` is the query's. `slot` is the key's place within its segment for full attention, and the output
column for Performer.
"""

import torch
from torch import Tensor

STRIDE = 0x9E3779B9
# The multipliers of Chris Wellons's "lowbias32" integer hash.
FIRST_MULTIPLIER = 0x7FEB352D
SECOND_MULTIPLIER = 0x846CA68B
_WORD = 0xFFFFFFFF


def cutoff(rate: float) -> int:
    return round(rate * 2**24)


def draw_seed(rate: float, device: torch.device) -> Tensor:
    """A seed from torch's generator. It stays on the device, so drawing it never waits for a GPU."""
    if rate == 0:
        return torch.zeros(1, dtype=torch.int64, device=device)
    return torch.randint(2**31, (1,), device=device)


def _mix(x: Tensor) -> Tensor:
    x = x & _WORD
    x = ((x ^ (x >> 16)) * FIRST_MULTIPLIER) & _WORD
    x = ((x ^ (x >> 15)) * SECOND_MULTIPLIER) & _WORD
    return x ^ (x >> 16)


def keep_mask(seed: Tensor, positions: Tensor, heads: int, slots: int, rate: float) -> Tensor:
    """For positions `[segments, size]`, which slots are kept: `[segments, heads, size, slots]`."""
    head = torch.arange(heads, device=positions.device)[:, None]
    stream = _mix(seed + positions[:, None] * heads + head)
    return _mix(stream[..., None] + torch.arange(slots, device=positions.device) * STRIDE) >> 8 >= cutoff(rate)
