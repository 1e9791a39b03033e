"""The launches and scratch memory of `performer_kernels`."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..problem import Problem
from . import performer_kernels as kernels
from .pieces import piece_count
from .spec import Spec, operands
from .upstream import Upstream

# Segments go in waves whose summaries have about this many elements, or as many as the queries if that is
# more. Otherwise a great many tiny segments would need far more memory than their rows do.
WAVE_ELEMENTS = 2**24


class Table(NamedTuple):
    """A vector and a scalar for each segment (or chunk), head and feature. Padded, so it needs no masks."""

    vectors: Tensor
    scalars: Tensor


class Tables(NamedTuple):
    """Ω padded with zeros, the sums of each chunk, and the summaries and log masses of each segment."""

    omega: Tensor
    partial: Table
    summaries: Table


class Wave:
    """Consecutive segments that hold at most `rows` rows, summarised."""

    def __init__(self, problem: Problem, spec: Spec, omega: Tensor, offsets: Tensor, rows: int) -> None:
        self.spec, self.omega, self.offsets, self.rows = spec, omega, offsets, rows
        self.segments = len(offsets) - 1
        self.operands = *operands(problem), offsets, self.segments
        # One program walks a chunk and one walks a segment's chunks: the square root keeps both walks short.
        self.chunk_length = spec.step * math.ceil(4 * math.sqrt(rows) / spec.step)
        self.chunks = piece_count(rows, self.segments, self.chunk_length)
        self.tables = Tables(omega, self._table(self.chunks, torch.float32), self.segment_table())
        self.for_each_chunk(kernels.summarise_chunks)
        self.for_each_segment(kernels.merge_summaries)

    def _table(self, owners: int, dtype: torch.dtype) -> Table:
        vectors = self.omega.new_empty((owners, self.spec.heads, *self.omega.shape), dtype=dtype)
        return Table(vectors, vectors.new_empty(vectors.shape[:-1], dtype=torch.float32))

    def segment_table(self) -> Table:
        return self._table(self.segments, self.omega.dtype)

    def for_each_chunk(self, function: object, *arguments: object) -> None:
        programs = self.chunks * self.spec.feature_tiles
        self.spec.launch(function, programs, *self.operands, self.chunk_length, self.tables, *arguments)

    def for_each_segment(self, function: object, *arguments: object) -> None:
        programs = self.segments * self.spec.feature_tiles
        self.spec.launch(function, programs, self.offsets, self.chunk_length, self.tables, *arguments)

    def for_each_tile(self, function: object, *arguments: object) -> None:
        programs = piece_count(self.rows, self.segments, self.spec.tile)
        self.spec.launch(function, programs, *self.operands, self.tables, *arguments)


def _waves(problem: Problem) -> Iterator[Wave]:
    qkv, projection = problem.qkv, problem.projection
    assert projection is not None
    # A long segment's weights and sums lie outside float16's range. tf32 has its precision and more range.
    widen = qkv.dtype == torch.float16
    spec = Spec.of(problem, widen=widen, features=len(projection))
    omega = qkv.new_zeros(spec.padded_features, spec.columns, dtype=torch.float32 if widen else qkv.dtype)
    omega[: spec.features, : spec.width] = projection.detach()

    _, offsets, exact_segments, exact_rows = problem.layout
    rows, end = len(qkv) - exact_rows, len(offsets) - 1
    stride = math.ceil(max(WAVE_ELEMENTS, len(qkv) * spec.heads * spec.columns) / (spec.heads * omega.numel()))
    for first in range(exact_segments, end, stride):
        segments = min(stride, end - first)
        # They are the shortest of those left, so they hold no more than an even share of the rows.
        yield Wave(problem, spec, omega, offsets[first : first + segments + 1], rows * segments // (end - first))


def forward(problem: Problem, out: Tensor, log_normaliser: Tensor) -> None:
    """Fill the rows that follow the exact segments."""
    for wave in _waves(problem):
        wave.for_each_tile(kernels.forward, out, log_normaliser)


def backward(problem: Problem, upstream: Upstream, d_qkv: Tensor, d_key_bias: Tensor | None) -> None:
    """Fill the rows that follow the exact segments."""
    d_out, log_normaliser, delta, *_ = upstream
    for wave in _waves(problem):
        d_summaries = wave.segment_table()
        wave.for_each_chunk(kernels.differentiate_chunks, d_out, log_normaliser, delta)
        wave.for_each_segment(kernels.merge_gradients, d_summaries)
        wave.for_each_tile(kernels.backward, d_summaries, *upstream, d_qkv, d_key_bias)
