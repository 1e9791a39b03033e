"""The order in which kernels visit rows."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hedgerow import Segments


class Layout(NamedTuple):
    """The non-empty segments from short to long, those for full attention before those for Performer.

    A row's *position* is its place in this order.

    Attributes:
        order: The row at each position.
        offsets: Segment `s` takes the positions `offsets[s]` to `offsets[s + 1]`.
        exact_segments: How many leading segments take full attention.
        exact_rows: How many positions they fill.
    """

    order: Tensor
    offsets: Tensor
    exact_segments: int
    exact_rows: int


def layout_of(segments: Segments, threshold: float = math.inf) -> Layout:
    """The layout in which segments with a true size above `threshold` take Performer."""
    return segments.cached(("layout", threshold), lambda: arrange(segments, threshold, segments.sizes > 0))


def arrange(segments: Segments, threshold: float, wanted: Tensor) -> Layout:
    """Lay out the wanted segments, none of which may be empty."""
    chosen = wanted.nonzero().squeeze(1)
    approximate = segments.true_sizes[chosen] > threshold
    chosen = chosen[torch.argsort(segments.sizes[chosen] + approximate * len(segments.index), stable=True)]
    sizes = segments.sizes[chosen]
    offsets = F.pad(sizes.cumsum(0), (1, 0))
    shift = torch.repeat_interleave(segments.offsets[chosen] - offsets[:-1], sizes)
    order = segments.order[shift + torch.arange(len(shift), device=shift.device)]
    exact = int((~approximate).sum())
    return Layout(order, offsets, exact, int(offsets[exact]))
