"""The row operations of `ops.stream`, each fused into one pass. A program owns a few whole rows.

Blocks are padded to `GPU_MULTIPLE`. The stream keeps the model's width.
"""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..padding import GPU_MULTIPLE, rounded_up
from .alignment import aligned, alignment_of, is_aligned
from .spec import kernel, launch
from .tiles import zero_tile

_TILE_ELEMENTS = 2048
# Each program leaves its own column sums, so their number bounds the work of adding those up.
_MOST_PROGRAMS = 2048


@dataclass(frozen=True)
class Tiling:
    """The stream's width and alignment, a block's width, and a tile's shape."""

    width: int
    alignment: int
    padded: int
    columns: int
    rows: int


class Rows(NamedTuple):
    """A tile's rows in the block and in the stream, and which of them exist."""

    in_block: tl.tensor
    in_stream: tl.tensor
    present: tl.tensor


@triton.jit
def _rows(rows, height, start, spec: tl.constexpr):
    own = start + tl.arange(0, spec.rows).to(tl.int64)
    return Rows(own, tl.load(rows + own, own < height, other=0), own < height)


@triton.jit
def _pointers(base, row, present, width: tl.constexpr, alignment: tl.constexpr, spec: tl.constexpr):
    first = tl.multiple_of(base + row * width, alignment)
    column = tl.arange(0, spec.columns)[None, :]
    return first[:, None] + column, present[:, None] & (column < width)


@triton.jit
def _in_stream(x, tile, spec: tl.constexpr):
    return _pointers(x, tile.in_stream, tile.present, spec.width, spec.alignment, spec)


@triton.jit
def _in_block(block, tile, spec: tl.constexpr):
    return _pointers(block, tile.in_block, tile.present, spec.padded, 16, spec)


@triton.jit
def _load_block(block, tile, spec: tl.constexpr):
    pointers, exists = _in_block(block, tile, spec)
    return tl.load(pointers, exists, other=0.0).to(tl.float32)


@triton.jit
def _store_block(block, tile, values, spec: tl.constexpr):
    pointers, exists = _in_block(block, tile, spec)
    tl.store(pointers, values, exists)


@triton.jit
def _add_to_stream(target, tile, update, spec: tl.constexpr):
    pointers, exists = _in_stream(target, tile, spec)
    tl.store(pointers, tl.load(pointers, exists) + update, exists)


@triton.jit
def _vector(values, spec: tl.constexpr):
    column = tl.arange(0, spec.columns)
    return tl.load(values + column, column < spec.width, other=0.0)[None, :]


@triton.jit
def _store_sum(sums, slot, tile, spec: tl.constexpr):
    column = tl.arange(0, spec.columns)
    tl.store(sums + slot * spec.width + column, tl.sum(tile, 0), column < spec.width)


@triton.jit
def _standardised(x, tile, eps, spec: tl.constexpr):
    pointers, exists = _in_stream(x, tile, spec)
    values = tl.load(pointers, exists, other=0.0)
    centred = tl.where(exists, values - tl.sum(values, 1)[:, None] / spec.width, 0.0)
    inverse = tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / spec.width + eps)
    return centred * inverse, inverse


@kernel
def _normalise(rows, height, x, gain, bias, eps, z, spec: tl.constexpr):
    gains, biases = _vector(gain, spec), _vector(bias, spec)
    for start in range(tl.program_id(0) * spec.rows, height, tl.num_programs(0) * spec.rows):
        tile = _rows(rows, height, start, spec)
        unit, _ = _standardised(x, tile, eps, spec)
        _store_block(z, tile, unit * gains + biases, spec)


@kernel
def _normalise_backward(rows, height, x, gain, eps, d_z, d_x, sums, spec: tl.constexpr):
    gains = _vector(gain, spec)
    d_gain = zero_tile(spec)
    d_bias = zero_tile(spec)
    for start in range(tl.program_id(0) * spec.rows, height, tl.num_programs(0) * spec.rows):
        tile = _rows(rows, height, start, spec)
        unit, inverse = _standardised(x, tile, eps, spec)
        upstream = _load_block(d_z, tile, spec)
        d_gain += upstream * unit
        d_bias += upstream
        d_unit = upstream * gains
        offset, slope = tl.sum(d_unit, 1)[:, None] / spec.width, tl.sum(d_unit * unit, 1)[:, None] / spec.width
        _add_to_stream(d_x, tile, (d_unit - offset - unit * slope) * inverse, spec)
    _store_sum(sums, 2 * tl.program_id(0), d_gain, spec)
    _store_sum(sums, 2 * tl.program_id(0) + 1, d_bias, spec)


@kernel
def _add(rows, height, target, y, bias, spec: tl.constexpr):
    biases = _vector(bias, spec)
    for start in range(tl.program_id(0) * spec.rows, height, tl.num_programs(0) * spec.rows):
        tile = _rows(rows, height, start, spec)
        _add_to_stream(target, tile, _load_block(y, tile, spec) + biases, spec)


@kernel
def _take(rows, height, x, block, sums, spec: tl.constexpr):
    total = zero_tile(spec)
    for start in range(tl.program_id(0) * spec.rows, height, tl.num_programs(0) * spec.rows):
        tile = _rows(rows, height, start, spec)
        pointers, exists = _in_stream(x, tile, spec)
        values = tl.load(pointers, exists, other=0.0)
        total += values
        _store_block(block, tile, values, spec)
    _store_sum(sums, tl.program_id(0), total, spec)


def _plan(x: Tensor, rows: Tensor) -> tuple[Tiling, int]:
    width = x.shape[1]
    padded = rounded_up(width, GPU_MULTIPLE)
    columns = triton.next_power_of_2(padded)
    tiling = Tiling(width, alignment_of(width, x.itemsize), padded, columns, max(1, _TILE_ELEMENTS // columns))
    return tiling, min(_MOST_PROGRAMS, triton.cdiv(len(rows), tiling.rows))


def _launch(function: Any, rows: Tensor, x: Tensor, *arguments: object) -> None:
    tiling, programs = _plan(x, rows)
    with torch.cuda.device(x.get_device()):
        launch(function, programs, rows, len(rows), x, *arguments, tiling)


def _new_block(x: Tensor, rows: Tensor, dtype: torch.dtype) -> Tensor:
    return x.new_empty(len(rows), rounded_up(x.shape[1], GPU_MULTIPLE), dtype=dtype)


def _in_place(target: Tensor) -> Tensor:
    if not is_aligned(target):  # a misaligned load would end every later use of the GPU
        raise ValueError("Expected to add to a tensor of its own, or to whole rows of one.")
    return target


def normalise(x: Tensor, rows: Tensor, gain: Tensor, bias: Tensor, eps: float, dtype: torch.dtype) -> Tensor:
    z = _new_block(x, rows, dtype)
    _launch(_normalise, rows, aligned(x), gain, bias, eps, z)
    return z


def normalise_backward(d_z: Tensor, x: Tensor, rows: Tensor, gain: Tensor, eps: float, d_x: Tensor) -> Tensor:
    sums = x.new_empty(_plan(x, rows)[1], 2, x.shape[1])
    _launch(_normalise_backward, rows, aligned(x), gain, eps, aligned(d_z), _in_place(d_x), sums)
    return sums.sum(0)


def add(target: Tensor, rows: Tensor, y: Tensor, bias: Tensor) -> None:
    _launch(_add, rows, _in_place(target), aligned(y), bias)


def take(x: Tensor, rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    block, sums = _new_block(x, rows, dtype), x.new_empty(_plan(x, rows)[1], x.shape[1])
    _launch(_take, rows, aligned(x), block, sums)
    return block, sums.sum(0)
