"""Reading and writing one head of a tile of rows, in place, through the layout's order."""

# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

from typing import NamedTuple

import triton
import triton.language as tl

QUERY, KEY, VALUE = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)


class Tile(NamedTuple):
    """Consecutive positions. Those that are not `present` read as zero and are never written."""

    position: tl.tensor
    present: tl.tensor
    row: tl.tensor
    head: tl.tensor


@triton.jit
def program_and_head(spec: tl.constexpr):
    # The heads of a row share cache lines, so they run side by side.
    return tl.program_id(0) // spec.heads, tl.program_id(0) % spec.heads


@triton.jit
def tile_at(order, start, end, head, size: tl.constexpr):
    position = start + tl.arange(0, size)
    present = position < end
    return Tile(position, present, tl.load(order + position, present, 0).to(tl.int32), head)


@triton.jit
def _vectors(base, tile, part: tl.constexpr, parts: tl.constexpr, spec: tl.constexpr):
    """Pointers into `[rows, parts, heads, width]`, and their mask."""
    in_first_row = base + (part * spec.heads + tile.head) * spec.width
    first = in_first_row + tile.row.to(tl.int64) * (parts * spec.heads * spec.width)
    first = tl.multiple_of(first, tl.constexpr(spec.alignment))
    column = tl.arange(0, spec.columns)[None, :]
    return first[:, None] + column, tile.present[:, None] & (column < spec.width)


@triton.jit
def load_vectors(base, tile, spec: tl.constexpr, part: tl.constexpr = 0, parts: tl.constexpr = 1):
    pointers, mask = _vectors(base, tile, part, parts, spec)
    vectors = tl.load(pointers, mask, 0.0)
    if spec.widen:
        vectors = vectors.to(tl.float32)
    return vectors


@triton.jit
def store_vectors(base, tile, vectors, spec: tl.constexpr, part: tl.constexpr = 0, parts: tl.constexpr = 1):
    pointers, mask = _vectors(base, tile, part, parts, spec)
    tl.store(pointers, vectors, mask)


@triton.jit
def load_part(qkv, tile, part: tl.constexpr, spec: tl.constexpr):
    return load_vectors(qkv, tile, spec, part, 3)


@triton.jit
def store_part(qkv, tile, part: tl.constexpr, vectors, spec: tl.constexpr):
    store_vectors(qkv, tile, vectors, spec, part, 3)


@triton.jit
def _scalars(base, tile, spec: tl.constexpr):
    return base + tile.head + tile.row.to(tl.int64) * spec.heads


@triton.jit
def load_scalars(base, tile, spec: tl.constexpr):
    """From `[rows, heads]`, or zeros if `base` is None."""
    if base is None:
        scalars = tl.zeros(tile.row.shape, tl.float32)
    else:
        scalars = tl.load(_scalars(base, tile, spec), tile.present, 0.0)
    return scalars


@triton.jit
def load_scalars_if(flag, base, tile, spec: tl.constexpr):
    """Likewise, or zeros if `flag` is 0 at run time."""
    return tl.load(_scalars(base, tile, spec), tl.where(tile.present, flag, 0) != 0, 0.0)


@triton.jit
def store_scalars(base, tile, scalars, spec: tl.constexpr):
    """Into `[rows, heads]`, or nowhere if `base` is None."""
    if base is not None:
        tl.store(_scalars(base, tile, spec), scalars, tile.present)
