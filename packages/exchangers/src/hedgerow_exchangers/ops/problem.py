"""The arguments that every back end takes."""

from typing import NamedTuple

import torch
from torch import Tensor

from .layout import Layout


class Problem(NamedTuple):
    """Attention within the segments of a layout that covers every row.

    Attributes:
        qkv: Queries, keys and values, contiguous: `[rows, 3, heads, head_width]`.
        key_bias: Added to every score of a key: `[rows, heads]`, float32 or wider.
        projection: Performer's Ω, `[features, head_width]`, float32 or wider. It gets no gradient.
        layout: The segments, and which of them take Performer.
        scale: The factor on q·k.
        dropout: The rate, on attention weights for full attention and on the output for Performer.
        seed: One int64 on the device, which fixes the dropout masks.
    """

    qkv: Tensor
    key_bias: Tensor | None
    projection: Tensor | None
    layout: Layout
    scale: float
    dropout: float
    seed: Tensor


def multiplies_exactly(dtype: torch.dtype) -> bool:
    """Whether a GPU's products in this dtype keep all of float32's digits, by torch's own setting."""
    return dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision != "tf32"
