"""Performer, as two softmax attentions.

1. Each random feature attends to a segment's keys, giving a *summary* and a *log mass*.
2. Each query attends to the features, with the summaries as values and the log masses as the bias.

Sums over a segment's rows (the first step, and the gradient of the second) are cut into chunks, and a second
kernel combines the chunks in a fixed order. The backward pass recomputes the summaries.
"""

# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import triton
import triton.language as tl

from .masks import keeps, masks_of
from .pieces import locate, pieces_of
from .rows import (
    KEY,
    QUERY,
    VALUE,
    load_part,
    load_scalars,
    load_scalars_if,
    load_vectors,
    program_and_head,
    store_part,
    store_scalars,
    store_vectors,
    tile_at,
)
from .softmax import (
    HIDDEN,
    LOG_ZERO,
    Queries,
    add_key_gradients,
    add_query_gradient,
    attend,
    empty_softmax,
    finish,
    merge,
    zero_key_gradients,
    zero_scalars,
    zero_vectors,
)
from .spec import kernel


@triton.jit
def _vectors_at(base, entry, spec: tl.constexpr):
    return base + entry[:, None] * spec.columns + tl.arange(0, spec.columns)[None, :]


@triton.jit
def _entries(owner, head, feature, spec: tl.constexpr):
    return (tl.cast(owner, tl.int64) * spec.heads + head) * spec.padded_features + feature


@triton.jit
def _read(table, owner, head, feature, spec: tl.constexpr):
    entry = _entries(owner, head, feature, spec)
    return tl.load(_vectors_at(table.vectors, entry, spec)), tl.load(table.scalars + entry)


@triton.jit
def _write(table, owner, head, feature, vectors, scalars, spec: tl.constexpr):
    entry = _entries(owner, head, feature, spec)
    tl.store(_vectors_at(table.vectors, entry, spec), vectors)
    tl.store(table.scalars + entry, scalars)


@triton.jit
def _own_features(spec: tl.constexpr):
    """This program's segment (or chunk), head and tile of features."""
    program, head = program_and_head(spec)
    first = program % spec.feature_tiles * spec.tile
    return program // spec.feature_tiles, head, first + tl.arange(0, spec.tile)


@triton.jit
def _half_square(x, scale):
    """‖x̂‖² / 2, where x̂ = √scale · x."""
    x = x.to(tl.float32)
    return scale / 2 * tl.sum(x * x, 1)


@triton.jit
def _keys(qkv, key_bias, scale, tile, spec: tl.constexpr):
    """K, V and the bias of the first step, which takes in the 1 / M of the mean over features."""
    k = load_part(qkv, tile, KEY, spec)
    bias = load_scalars(key_bias, tile, spec) - _half_square(k, scale) - spec.log_features
    return k, load_part(qkv, tile, VALUE, spec), tl.where(tile.present, bias, HIDDEN)


@triton.jit
def _drop(vectors, masks, tile, spec: tl.constexpr):
    kept = keeps(masks, tile.position[:, None], tl.arange(0, spec.columns)[None, :], spec)
    return tl.where(kept, vectors, tl.zeros_like(vectors))


@triton.jit
def _queries(qkv, scale, masks, d_out, log_normaliser, delta, tile, spec: tl.constexpr):
    """The queries of the second step."""
    q = load_part(qkv, tile, QUERY, spec)
    return Queries(
        q,
        _drop(load_vectors(d_out, tile, spec), masks, tile, spec),
        load_scalars(log_normaliser, tile, spec) + _half_square(q, scale),
        load_scalars(delta, tile, spec),
    )


@kernel
def summarise_chunks(
    qkv, key_bias, order, scale, seed, cutoff, boost, offsets, segments, length, tables, spec: tl.constexpr
):
    chunk, head, feature = _own_features(spec)
    _, first, end = locate(offsets, segments, chunk, length)
    if first < end:
        w = tl.load(_vectors_at(tables.omega, feature, spec))
        softmax = empty_softmax(spec)
        for start in range(first, end, spec.step):
            k, v, bias = _keys(qkv, key_bias, scale, tile_at(order, start, end, head, spec.step), spec)
            softmax = attend(softmax, w, k, v, bias[None, :], True, tl.sqrt(scale), spec)
        summary, log_mass = finish(softmax)
        _write(tables.partial, chunk, head, feature, summary, log_mass, spec)


@kernel
def merge_summaries(offsets, length, tables, spec: tl.constexpr):
    segment, head, feature = _own_features(spec)
    first, end = pieces_of(offsets, segment, length)
    softmax = empty_softmax(spec)
    for chunk in range(first, end):
        part, log_part = _read(tables.partial, chunk, head, feature, spec)
        softmax = merge(softmax, part, log_part)
    summary, log_mass = finish(softmax)
    # Features that are only padding get no mass, so no query attends to them and they get no gradient.
    _write(
        tables.summaries,
        segment,
        head,
        feature,
        summary,
        tl.where(feature < spec.features, log_mass, LOG_ZERO),
        spec,
    )


@kernel
def forward(
    qkv,
    key_bias,
    order,
    scale,
    seed,
    cutoff,
    boost,
    offsets,
    segments,
    tables,
    out,
    log_normaliser,
    spec: tl.constexpr,
):
    piece, head = program_and_head(spec)
    segment, first, end = locate(offsets, segments, piece, spec.tile)
    if first < end:
        own = tile_at(order, first, end, head, spec.tile)
        q = load_part(qkv, own, QUERY, spec)
        softmax = empty_softmax(spec)
        for start in range(0, spec.features, spec.step):
            feature = start + tl.arange(0, spec.step)
            w = tl.load(_vectors_at(tables.omega, feature, spec))
            summary, log_mass = _read(tables.summaries, segment, head, feature, spec)
            softmax = attend(softmax, q, w, summary, log_mass[None, :], True, tl.sqrt(scale), spec)
        mean, log_total = finish(softmax)
        store_vectors(out, own, _drop(boost * mean, masks_of(seed, cutoff, head), own, spec), spec)
        store_scalars(log_normaliser, own, log_total - _half_square(q, scale), spec)


@kernel
def differentiate_chunks(
    qkv,
    key_bias,
    order,
    scale,
    seed,
    cutoff,
    boost,
    offsets,
    segments,
    length,
    tables,
    d_out,
    log_normaliser,
    delta,
    spec: tl.constexpr,
):
    """A chunk's share of the gradients of the summaries and log masses."""
    chunk, head, feature = _own_features(spec)
    segment, first, end = locate(offsets, segments, chunk, length)
    if first < end:
        masks = masks_of(seed, cutoff, head)
        w = tl.load(_vectors_at(tables.omega, feature, spec))
        summary, log_mass = _read(tables.summaries, segment, head, feature, spec)
        sums = zero_key_gradients(spec)
        for start in range(first, end, spec.step):
            tile = tile_at(order, start, end, head, spec.step)
            queries = _queries(qkv, scale, masks, d_out, log_normaliser, delta, tile, spec)
            sums = add_key_gradients(sums, queries, w, summary, log_mass[:, None], True, tl.sqrt(scale), spec)
        _write(tables.partial, chunk, head, feature, sums.d_v, sums.d_bias, spec)


@kernel
def merge_gradients(offsets, length, tables, d_summaries, spec: tl.constexpr):
    """Fill `d_summaries` with the dO and the delta of the first step."""
    segment, head, feature = _own_features(spec)
    first, end = pieces_of(offsets, segment, length)
    d_summary, d_log_mass = zero_vectors(spec), zero_scalars(spec)
    for chunk in range(first, end):
        d_part, d_log_part = _read(tables.partial, chunk, head, feature, spec)
        d_summary += d_part
        d_log_mass += d_log_part
    summary, _ = _read(tables.summaries, segment, head, feature, spec)
    # Delta is subtracted from products with the rounded dO, so it must come from the same.
    rounded = d_summary.to(summary.dtype)
    delta = tl.sum(rounded.to(tl.float32) * summary.to(tl.float32), 1) - d_log_mass
    _write(d_summaries, segment, head, feature, rounded, delta, spec)


@kernel
def backward(
    qkv,
    key_bias,
    order,
    scale,
    seed,
    cutoff,
    boost,
    offsets,
    segments,
    tables,
    d_summaries,
    d_out,
    log_normaliser,
    delta,
    d_log_normaliser,
    has_d_log,
    d_qkv,
    d_key_bias,
    spec: tl.constexpr,
):
    piece, head = program_and_head(spec)
    segment, first, end = locate(offsets, segments, piece, spec.tile)
    if first < end:
        own = tile_at(order, first, end, head, spec.tile)
        root = tl.sqrt(scale)

        queries = _queries(qkv, scale, masks_of(seed, cutoff, head), d_out, log_normaliser, delta, own, spec)
        d_q = zero_vectors(spec)
        for start in range(0, spec.features, spec.step):
            feature = start + tl.arange(0, spec.step)
            w = tl.load(_vectors_at(tables.omega, feature, spec))
            summary, log_mass = _read(tables.summaries, segment, head, feature, spec)
            d_q = add_query_gradient(d_q, queries, w, summary, log_mass[None, :], True, root, spec)
        d_half_square = -load_scalars_if(has_d_log, d_log_normaliser, own, spec)[:, None]
        store_part(d_qkv, own, QUERY, boost * root * d_q + scale * d_half_square * queries.q.to(tl.float32), spec)

        k, v, bias = _keys(qkv, key_bias, scale, own, spec)
        sums = zero_key_gradients(spec)
        for start in range(0, spec.features, spec.step):
            feature = start + tl.arange(0, spec.step)
            w = tl.load(_vectors_at(tables.omega, feature, spec))
            _, log_mass = _read(tables.summaries, segment, head, feature, spec)
            d_summary, feature_delta = _read(d_summaries, segment, head, feature, spec)
            features = Queries(w, d_summary, log_mass, feature_delta)
            sums = add_key_gradients(sums, features, k, v, bias[:, None], True, root, spec)
        d_k = root * sums.d_k - scale * sums.d_bias[:, None] * k.to(tl.float32)
        store_part(d_qkv, own, KEY, boost * d_k, spec)
        store_part(d_qkv, own, VALUE, boost * sums.d_v, spec)
        store_scalars(d_key_bias, own, boost * sums.d_bias, spec)
