"""Each position's segment, found on the device once for each layout."""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from ..layout import Layout
from .search import count_up_to, size_of, start_of
from .spec import kernel, launch

# Segments up to this size take small tiles, and longer ones large tiles, in a launch of their own.
SHORT = tl.constexpr(32)
SPANS_PER_PROGRAM = tl.constexpr(256)
# By the layout's offsets, because the operator takes a layout apart and only its tensors last from call to call.
_found = WeakTensorKeyDictionary()


class Spans(NamedTuple):
    """Where the segment at each position starts and ends."""

    starts: Tensor
    ends: Tensor


@kernel
def _find_spans(offsets, segments, rows, spans, bounds):
    position = tl.program_id(0) * SPANS_PER_PROGRAM + tl.arange(0, SPANS_PER_PROGRAM)
    following = count_up_to(position, start_of, offsets, segments)
    tl.store(spans.starts + position, start_of(offsets, following - 1), position < rows)
    tl.store(spans.ends + position, start_of(offsets, following), position < rows)
    if tl.program_id(0) == 0:
        short_segments = count_up_to(tl.full((), SHORT, tl.int32), size_of, offsets, segments)
        tl.store(bounds, 0)
        tl.store(bounds + 1, start_of(offsets, short_segments))
        tl.store(bounds + 2, rows)


def spans_of(layout: Layout) -> tuple[Spans, Tensor]:
    """The exact segments' spans, and three bounds: the start of the short ones, that of the long, and the end."""
    _, offsets, segments, rows = layout
    found: dict[int, tuple[Spans, Tensor]] = _found.setdefault(offsets, {})
    if segments not in found:
        starts, ends, bounds = (offsets.new_empty(size, dtype=torch.int32) for size in (rows, rows, 3))
        spans = Spans(starts, ends)
        launch(_find_spans, triton.cdiv(rows, SPANS_PER_PROGRAM.value), offsets, segments, rows, spans, bounds)
        found[segments] = spans, bounds
    return found[segments]
