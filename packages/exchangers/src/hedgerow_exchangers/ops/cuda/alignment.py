"""The alignment that kernels are promised. It follows from a vector's length, so no address needs a new compilation."""

import math

from torch import Tensor


def alignment_of(width: int, itemsize: int) -> int:
    """The bytes that divide the address of every vector of this width, which sets how wide loads are."""
    return math.gcd(16, width * itemsize)


def is_aligned(x: Tensor) -> bool:
    return x.is_contiguous() and x.data_ptr() % alignment_of(x.shape[-1], x.itemsize) == 0


def aligned(x: Tensor) -> Tensor:
    """`x`, or a copy if it is an odd view into some other tensor. Whole rows sliced off never need one."""
    return x if is_aligned(x) else x.new_empty(x.shape).copy_(x)
