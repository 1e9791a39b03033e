"""What the backward kernels take from the forward pass and from the loss."""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..problem import Problem
from .rows import Tile, load_scalars, load_vectors, program_and_head, store_scalars
from .spec import Spec, kernel


class Upstream(NamedTuple):
    """All contiguous. `delta` is that of `softmax` times 1 − rate, which the kernels divide by last."""

    d_out: Tensor
    log_normaliser: Tensor
    d_log_normaliser: Tensor | None
    delta: Tensor


@kernel
def _delta(out, d_out, d_log_normaliser, delta, rows, survival, spec: tl.constexpr):
    program, head = program_and_head(spec)
    row = program * spec.tile + tl.arange(0, spec.tile)
    tile = Tile(row, row < rows, row, head)
    products = load_vectors(out, tile, spec).to(tl.float32) * load_vectors(d_out, tile, spec).to(tl.float32)
    difference = tl.sum(products, 1) - load_scalars(d_log_normaliser, tile, spec)
    store_scalars(delta, tile, survival * difference, spec)


def upstream_of(
    problem: Problem, out: Tensor, log_normaliser: Tensor, d_out: Tensor, d_log_normaliser: Tensor | None
) -> Upstream:
    out, log_normaliser = out.contiguous(), log_normaliser.contiguous()
    d_log_normaliser = None if d_log_normaliser is None else d_log_normaliser.contiguous()
    delta = torch.empty_like(log_normaliser)
    spec, rows = Spec.of(problem, out, d_out), len(out)
    programs = triton.cdiv(rows, spec.tile)
    spec.launch(_delta, programs, out, d_out, d_log_normaliser, delta, rows, 1.0 - problem.dropout)
    return Upstream(d_out, log_normaliser, d_log_normaliser, delta)
