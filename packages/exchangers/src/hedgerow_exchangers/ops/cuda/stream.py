"""The row operations of `ops.stream`, each fused into one pass. A program owns a few whole rows."""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .spec import kernel, launch
from .tiles import zero_tile

_TILE_ELEMENTS = 2048
# Each program leaves its own column sums, so their number bounds the work of adding those up.
_MOST_PROGRAMS = 2048


@dataclass(frozen=True)
class Tiling:
    width: int
    columns: int
    rows: int


@triton.jit
def _tile(rows, height, start, spec: tl.constexpr):
    """The offsets of a tile in the whole stream and in the block, and which of them exist."""
    own = start + tl.arange(0, spec.rows).to(tl.int64)
    column = tl.arange(0, spec.columns)[None, :]
    row = tl.load(rows + own, own < height, other=0)
    exists = (own < height)[:, None] & (column < spec.width)
    return row[:, None] * spec.width + column, own[:, None] * spec.width + column, exists


@triton.jit
def _vector(values, spec: tl.constexpr):
    column = tl.arange(0, spec.columns)
    return tl.load(values + column, column < spec.width, other=0.0)[None, :]


@triton.jit
def _store_sum(sums, slot, tile, spec: tl.constexpr):
    column = tl.arange(0, spec.columns)
    tl.store(sums + slot * spec.width + column, tl.sum(tile, 0), column < spec.width)


@triton.jit
def _standardised(x, at, exists, eps, spec: tl.constexpr):
    values = tl.load(x + at, exists, other=0.0)
    centred = tl.where(exists, values - tl.sum(values, 1)[:, None] / spec.width, 0.0)
    inverse = tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / spec.width + eps)
    return centred * inverse, inverse


@kernel
def _normalise(rows, height, x, gain, bias, eps, z, spec: tl.constexpr):
    for start in range(tl.program_id(0) * spec.rows, height, tl.num_programs(0) * spec.rows):
        at, own, exists = _tile(rows, height, start, spec)
        unit, _ = _standardised(x, at, exists, eps, spec)
        tl.store(z + own, unit * _vector(gain, spec) + _vector(bias, spec), exists)


@kernel
def _normalise_backward(rows, height, x, gain, eps, d_z, d_x, sums, spec: tl.constexpr):
    d_gain = zero_tile(spec)
    d_bias = zero_tile(spec)
    for start in range(tl.program_id(0) * spec.rows, height, tl.num_programs(0) * spec.rows):
        at, own, exists = _tile(rows, height, start, spec)
        unit, inverse = _standardised(x, at, exists, eps, spec)
        upstream = tl.load(d_z + own, exists, other=0.0).to(tl.float32)
        d_gain += upstream * unit
        d_bias += upstream
        d_unit = upstream * _vector(gain, spec)
        offset, slope = tl.sum(d_unit, 1)[:, None] / spec.width, tl.sum(d_unit * unit, 1)[:, None] / spec.width
        tl.store(d_x + at, tl.load(d_x + at, exists) + (d_unit - offset - unit * slope) * inverse, exists)
    _store_sum(sums, 2 * tl.program_id(0), d_gain, spec)
    _store_sum(sums, 2 * tl.program_id(0) + 1, d_bias, spec)


@kernel
def _add(rows, height, target, y, bias, spec: tl.constexpr):
    for start in range(tl.program_id(0) * spec.rows, height, tl.num_programs(0) * spec.rows):
        at, own, exists = _tile(rows, height, start, spec)
        update = tl.load(y + own, exists).to(tl.float32) + _vector(bias, spec)
        tl.store(target + at, tl.load(target + at, exists) + update, exists)


@kernel
def _take(rows, height, x, block, sums, spec: tl.constexpr):
    total = zero_tile(spec)
    for start in range(tl.program_id(0) * spec.rows, height, tl.num_programs(0) * spec.rows):
        at, own, exists = _tile(rows, height, start, spec)
        values = tl.load(x + at, exists, other=0.0)
        total += values
        tl.store(block + own, values, exists)
    _store_sum(sums, tl.program_id(0), total, spec)


def _plan(x: Tensor, rows: Tensor) -> tuple[Tiling, int]:
    columns = triton.next_power_of_2(x.shape[1])
    tiling = Tiling(x.shape[1], columns, max(1, _TILE_ELEMENTS // columns))
    return tiling, min(_MOST_PROGRAMS, triton.cdiv(len(rows), tiling.rows))


def _launch(function: Any, rows: Tensor, x: Tensor, *arguments: object) -> None:
    tiling, programs = _plan(x, rows)
    with torch.cuda.device(x.get_device()):
        launch(function, programs, rows, len(rows), x, *arguments, tiling)


def normalise(x: Tensor, rows: Tensor, gain: Tensor, bias: Tensor, eps: float, dtype: torch.dtype) -> Tensor:
    z = x.new_empty(len(rows), x.shape[1], dtype=dtype)
    _launch(_normalise, rows, x, gain, bias, eps, z)
    return z


def normalise_backward(d_z: Tensor, x: Tensor, rows: Tensor, gain: Tensor, eps: float, d_x: Tensor) -> Tensor:
    sums = x.new_empty(_plan(x, rows)[1], 2, x.shape[1])
    _launch(_normalise_backward, rows, x, gain, eps, d_z, d_x, sums)
    return sums.sum(0)


def add(target: Tensor, rows: Tensor, y: Tensor, bias: Tensor) -> None:
    _launch(_add, rows, target, y, bias)


def take(x: Tensor, rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    block, sums = x.new_empty(len(rows), x.shape[1], dtype=dtype), x.new_empty(_plan(x, rows)[1], x.shape[1])
    _launch(_take, rows, x, block, sums)
    return block, sums.sum(0)
