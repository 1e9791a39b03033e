"""Cutting segments into pieces, one for each program, without knowing their sizes on the host.

The pieces of segment s are numbered from ⌊(rows before s) / length⌋ + s. That leaves room for all of them
with no prefix sum, and at most one number unused in each segment.
"""

# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import triton
import triton.language as tl

from .search import count_up_to, size_of, start_of


def piece_count(rows: int, segments: int, length: int) -> int:
    """How many numbers suffice for segments that hold at most `rows` rows."""
    return rows // length + segments


@triton.jit
def _first_piece(cut, segment):
    offsets, length = cut
    return (start_of(offsets, segment) - start_of(offsets, 0)) // length + segment


@triton.jit
def pieces_of(offsets, segment, length):
    """The range of a segment's piece numbers."""
    first = _first_piece((offsets, length), segment)
    return first, first + tl.cdiv(size_of(offsets, segment), length)


@triton.jit
def locate(offsets, segments, piece, length):
    """A piece's segment and range of positions. The range is empty if the number is unused."""
    segment = count_up_to(piece, _first_piece, (offsets, length), segments) - 1
    start = start_of(offsets, segment) + (piece - _first_piece((offsets, length), segment)) * length
    return segment, start, tl.minimum(start + length, start_of(offsets, segment + 1))
