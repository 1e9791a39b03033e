"""The products of `ops.window_reference`. A program owns a tile of rows, or one moment, for one head."""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..window_reference import Window
from .spec import kernel, launch
from .tiles import zero_tile

_ROWS = 32


@dataclass(frozen=True)
class Tiling:
    heads: int
    width: int
    columns: int
    size: int
    rows: int = _ROWS


@triton.jit
def _vectors(item, exists, spec: tl.constexpr):
    """The offsets of some items' vectors for this program's head, and which of them exist."""
    column = tl.arange(0, spec.columns)[None, :]
    own = item * spec.heads + tl.program_id(0) % spec.heads
    return own[:, None] * spec.width + column, exists[:, None] & (column < spec.width)


@triton.jit
def _load(x, item, exists, spec: tl.constexpr):
    at, mask = _vectors(item, exists, spec)
    return tl.load(x + at, mask, other=0.0).to(tl.float32)


@triton.jit
def _weight_at(row, slot, spec: tl.constexpr):
    return (row * spec.heads + tl.program_id(0) % spec.heads) * spec.size + slot


@triton.jit
def _own_rows(first, end, height, spec: tl.constexpr):
    row = (tl.program_id(0) // spec.heads).to(tl.int64) * spec.rows + tl.arange(0, spec.rows)
    return row, tl.load(first + row, row < height, other=0), tl.load(end + row, row < height, other=0)


@kernel
def _dots(weights, x, y, first, end, height, spec: tl.constexpr):
    row, start, stop = _own_rows(first, end, height, spec)
    own = _load(x, row, row < height, spec)
    for slot in range(spec.size):
        other = _load(y, stop - 1 - slot, stop - slot > start, spec)
        tl.store(weights + _weight_at(row, slot, spec), tl.sum(own * other, 1), row < height)


@kernel
def _mix(weights, x, y, first, end, height, spec: tl.constexpr):
    row, start, stop = _own_rows(first, end, height, spec)
    sums = zero_tile(spec)
    for slot in range(spec.size):
        exists = stop - slot > start
        weight = tl.load(weights + _weight_at(row, slot, spec), exists, other=0.0)
        sums += weight[:, None] * _load(y, stop - 1 - slot, exists, spec)
    at, mask = _vectors(row, row < height, spec)
    tl.store(x + at, sums, mask)


@kernel
def _spread(weights, x, y, first, end, order, offsets, moments, spec: tl.constexpr):
    moment = (tl.program_id(0) // spec.heads).to(tl.int64)
    stop = tl.load(offsets + tl.minimum(moment + spec.size, moments) + 1)
    sums = zero_tile(spec)
    for start in range(tl.load(offsets + moment + 1), stop, spec.rows):
        place = start + tl.arange(0, spec.rows)
        row = tl.load(order + place, place < stop, other=0)
        looks = (place < stop) & (tl.load(first + row) <= moment)
        weight = tl.load(weights + _weight_at(row, tl.load(end + row) - 1 - moment, spec), looks, other=0.0)
        sums += weight[:, None] * _load(x, row, looks, spec)
    column = tl.arange(0, spec.columns)
    tl.store(y + tl.program_id(0).to(tl.int64) * spec.width + column, tl.sum(sums, 0), column < spec.width)


def _launch(function: Any, programs: int, weights: Tensor, x: Tensor, y: Tensor, window: Window, *more: object) -> None:
    _, heads, width = y.shape
    tiling = Tiling(heads, width, triton.next_power_of_2(width), window.size)
    with torch.cuda.device(y.get_device()):
        launch(function, programs * heads, weights, x, y, window.first, window.end, *more, tiling)


def dots(x: Tensor, y: Tensor, window: Window) -> Tensor:
    weights = x.new_empty(*x.shape[:2], window.size, dtype=torch.float32)
    _launch(_dots, triton.cdiv(len(x), _ROWS), weights, x, y, window, len(x))
    return weights


def mix(weights: Tensor, y: Tensor, window: Window) -> Tensor:
    x = y.new_empty(len(weights), *y.shape[1:])
    _launch(_mix, triton.cdiv(len(x), _ROWS), weights.float(), x, y, window, len(x))
    return x


def spread(weights: Tensor, x: Tensor, window: Window) -> Tensor:
    y = x.new_empty(window.moments, *x.shape[1:])
    _launch(_spread, len(y), weights.float(), x, y, window, *window.by_end, len(y))
    return y
