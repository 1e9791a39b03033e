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
    return segments.cached(("layout", threshold), lambda: arrange(segments, threshold, segments.holding(None)))


def arrange(segments: Segments, threshold: float, wanted: Tensor) -> Layout:
    """Lay out the wanted segments, none of which may be empty."""
    # The segments are sorted on the host, which then need not wait for a GPU to learn how many there are.
    sizes, true_sizes, starts = map(segments.on_host, (segments.sizes, segments.true_sizes, segments.offsets))
    chosen = segments.on_host(wanted).nonzero().squeeze(1)
    approximate = true_sizes[chosen] > threshold
    chosen = chosen[torch.argsort(sizes[chosen] + approximate * len(segments.index), stable=True)]
    sizes = sizes[chosen]
    offsets = F.pad(sizes.cumsum(0), (1, 0))
    rows, exact = int(offsets[-1]), int((~approximate).sum())
    shift = segments.from_host(starts[chosen] - offsets[:-1]).repeat_interleave(
        segments.from_host(sizes), output_size=rows
    )
    order = segments.order[shift + torch.arange(rows, device=shift.device)]
    return Layout(order, segments.from_host(offsets), exact, int(offsets[exact]))
