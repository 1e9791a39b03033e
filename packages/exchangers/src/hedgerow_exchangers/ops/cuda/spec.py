"""What a kernel is compiled for. It depends on the model, never on the batch."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import triton

from ..dropout import cutoff
from ..problem import Problem, multiplies_exactly
from .alignment import alignment_of

SMALLEST_TILE = 16  # of a matrix product


def kernel(function: Callable[..., None]) -> Any:
    """`triton.jit`, without a new compilation for every integer or address that 16 happens to divide.

    Triton still specialises on the members of a tuple, so those are for buffers allocated here.
    """
    at_run_time = [name for name in inspect.signature(function).parameters if name != "spec"]
    return triton.jit(function, do_not_specialize=at_run_time)


def launch(function: Any, programs: int, *arguments: object, **options: int) -> None:
    """Run a kernel along the first axis of a grid, the only one with room for more than 65,535 programs."""
    function[(programs,)](*arguments, enable_fp_fusion=True, **options)


def operands(problem: Problem) -> tuple[object, ...]:
    """The leading arguments of the attention kernels: qkv, key_bias, order, scale, seed, cutoff, boost."""
    qkv, key_bias, _, layout, scale, rate, seed = problem
    return qkv, key_bias, layout.order, float(scale), seed, cutoff(rate), 1 / (1 - rate)


@dataclass(frozen=True)
class Spec:
    """The compile-time constants.

    Attributes:
        heads: The number of heads.
        width: The head width.
        columns: The head width, padded in registers to what a matrix product takes.
        alignment: The bytes that divide the address of every head's vector, which sets how wide loads are.
        widen: Whether half-precision rows are multiplied as float32.
        precision: How float32 is multiplied: "ieee" or "tf32".
        dropout: Whether anything is dropped.
        features: The number of random features, for Performer.
        tile: How many queries or keys a program owns.
        step: How many of the other side it visits at a time.
        warps: The warps in a program.
        stages: How many steps of loads are in flight.
    """

    heads: int
    width: int
    columns: int
    alignment: int
    widen: bool
    precision: str
    dropout: bool
    features: int
    tile: int
    step: int
    warps: int
    stages: int

    @classmethod
    def of(cls, problem: Problem, *, widen: bool = False, features: int = 0) -> Self:
        """The spec for long segments."""
        qkv = problem.qkv
        heads, width = qkv.shape[2:]
        columns = max(SMALLEST_TILE, triton.next_power_of_2(width))
        alignment = alignment_of(width, qkv.itemsize)
        ieee = multiplies_exactly(qkv.dtype)
        row_bytes = columns * (4 if widen else qkv.itemsize)
        loads_per_row = columns * qkv.itemsize // alignment
        # Beyond these limits a large tile spills most of its registers: each load holds an address, and
        # without tensor cores a thread holds whole rows of both factors.
        roomy = loads_per_row <= 64 and row_bytes <= (64 if ieee else 256)
        tile, step, stages = (64, 32, 2) if roomy else (SMALLEST_TILE, SMALLEST_TILE, 1)
        precision = "ieee" if ieee else "tf32"
        dropout = problem.dropout > 0
        return cls(heads, width, columns, alignment, widen, precision, dropout, features, tile, step, 4, stages)

    def for_short_segments(self) -> Self:
        """The smallest tiles: most of a larger one would pair rows of different segments."""
        warps = min(self.warps, max(1, self.columns // (16 if self.precision == "ieee" else 64)))
        return replace(self, tile=SMALLEST_TILE, step=SMALLEST_TILE, warps=warps, stages=1)

    @property
    def feature_tiles(self) -> int:
        return math.ceil(self.features / self.tile)

    @property
    def padded_features(self) -> int:
        return self.feature_tiles * self.tile

    @property
    def log_features(self) -> float:
        return math.log(self.features)

    def launch(self, function: Any, programs: int, *arguments: object) -> None:
        """Run `programs` programs for each head, with this spec as the last argument."""
        launch(function, programs * self.heads, *arguments, self, num_warps=self.warps, num_stages=self.stages)
