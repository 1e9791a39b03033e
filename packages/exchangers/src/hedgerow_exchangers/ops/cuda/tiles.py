"""What the kernels that own a tile of rows share."""

# ruff: noqa: ANN201
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import triton
import triton.language as tl


@triton.jit
def zero_tile(spec: tl.constexpr):
    # In Triton 3.6 and 3.7, a shape cannot be built from a spec's attributes directly.
    rows: tl.constexpr = spec.rows
    columns: tl.constexpr = spec.columns
    return tl.zeros((rows, columns), tl.float32)
