"""Cutting a grouping into blocks of whole segments, small enough to stay in cache from LayerNorm to output."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hedgerow import Segments

from .ops.layout import Layout, arrange

# Fewer rows that are alone in their segments save less than a block of their own costs.
_LEAST_ALONE = 256


class Block(NamedTuple):
    """The batch's `rows` that start at `position` in the whole layout, and their own layout once gathered.

    If they are `alone`, each is a segment of its own.
    """

    rows: Tensor
    position: int
    layout: Layout
    alone: bool


def blocks_of(segments: Segments, threshold: float, height: int, read: range | Tensor | None) -> list[Block]:
    """Blocks of about `height` rows, or of one longer segment, leaving out segments with no row in `read`."""
    return segments.cached(("blocks", threshold, height, read), lambda: _cut(segments, threshold, height, read))


def _cut(segments: Segments, threshold: float, height: int, read: range | Tensor | None) -> list[Block]:
    whole = arrange(segments, threshold, segments.holding(read))
    offsets, total = segments.on_host(whole.offsets).numpy(), len(whole.order)
    alone = int(np.count_nonzero(np.diff(offsets[: whole.exact_segments + 1]) == 1))
    if alone < _LEAST_ALONE or not whole.order.is_cpu:  # on a GPU, more launches cost more than the products
        alone = 0
    goals = [
        np.linspace(start, stop, math.ceil((stop - start) / height) + 1) for start, stop in ((0, alone), (alone, total))
    ]
    cuts = np.unique(np.searchsorted(offsets, np.concatenate(goals), "right") - 1).tolist()
    in_place = torch.arange(np.diff(offsets[cuts]).max(initial=0), device=whole.order.device)
    blocks = []
    for first, end in itertools.pairwise(cuts):
        start, stop = int(offsets[first]), int(offsets[end])
        exact = min(max(whole.exact_segments - first, 0), end - first)
        own_offsets = whole.offsets[first : end + 1] - start
        layout = Layout(in_place[: stop - start], own_offsets, exact, int(offsets[first + exact]) - start)
        blocks.append(Block(whole.order[start:stop], start, layout, stop <= alone))
    return blocks
