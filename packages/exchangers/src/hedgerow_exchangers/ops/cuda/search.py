"""Bisection over segments, which keeps on the device every quantity that depends on their sizes."""

# ruff: noqa: ANN001, ANN201
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import triton
import triton.language as tl


@triton.jit
def count_up_to(limit, key: tl.constexpr, context, segments):
    """How many of the segments, one at least, have `key(context, segment) <= limit`. The key must ascend."""
    below = tl.zeros_like(limit)
    while segments > 1:
        half = segments // 2
        below = tl.where(key(context, below + half) <= limit, below + half, below)
        segments -= half
    return below + (key(context, below) <= limit).to(tl.int32)


@triton.jit
def start_of(offsets, segment):
    return tl.load(offsets + segment).to(tl.int32)


@triton.jit
def size_of(offsets, segment):
    return start_of(offsets, segment + 1) - start_of(offsets, segment)
