"""Softmax attention between one tile of queries and one of keys, and its gradients.

    S = scale · QKᵀ + bias    P = exp(S − log_total)    O = (P ∘ kept) V

    dS = P ∘ (dO Vᵀ ∘ kept − delta)    delta = Σ dO ∘ O − d_log_total
    dQ = scale · dS K    dK = scale · dSᵀ Q    dV = (P ∘ kept)ᵀ dO    d_bias = Σ dS

A bias of −∞ hides a key. Constant factors (`scale` on gradients, and dropout's 1 / (1 − rate)) are left
to the caller, who applies them once, after the last tile.
"""

# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

from typing import NamedTuple

import triton
import triton.language as tl

HIDDEN = tl.constexpr(float("-inf"))
# The logarithm of an empty sum. It is finite so that subtracting it from HIDDEN gives no NaN.
LOG_ZERO = tl.constexpr(-1e30)
LOG2_E = tl.constexpr(1.4426950408889634)
INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


class Softmax(NamedTuple):
    """Sums over the keys so far: `total` = Σ exp(S − peak), and `weighted` = Σ exp(S − peak) V."""

    peak: tl.tensor
    total: tl.tensor
    weighted: tl.tensor


class Queries(NamedTuple):
    """What the backward pass needs of a tile of queries."""

    q: tl.tensor
    d_out: tl.tensor
    log_total: tl.tensor
    delta: tl.tensor


class KeyGradients(NamedTuple):
    d_k: tl.tensor
    d_v: tl.tensor
    d_bias: tl.tensor


@triton.jit
def _exp(x):
    return tl.exp2(x * LOG2_E)  # One instruction, where tl.exp also handles subnormal results.


@triton.jit
def _product(a, b, addend, spec: tl.constexpr):
    """a b + addend, with factors in b's precision and sums in float32."""
    a = a.to(b.dtype)
    if INTERPRETED:  # Triton's interpreter would multiply bfloat16's bit patterns as integers.
        a, b = a.to(tl.float32), b.to(tl.float32)
    return tl.dot(a, b, addend, input_precision=spec.precision)


@triton.jit
def _pairs(a, b, spec: tl.constexpr):
    """a bᵀ."""
    return _product(a, tl.trans(b), tl.zeros((a.shape[0], b.shape[0]), tl.float32), spec)


@triton.jit
def zero_vectors(spec: tl.constexpr):
    # Triton 3.6 takes no plain integers in a tuple.
    return tl.zeros((tl.constexpr(spec.tile), tl.constexpr(spec.columns)), tl.float32)


@triton.jit
def zero_scalars(spec: tl.constexpr):
    return tl.zeros((tl.constexpr(spec.tile),), tl.float32)


@triton.jit
def empty_softmax(spec: tl.constexpr):
    return Softmax(zero_scalars(spec) + LOG_ZERO, zero_scalars(spec), zero_vectors(spec))


@triton.jit
def _raise_peak(softmax, score):
    peak = tl.maximum(softmax.peak, score)
    decay = _exp(softmax.peak - peak)
    return peak, softmax.total * decay, softmax.weighted * decay[:, None]


@triton.jit
def attend(softmax, q, k, v, bias, kept, scale, spec: tl.constexpr):
    """Take in a tile of keys. `bias` and `kept` broadcast to `[queries, keys]`."""
    scores = scale * _pairs(q, k, spec) + bias
    peak, total, weighted = _raise_peak(softmax, tl.max(scores, 1))
    weights = _exp(scores - peak[:, None])
    return Softmax(peak, total + tl.sum(weights, 1), _product(tl.where(kept, weights, 0.0), v, weighted, spec))


@triton.jit
def merge(softmax, out, log_total):
    """Take in what `finish` gave for other keys."""
    peak, total, weighted = _raise_peak(softmax, log_total)
    weight = _exp(log_total - peak)
    return Softmax(peak, total + weight, weighted + weight[:, None] * out)


@triton.jit
def finish(softmax):
    """O and log_total."""
    total = tl.maximum(softmax.total, 0.5)  # It is 1 or more, unless every key was hidden.
    return softmax.weighted * (1 / total)[:, None], softmax.peak + tl.log(total)


@triton.jit
def _differentiate(scores, d_weights, log_total, delta, kept):
    """P ∘ kept and dS."""
    # The cap keeps P finite for absent queries, and when rounding has moved a huge log_total.
    weights = _exp(tl.minimum(scores - log_total, 0.0))
    return tl.where(kept, weights, 0.0), weights * (tl.where(kept, d_weights, 0.0) - delta)


@triton.jit
def add_query_gradient(d_q, queries, k, v, bias, kept, scale, spec: tl.constexpr):
    """Add what a tile of keys gives to dQ. `bias` and `kept` broadcast to `[queries, keys]`."""
    scores = scale * _pairs(queries.q, k, spec) + bias
    d_weights = _pairs(queries.d_out, v, spec)
    _, d_scores = _differentiate(scores, d_weights, queries.log_total[:, None], queries.delta[:, None], kept)
    return _product(d_scores, k, d_q, spec)


@triton.jit
def zero_key_gradients(spec: tl.constexpr):
    return KeyGradients(zero_vectors(spec), zero_vectors(spec), zero_scalars(spec))


@triton.jit
def add_key_gradients(sums, queries, k, v, bias, kept, scale, spec: tl.constexpr):
    """Add what a tile of queries gives to the keys. `bias` and `kept` broadcast to `[keys, queries]`."""
    # Computing Sᵀ outright is cheaper than transposing P and dS, which live in registers.
    scores = scale * _pairs(k, queries.q, spec) + bias
    d_weights = _pairs(v, queries.d_out, spec)
    weights, d_scores = _differentiate(scores, d_weights, queries.log_total[None, :], queries.delta[None, :], kept)
    return KeyGradients(
        _product(d_scores, queries.q, sums.d_k, spec),
        _product(weights, queries.d_out, sums.d_v, spec),
        sums.d_bias + tl.sum(d_scores, 1),
    )
