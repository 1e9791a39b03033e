"""What the backward kernels take from the forward pass and from the loss."""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..problem import Problem
from .alignment import aligned
from .rows import Tile, load_scalars_if, load_vectors, program_and_head, store_scalars
from .spec import Spec, kernel


class Upstream(NamedTuple):
    """All contiguous. `delta` is that of `softmax` times 1 − rate, which the kernels divide by last.

    `d_log_normaliser` is read only if `has_d_log` is 1. A None in its place would be a second kernel to compile.
    """

    d_out: Tensor
    log_normaliser: Tensor
    delta: Tensor
    d_log_normaliser: Tensor
    has_d_log: int


@kernel
def _delta(out, d_out, d_log_normaliser, has_d_log, delta, rows, survival, spec: tl.constexpr):
    program, head = program_and_head(spec)
    row = program * spec.tile + tl.arange(0, spec.tile)
    tile = Tile(row, row < rows, row, head)
    products = load_vectors(out, tile, spec).to(tl.float32) * load_vectors(d_out, tile, spec).to(tl.float32)
    difference = tl.sum(products, 1) - load_scalars_if(has_d_log, d_log_normaliser, tile, spec)
    store_scalars(delta, tile, survival * difference, spec)


def upstream_of(
    problem: Problem, out: Tensor, log_normaliser: Tensor, d_out: Tensor, d_log_normaliser: Tensor | None
) -> Upstream:
    out, d_out, log_normaliser = aligned(out), aligned(d_out), log_normaliser.contiguous()
    d_log = (log_normaliser, 0) if d_log_normaliser is None else (d_log_normaliser.contiguous(), 1)
    delta = torch.empty_like(log_normaliser)
    spec, rows = Spec.of(problem), len(out)
    spec.launch(_delta, triton.cdiv(rows, spec.tile), out, d_out, *d_log, delta, rows, 1.0 - problem.dropout)
    return Upstream(d_out, log_normaliser, delta, *d_log)
