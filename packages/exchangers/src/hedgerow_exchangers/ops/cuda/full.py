"""Full attention.

A program owns a tile of consecutive positions, whatever segments they belong to, and visits the positions
from the start of its first segment to the end of its last. Those are both the keys of its queries and the
queries of its keys, so in the backward pass it finishes dQ, dK and dV of its tile alone.
"""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import triton
import triton.language as tl
from torch import Tensor

from ..problem import Problem
from .masks import keeps, masks_of
from .rows import (
    KEY,
    QUERY,
    VALUE,
    load_part,
    load_scalars,
    load_vectors,
    program_and_head,
    store_part,
    store_scalars,
    store_vectors,
    tile_at,
)
from .softmax import (
    HIDDEN,
    Queries,
    add_key_gradients,
    add_query_gradient,
    attend,
    empty_softmax,
    finish,
    zero_key_gradients,
    zero_vectors,
)
from .spans import spans_of
from .spec import Spec, kernel, operands
from .upstream import Upstream

# The host does not know where the short segments end. It starts at most this many warps for each kind,
# enough to fill a GPU several times over, and their programs share out whatever tiles there are.
WARPS = 2**15


@triton.jit
def _share(bounds, spec: tl.constexpr):
    """This program's head, and its tiles as a range of distances from the end: the slowest go first."""
    program, head = program_and_head(spec)
    programs = tl.num_programs(0) // spec.heads
    return head, program * spec.tile, tl.load(bounds + 1) - tl.load(bounds), programs * spec.tile


@triton.jit
def _own_tile(order, spans, bounds, distance, head, spec: tl.constexpr):
    """The tile, the start and size of each of its rows' segments, and the positions that it must visit."""
    end = tl.load(bounds + 1) - distance
    start = tl.maximum(end - spec.tile, tl.load(bounds))
    own = tile_at(order, start, end, head, spec.tile)
    starts = tl.load(spans.starts + own.position, own.present, 0)
    sizes = tl.load(spans.ends + own.position, own.present, 0) - starts
    return own, starts[:, None], sizes[:, None], tl.load(spans.starts + start), tl.load(spans.ends + end - 1)


@triton.jit
def _within_segments(bias, other, starts, sizes):
    """The bias on `[own, other]`, with pairs from different segments hidden."""
    # Unsigned, a position before the start lies beyond the end.
    inside = (other.position[None, :] - starts).to(tl.uint32) < sizes.to(tl.uint32)
    return tl.where(inside, bias, HIDDEN)


@triton.jit
def _keys(qkv, key_bias, masks, own, other, starts, sizes, spec: tl.constexpr):
    """`other` as keys for the queries `own`: K, V, the bias and what dropout keeps."""
    bias = _within_segments(load_scalars(key_bias, other, spec)[None, :], other, starts, sizes)
    kept = keeps(masks, own.position[:, None], other.position[None, :] - starts, spec)
    return load_part(qkv, other, KEY, spec), load_part(qkv, other, VALUE, spec), bias, kept


@triton.jit
def _queries(qkv, d_out, log_normaliser, delta, tile, spec: tl.constexpr):
    return Queries(
        load_part(qkv, tile, QUERY, spec),
        load_vectors(d_out, tile, spec),
        load_scalars(log_normaliser, tile, spec),
        load_scalars(delta, tile, spec),
    )


@kernel
def _forward(qkv, key_bias, order, scale, seed, cutoff, boost, spans, bounds, out, log_normaliser, spec: tl.constexpr):
    head, nearest, rows, stride = _share(bounds, spec)
    masks = masks_of(seed, cutoff, head)
    for distance in range(nearest, rows, stride):
        own, starts, sizes, first, end = _own_tile(order, spans, bounds, distance, head, spec)
        q = load_part(qkv, own, QUERY, spec)
        softmax = empty_softmax(spec)
        for start in range(first, end, spec.step):
            other = tile_at(order, start, end, head, spec.step)
            k, v, bias, kept = _keys(qkv, key_bias, masks, own, other, starts, sizes, spec)
            softmax = attend(softmax, q, k, v, bias, kept, scale, spec)
        mean, log_total = finish(softmax)
        store_vectors(out, own, boost * mean, spec)
        store_scalars(log_normaliser, own, log_total, spec)


@kernel
def _backward(
    qkv,
    key_bias,
    order,
    scale,
    seed,
    cutoff,
    boost,
    spans,
    bounds,
    d_out,
    log_normaliser,
    delta,
    d_qkv,
    d_key_bias,
    spec: tl.constexpr,
):
    head, nearest, rows, stride = _share(bounds, spec)
    masks = masks_of(seed, cutoff, head)
    for distance in range(nearest, rows, stride):
        own, starts, sizes, first, end = _own_tile(order, spans, bounds, distance, head, spec)

        own_queries = _queries(qkv, d_out, log_normaliser, delta, own, spec)
        d_q = zero_vectors(spec)
        for start in range(first, end, spec.step):
            other = tile_at(order, start, end, head, spec.step)
            k, v, bias, kept = _keys(qkv, key_bias, masks, own, other, starts, sizes, spec)
            d_q = add_query_gradient(d_q, own_queries, k, v, bias, kept, scale, spec)
        store_part(d_qkv, own, QUERY, boost * scale * d_q, spec)

        own_k, own_v = load_part(qkv, own, KEY, spec), load_part(qkv, own, VALUE, spec)
        own_bias = load_scalars(key_bias, own, spec)[:, None]
        sums = zero_key_gradients(spec)
        for start in range(first, end, spec.step):
            other = tile_at(order, start, end, head, spec.step)
            queries = _queries(qkv, d_out, log_normaliser, delta, other, spec)
            bias = _within_segments(own_bias, other, starts, sizes)
            kept = keeps(masks, other.position[None, :], own.position[:, None] - starts, spec)
            sums = add_key_gradients(sums, queries, own_k, own_v, bias, kept, scale, spec)
        store_part(d_qkv, own, KEY, boost * scale * sums.d_k, spec)
        store_part(d_qkv, own, VALUE, boost * sums.d_v, spec)
        store_scalars(d_key_bias, own, boost * sums.d_bias, spec)


def _over_all_tiles(function: object, spec: Spec, problem: Problem, *arguments: Tensor | None) -> None:
    spans, bounds = spans_of(problem.layout)
    rows = problem.layout.exact_rows
    for tiling, kind_bounds in ((spec.for_short_segments(), bounds[:2]), (spec, bounds[1:])):
        programs = min(triton.cdiv(rows, tiling.tile), triton.cdiv(WARPS, tiling.warps * tiling.heads))
        tiling.launch(function, programs, *operands(problem), spans, kind_bounds, *arguments)


def forward(problem: Problem, out: Tensor, log_normaliser: Tensor) -> None:
    """Fill the rows of the exact segments, of which there must be some."""
    _over_all_tiles(_forward, Spec.of(problem), problem, out, log_normaliser)


def backward(problem: Problem, upstream: Upstream, d_qkv: Tensor, d_key_bias: Tensor | None) -> None:
    """Fill the rows of the exact segments, of which there must be some."""
    d_out, log_normaliser, delta, *_ = upstream
    _over_all_tiles(_backward, Spec.of(problem), problem, d_out, log_normaliser, delta, d_qkv, d_key_bias)
