"""Dense softmax attention for one head, on a thread's scratch memory.

Queries go 16 at a time, one to a lane, and keys one at a time. A softmax therefore never sums across lanes.
"""

import math
from typing import NamedTuple

from numba import boolean, int64

from .compiling import inlined, routine
from .lanes import LANES, floats, lane_numbers, load, store, total, transpose, where, words
from .vectors import Address, Dropout, Floats, Words, exp, kept, log, mix, multiply


class Rows(NamedTuple):
    """Operands or their gradients. Matrices have `Work.padded` columns, zeros beyond the head width."""

    q: Address
    k: Address
    v: Address
    bias: Address
    out: Address
    log_normaliser: Address


class Work(NamedTuple):
    """Sizes, and room for a tile of 16 queries.

    `starts` holds each row's first row in its segment, as words, when several segments share the tile.
    """

    head_width: int
    padded: int
    columns: Address
    weights: Address
    dropped: Address
    d_scores: Address
    starts: Address


class Needs(NamedTuple):
    """The optional results of a backward pass. It has the weights at hand, so `out` comes cheaply."""

    d_q: bool
    d_k: bool
    d_bias: bool
    out: bool


class Shape(NamedTuple):
    queries: int
    keys: int
    scale: float
    is_packed: bool


@inlined
def _against_keys(result: Address, keys: Address, count: int, tile: Address, work: Work) -> None:
    """result[j, lane] = keys[j] · tile[lane]"""
    for column in range(0, work.padded, LANES):
        transpose(tile + column, work.padded, work.columns + column * LANES)
    multiply(result, keys, work.padded, int64(1), work.columns, count, work.head_width, int64(LANES), boolean(False))


@inlined
def _over_keys(result: Address, weights: Address, values: Address, lanes: int, shape: Shape, work: Work) -> None:
    """result[lane] = Σ_j weights[j, lane] values[j]"""
    multiply(result, weights, int64(1), int64(LANES), values, lanes, shape.keys, work.padded, boolean(False))


@routine
def _keep_segments_apart(x: Rows, shape: Shape, work: Work) -> None:
    """0 · NaN is NaN, so one such value spoils every row of a pack. If it has, sum each row over its own segment."""
    for column in range(0, work.padded, LANES):
        if math.isfinite(total(load(x.out + column))):
            continue
        for i in range(shape.queries):
            start, mixed = words(floats(work.starts[i])), floats(0)
            for j in range(shape.keys):
                term = load(x.v + (j * work.padded + column)) * work.weights[j * LANES + i]
                mixed += where(start == words(floats(work.starts[j])), term, 0)
            store(x.out + (i * work.padded + column), mixed)


@inlined
def _over_lanes(result: Address, weights: Address, tile: Address, first: int, shape: Shape, work: Work) -> None:
    """result[j] += Σ_lane weights[j, lane] tile[lane], starting from zero at the first tile"""
    lanes = min(LANES, shape.queries - first)
    multiply(result, weights, int64(LANES), int64(1), tile, shape.keys, lanes, work.padded, first > 0)


@routine
def _exponentiate(x: Rows, first: int, shape: Shape, work: Work) -> Floats:
    """Fill `weights` with exp(score − top) for the tile from query `first`, and return 1 / their sum."""
    _against_keys(work.weights, x.k, shape.keys, x.q + first * work.padded, work)
    starts, top = words(load(work.starts)), floats(-math.inf)
    for j in range(shape.keys):
        score = load(work.weights + j * LANES) * shape.scale + x.bias[j]
        if shape.is_packed:
            score = where(starts == words(floats(work.starts[j])), score, -math.inf)
        store(work.weights + j * LANES, score)
        top = where(top < score, score, top)
    mass = floats(0)
    for j in range(shape.keys):
        weight = exp(load(work.weights + j * LANES) - top)
        store(work.weights + j * LANES, weight)
        mass += weight
    store(x.log_normaliser + first, top + log(mass))
    return 1 / mass


@inlined
def _streams(first: int, dropout: Dropout) -> Words:
    return mix((lane_numbers() + first) * dropout.heads + dropout.seed)


@routine
def attend(x: Rows, shape: Shape, dropout: Dropout, work: Work) -> None:
    """out = Drop(softmax(scale · qkᵀ + bias)) v, and the softmax's log-normaliser."""
    for first in range(0, shape.queries, LANES):
        inverse = _exponentiate(x, first, shape, work)
        streams, starts = _streams(first, dropout), words(load(work.starts))
        for j in range(shape.keys):
            weight = load(work.weights + j * LANES) * inverse
            if dropout.cutoff:
                weight *= kept(streams, j - starts, dropout)
            store(work.weights + j * LANES, weight)
        _over_keys(x.out + first * work.padded, work.weights, x.v, min(LANES, shape.queries - first), shape, work)
    if shape.is_packed:
        _keep_segments_apart(x, shape, work)


@routine
def attend_backward(x: Rows, d: Rows, needs: Needs, shape: Shape, dropout: Dropout, work: Work) -> None:
    """From d.out and d.log_normaliser to d.v, and whatever else is needed."""
    for first in range(0, shape.queries, LANES):
        tile, lanes = first * work.padded, min(LANES, shape.queries - first)
        inverse = _exponentiate(x, first, shape, work)
        _against_keys(work.d_scores, x.v, shape.keys, d.out + tile, work)
        streams, starts, mean = _streams(first, dropout), words(load(work.starts)), floats(0)
        for j in range(shape.keys):
            weight = load(work.weights + j * LANES) * inverse
            if dropout.cutoff:
                weight *= kept(streams, j - starts, dropout)
            store(work.dropped + j * LANES, weight)
            mean += weight * load(work.d_scores + j * LANES)
        shift = (load(d.log_normaliser + first) - mean) * inverse
        for j in range(shape.keys):
            at = j * LANES
            d_score = load(work.dropped + at) * load(work.d_scores + at) + load(work.weights + at) * shift
            store(work.d_scores + at, d_score * shape.scale)
            if needs.d_bias:
                share = total(where(lane_numbers() < lanes, d_score, 0))
                d.bias[j] = d.bias[j] + share if first else share
        _over_lanes(d.v, work.dropped, d.out + tile, first, shape, work)
        if needs.d_k:
            _over_lanes(d.k, work.d_scores, x.q + tile, first, shape, work)
        if needs.d_q:
            _over_keys(d.q + tile, work.d_scores, x.k, lanes, shape, work)
        if needs.out:
            _over_keys(x.out + tile, work.dropped, x.v, lanes, shape, work)
