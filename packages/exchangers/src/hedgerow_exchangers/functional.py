"""Attention within segments, on `[rows, heads, head_width]` queries, keys and values."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hedgerow import HedgerowError, Segments

from .ops.dropout import draw_seed
from .ops.layout import layout_of
from .ops.operator import attend
from .ops.problem import Problem


class Attended(NamedTuple):
    """The mixed values `[rows, heads, head_width]`, and log Σ_j exp(score_ij) or its estimate, `[rows, heads]`."""

    out: Tensor
    log_normaliser: Tensor


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    segments: Segments,
    *,
    key_bias: Tensor | None = None,
    scale: float | None = None,
    dropout: float = 0.0,
) -> Attended:
    """Drop(softmax(scale · qkᵀ + key_bias)) v within each segment. The scale defaults to 1/√head_width."""
    return packed(torch.stack([q, k, v], 1), segments, key_bias=key_bias, scale=scale, dropout=dropout)


def performer(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    segments: Segments,
    projection: Tensor,
    *,
    key_bias: Tensor | None = None,
    scale: float | None = None,
    dropout: float = 0.0,
) -> Attended:
    """`attention` estimated in linear time from the random features of `projection`, with dropout on the output."""
    return packed(torch.stack([q, k, v], 1), segments, projection, 0, key_bias=key_bias, scale=scale, dropout=dropout)


def packed(
    qkv: Tensor,
    segments: Segments,
    projection: Tensor | None = None,
    threshold: float = math.inf,
    *,
    key_bias: Tensor | None = None,
    scale: float | None = None,
    dropout: float = 0.0,
) -> Attended:
    """`performer` on segments above `threshold` and `attention` on the others, for `[rows, 3, heads, head_width]`."""
    if qkv.ndim != 4 or qkv.shape[:2] != (len(segments.index), 3) or qkv.device != segments.index.device:
        raise ValueError(f"Expected q, k and v as [rows, heads, head_width] for {segments} on the same device.")
    rows, _, heads, head_width = qkv.shape
    if key_bias is not None and (key_bias.shape != (rows, heads) or key_bias.device != qkv.device):
        raise ValueError(f"Expected key_bias as [{rows}, {heads}] on {qkv.device}.")
    projection = _checked(projection, head_width, qkv.device) if threshold < math.inf else None
    if not 0 <= dropout < 1:
        raise ValueError(f"Expected dropout from 0 to below 1, not {dropout}.")
    scale = head_width**-0.5 if scale is None else scale
    layout, seed = layout_of(segments, threshold), draw_seed(dropout, qkv.device)
    return Attended(*attend(Problem(qkv, key_bias, projection, layout, scale, dropout, seed)))


def _checked(omega: Tensor | None, head_width: int, device: torch.device) -> Tensor:
    if omega is None or not omega.numel() or omega.shape[1:] != (head_width,) or omega.device != device:
        raise ValueError(f"Expected a projection as [features, {head_width}] on {device}.")
    return omega.detach()


def width_per_head(width: int, heads: int) -> int:
    """D, for heads that divide a width between them."""
    if width % heads:
        raise HedgerowError(f"The width {width} must be a multiple of the number of heads, {heads}.")
    return width // heads


def feature_count(head_width: int) -> int:
    """M = ⌊D ln D⌋, and at least one."""
    return max(1, int(head_width * math.log(head_width)))


def switch_threshold(head_width: int, features: int) -> float:
    """The segment size above which Performer is cheaper than full attention (Luo et al. 2025)."""
    return features + math.sqrt(features * (features + head_width))


def draw_projection(features: int, head_width: int) -> Tensor:
    """Ω: Gaussian rows, orthogonal in blocks (Choromanski et al. 2021)."""
    from performer_pytorch.performer_pytorch import gaussian_orthogonal_random_matrix

    rows: Tensor = gaussian_orthogonal_random_matrix(features, head_width)
    # Its QR factors are not sign-corrected, which biases the estimate. Random signs make the rows isotropic.
    return rows * (2 * torch.randint(2, (features, 1)) - 1)
