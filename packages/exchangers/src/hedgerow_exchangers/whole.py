"""Attention over one segment that holds every row, as large matrix products.

The ragged kernels are for many small segments. Here there is a single huge one, and its output may be the
mean over several samples of a key bias, which all reuse one set of scores or features.
Queries, keys and values are `[rows, heads, width]`, and `key_noise` is `[samples, heads, rows]`.
The log-normaliser is always the one without noise.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from hedgerow import at_least_float32, chunks

from .functional import Attended
from .residual import compute_dtype

# The elements of the largest tensor that a block of rows makes. A CPU wants it in cache, a GPU wants few launches.
_CPU_BLOCK, _GPU_BLOCK = 2**20, 2**26


def attention(q: Tensor, k: Tensor, v: Tensor, *, scale: float, key_noise: Tensor | None = None) -> Attended:
    """The mean over samples of softmax(scale · qkᵀ + key_noise) v, in memory linear in the rows."""
    q, k, v = (x.transpose(0, 1) for x in (scale * q, k, v))

    def attend(queries: Tensor) -> tuple[Tensor, Tensor]:
        scores = at_least_float32(queries @ k.mT)
        weights = scores.softmax(-1) if key_noise is None else (scores + key_noise[:, :, None]).softmax(-1).mean(0)
        return weights.to(v.dtype) @ v, scores.logsumexp(-1)

    scores_per_row = k.shape[0] * k.shape[1] * (1 if key_noise is None else len(key_noise))
    height = max(16, _block_height(q, scores_per_row))  # with fewer rows, re-reading k and v is all the work
    blocks = [checkpoint(attend, queries, use_reentrant=False) for queries in q.split(height, 1)]
    return Attended(*(torch.cat(parts, 1).transpose(0, 1) for parts in zip(*blocks, strict=True)))


def random_features(q: Tensor, k: Tensor, projection: Tensor, *, scale: float, floor: float) -> tuple[Tensor, Tensor]:
    """φ(q) and φ(k), `[rows, heads, features]`, with φ(x) = exp(Ωx̂ − ‖x̂‖²/2 − c) + floor and x̂ = √scale · x.

    c is the largest Ωx̂ of each query, and of all keys together (Wu et al. 2022). It cancels from the weights
    only without the floor, which keeps their sum above zero and draws attention towards uniform.
    """

    def phi(x: Tensor, among: tuple[int, ...]) -> Tensor:
        projected = at_least_float32(x @ (scale**0.5 * projection).T)
        half_square = scale / 2 * at_least_float32(x.square().sum(-1, keepdim=True))
        return (projected - (half_square + projected.amax(among, keepdim=True))).exp() + floor

    return phi(q, (2,)), phi(k, (0, 2))


def linear_attention(phi_q: Tensor, phi_k: Tensor, v: Tensor, *, key_noise: Tensor | None = None) -> Attended:
    """The mean over samples of φ(q)ᵀ Σ_j g_j φ(k_j) v_jᵀ / φ(q)ᵀ Σ_j g_j φ(k_j), with g = exp(key_noise)."""
    normaliser = (phi_q * phi_k.sum(0)).sum(-1)
    dtype, v = compute_dtype(v), v.transpose(0, 1)
    with torch.autocast(v.device.type, enabled=False):
        if key_noise is None:
            summary = phi_k.permute(1, 2, 0).to(dtype) @ v.to(dtype)
            out = (phi_q / normaliser[..., None]).transpose(0, 1).to(dtype) @ summary
        else:
            # With the rows last, the products below run along the long axis.
            queries, keys = (phi.permute(1, 2, 0).contiguous() for phi in (phi_q, phi_k))
            g = key_noise.softmax(-1).transpose(0, 1)
            inverse_sums = (len(key_noise) * (g @ keys.mT) @ queries).reciprocal()
            product: Any = _OuterProduct.apply
            summaries = product(g.to(dtype), keys.to(dtype), v.to(dtype), False)
            out = product(inverse_sums.to(dtype), queries.to(dtype), summaries, True)
    return Attended(out.transpose(0, 1), normaliser.log())


class _OuterProduct(torch.autograd.Function):
    """(a ⊗ b) x, or with `transposed` (a ⊗ b)ᵀ x. Each is the other's gradient in x.

    a ⊗ b holds the `[heads, samples × features, rows]` products of `[heads, samples, rows]` and
    `[heads, features, rows]`. It is the largest tensor by far, so it is made a block at a time and never kept.
    """

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, x: Tensor, transposed: bool) -> Tensor:
        ctx.save_for_backward(a, b, x)
        ctx.transposed = transposed
        return _spread(a, b, x) if transposed else _summarise(a, b, x)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        a, b, x = ctx.saved_tensors
        summary, rows = (x, d_out) if ctx.transposed else (d_out, x)
        d_a, d_b = _factor_gradients(a, b, summary, rows, ctx.needs_input_grad[0])
        d_x = _summarise(a, b, d_out) if ctx.transposed else _spread(a, b, d_out)
        return d_a, d_b, d_x, None


def _summarise(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    parts = [_outer(a[..., rows], b[..., rows]) @ x[:, rows] for rows in _blocks(a, b)]
    return torch.stack(parts).sum(0)


def _spread(a: Tensor, b: Tensor, summary: Tensor) -> Tensor:
    return torch.cat([_outer(a[..., rows], b[..., rows]).mT @ summary for rows in _blocks(a, b)], 1)


def _factor_gradients(a: Tensor, b: Tensor, summary: Tensor, x: Tensor, needs_a: bool) -> tuple[Tensor | None, Tensor]:
    """The gradients of Σ summary ⊙ (a ⊗ b) x in a and b."""
    d_a, d_b = torch.empty_like(a) if needs_a else None, torch.empty_like(b)
    for rows in _blocks(a, b):
        d_outer = (summary @ x[:, rows].mT).unflatten(1, (a.shape[1], b.shape[1]))
        if d_a is not None:
            d_a[..., rows] = (d_outer * b[:, None, :, rows]).sum(2)
        d_b[..., rows] = d_outer.mul_(a[:, :, None, rows]).sum(1)
    return d_a, d_b


def _outer(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, :, None] * b[:, None]).flatten(1, 2)


def _blocks(a: Tensor, b: Tensor) -> Iterator[slice]:
    heads, samples, rows = a.shape
    return chunks(rows, _block_height(a, heads * samples * b.shape[1]))


def _block_height(x: Tensor, elements_per_row: int) -> int:
    return max(1, (_CPU_BLOCK if x.is_cpu else _GPU_BLOCK) // elements_per_row)
