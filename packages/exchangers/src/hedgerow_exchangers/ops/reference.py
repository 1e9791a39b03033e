"""Attention and Performer in plain PyTorch: the kernels' oracle, and the path for float64 and other devices."""

import math

import torch
from torch import Tensor

from hedgerow import at_least_float32

from .dropout import keep_mask
from .problem import Problem


def full_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, keep: Tensor | None) -> tuple[Tensor, Tensor]:
    scores = q @ k.mT + bias[..., None, :]
    weights = scores.softmax(-1)
    return (weights if keep is None else weights * keep) @ v, scores.logsumexp(-1)


def performer(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor, keep: Tensor | None, projection: Tensor
) -> tuple[Tensor, Tensor]:
    """φ(q)ᵀ Σ φ(k)vᵀ / φ(q)ᵀ Σ φ(k) with φ(x) = exp(Ωx − ‖x‖²/2), written as two softmaxes.

    Each random feature attends to the keys, and each query attends to the features, weighted by their
    normalisers. That is the same ratio, and it cannot underflow to 0/0.
    """
    summaries, log_mass = full_attention(projection, k, v, bias - k.square().sum(-1) / 2, None)
    out, log_total = full_attention(q, projection, summaries, log_mass, None)
    log_normaliser = log_total - q.square().sum(-1) / 2 - math.log(len(projection))
    return out if keep is None else out * keep, log_normaliser


def forward(problem: Problem) -> tuple[Tensor, Tensor]:
    """The output `[rows, heads, head_width]` in qkv's dtype, and the log-normaliser `[rows, heads]`."""
    qkv, key_bias, projection, layout, scale, rate, seed = problem
    rows, _, heads, head_width = qkv.shape
    wide = at_least_float32(qkv)
    bias = wide.new_zeros(rows, heads) if key_bias is None else key_bias.to(wide.dtype)

    # Segments of one size lie side by side, so they make a dense batch with no padding.
    signed_sizes = layout.offsets.diff()
    signed_sizes[layout.exact_segments :] *= -1
    sizes, counts = (part.tolist() for part in signed_sizes.unique_consecutive(return_counts=True))
    lengths = [abs(size) * count for size, count in zip(sizes, counts, strict=True)]
    positions = torch.arange(rows, device=qkv.device)
    runs = (x.split(lengths) if rows else () for x in (wide[layout.order], bias[layout.order], positions))

    outs, logs = [wide[:0, 0]], [bias[:0]]
    with torch.autocast(qkv.device.type, enabled=False):
        for size, run, run_bias, run_positions in zip(sizes, *runs, strict=True):
            q, k, v = run.unflatten(0, (-1, abs(size))).permute(2, 0, 3, 1, 4)
            operands = q * scale**0.5, k * scale**0.5, v, run_bias.unflatten(0, (-1, abs(size))).mT
            keep = None
            if rate:
                slots = size if size > 0 else head_width
                keep = keep_mask(seed, run_positions.view(-1, abs(size)), heads, slots, rate).to(v) / (1 - rate)
            if size > 0:
                out, log = full_attention(*operands, keep)
            else:
                assert projection is not None
                out, log = performer(*operands, keep, projection.to(wide.dtype))
            outs.append(out.transpose(1, 2).flatten(0, 1))
            logs.append(log.mT.flatten(0, 1))
    restore = torch.argsort(layout.order)
    return torch.cat(outs)[restore].to(qkv.dtype), torch.cat(logs)[restore]
