"""The dropout masks that `ops.dropout` defines."""

# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

from typing import NamedTuple

import triton
import triton.language as tl

from .. import dropout

STRIDE = tl.constexpr(dropout.STRIDE)
FIRST_MULTIPLIER = tl.constexpr(dropout.FIRST_MULTIPLIER)
SECOND_MULTIPLIER = tl.constexpr(dropout.SECOND_MULTIPLIER)


class Masks(NamedTuple):
    """The masks of one head."""

    seed: tl.tensor
    cutoff: tl.tensor


@triton.jit
def masks_of(seed, cutoff, head):
    return Masks((tl.load(seed) + head).to(tl.uint32), cutoff.to(tl.uint32))


@triton.jit
def _mix(x):
    x = (x ^ (x >> 16)) * FIRST_MULTIPLIER
    x = (x ^ (x >> 15)) * SECOND_MULTIPLIER
    return x ^ (x >> 16)


@triton.jit
def keeps(masks, position, slot, spec: tl.constexpr):
    """Whether the query at `position` keeps `slot`. Both have two dimensions, and they broadcast."""
    if spec.dropout:
        stream = _mix(masks.seed + position.to(tl.uint32) * spec.heads)
        kept = _mix(stream + slot.to(tl.uint32) * STRIDE) >> 8 >= masks.cutoff
    else:
        kept = tl.full((1, 1), True, tl.int1)
    return kept
