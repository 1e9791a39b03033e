"""Arithmetic on vectors of lanes: exp, log, the dropout hash, bfloat16 and small matrix products."""

import math
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from ..dropout import FIRST_MULTIPLIER, SECOND_MULTIPLIER, STRIDE
from .compiling import inlined, routine
from .lanes import (
    HAS_AVX512,
    LANES,
    floats,
    floats_at,
    halves_at,
    load,
    load_some,
    prefetch,
    store,
    store_some,
    where,
    word_values,
    words,
)

# Compiled code only ever sees these as the Numba types of `lanes`.
Floats: TypeAlias = Any
Words: TypeAlias = Any
Address: TypeAlias = Any

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves an integer, biased as an exponent, in the low bits


@inlined
def exp(x: Floats) -> Floats:
    """For x up to 88. It is exactly zero below -60, which keeps slow denormal numbers out of later products."""
    rounded = x * (1 / _LN2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LN2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return where(x < -60, 0, series * floats(words(rounded) << 23))


@inlined
def log(x: Floats) -> Floats:
    """For x from 1 up: Halley's method, from the estimate that a float's bits give."""
    y = word_values(words(x)) * (_LN2 / 2**23) - 126.957 * _LN2
    for _ in range(2):
        power = exp(y)
        y += 2 * (x - power) / (x + power)
    return y


@inlined
def mix(x: Words) -> Words:
    x = (x ^ (x >> 16)) * FIRST_MULTIPLIER
    x = (x ^ (x >> 15)) * SECOND_MULTIPLIER
    return x ^ (x >> 16)


class Dropout(NamedTuple):
    """`seed` already holds the head and the first position, so row i's stream is `mix(seed + i * heads)`."""

    seed: int
    heads: int
    cutoff: int
    gain: float


@inlined
def kept(stream: Words, slot: Any, dropout: Dropout) -> Floats:
    """Zero for dropped slots, and 1 / (1 − rate) for the others."""
    return where(mix(stream + slot * STRIDE) >> 8 < dropout.cutoff, 0, dropout.gain)


class Memory(NamedTuple):
    """A contiguous float32 or bfloat16 tensor, read and written as floats. A missing one has address 0."""

    address: int
    is_half: bool


def memory(tensor: Tensor | None) -> Memory:
    if tensor is None:
        return Memory(0, False)
    assert tensor.is_contiguous()
    assert tensor.dtype in (torch.float32, torch.bfloat16)
    return Memory(tensor.data_ptr(), tensor.dtype == torch.bfloat16)


@inlined
def read(source: Memory, offset: int, count: int) -> Floats:
    if source.is_half:
        return floats(load_some(halves_at(source.address) + offset, count) << 16)
    if not HAS_AVX512 and count >= LANES:
        return load(floats_at(source.address) + offset)
    return load_some(floats_at(source.address) + offset, count)


@inlined
def write(target: Memory, offset: int, count: int, values: Floats) -> None:
    if target.is_half:
        bits = words(values)
        store_some(halves_at(target.address) + offset, count, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
    elif not HAS_AVX512 and count >= LANES:
        store(floats_at(target.address) + offset, values)
    else:
        store_some(floats_at(target.address) + offset, count, values)


@inlined
def fetch_ahead(source: Memory, offset: int, count: int) -> None:
    size = 2 if source.is_half else 4
    for byte in range(offset * size, (offset + count) * size, 64):
        prefetch(floats_at(source.address + byte))


@routine
def multiply(
    c: Address, a: Address, a_row: int, a_step: int, b: Address, rows: int, depth: int, width: int, add: bool
) -> None:
    """C = AB, or C += AB, where B is `[depth, width]` and A[i, k] is `a[i * a_row + k * a_step]`.

    `width` is a multiple of 16. Rows are done in eights or fours, so A and C must have room for the spare ones.
    """
    for i in range(0, rows, 8 if HAS_AVX512 else 4):
        for column in range(0, width, LANES):
            c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = floats(0)
            for k in range(depth):
                x, y = a + (i * a_row + k * a_step), load(b + (k * width + column))
                c0, c1, c2, c3 = c0 + x[0] * y, c1 + x[a_row] * y, c2 + x[2 * a_row] * y, c3 + x[3 * a_row] * y
                if HAS_AVX512:
                    x = x + 4 * a_row
                    c4, c5, c6, c7 = c4 + x[0] * y, c5 + x[a_row] * y, c6 + x[2 * a_row] * y, c7 + x[3 * a_row] * y
            at = c + (i * width + column)
            _put_four(at, width, c0, c1, c2, c3, add)
            if HAS_AVX512:
                _put_four(at + 4 * width, width, c4, c5, c6, c7, add)


@inlined
def _put_four(at: Address, width: int, c0: Floats, c1: Floats, c2: Floats, c3: Floats, add: bool) -> None:
    if add:
        c0, c1, c2, c3 = c0 + load(at), c1 + load(at + width), c2 + load(at + 2 * width), c3 + load(at + 3 * width)
    store(at, c0)
    store(at + width, c1)
    store(at + 2 * width, c2)
    store(at + 3 * width, c3)
