"""The row operations of `ops.stream`, each fused into one pass. Widths are handled 16 columns at a time."""

import math
from typing import Any, NamedTuple

import numba
import torch
from torch import Tensor

from .compiling import Kernel, inlined, routine
from .lanes import LANES, floats, floats_at, indices_at, lane_numbers, total, where
from .pool import threads
from .vectors import Floats, Memory, fetch_ahead, memory, read, write

_NORMALISE, _NORMALISE_BACKWARD, _ADD, _TAKE = range(4)
_ROWS_AHEAD = 14


class _Job(NamedTuple):
    """`whole` and `target` have the batch's rows, `block` those in `rows`, and `sums` two for each thread."""

    operation: int
    rows: int
    height: int
    width: int
    eps: float
    whole: Memory
    target: Memory
    block: Memory
    gain: Memory
    bias: Memory
    sums: Memory


@inlined
def _accumulate(target: Memory, at: int, count: int, values: Floats) -> None:
    write(target, at, count, read(target, at, count) + values)


@inlined
def _moments(job: _Job, row: int) -> tuple[float, float]:
    """A row's mean, and the inverse of its standard deviation, in one pass around its first value."""
    first, sums, squares = floats_at(job.whole.address)[row], floats(0), floats(0)
    for c in range(0, job.width, LANES):
        shifted = where(lane_numbers() < job.width - c, read(job.whole, row + c, job.width - c) - first, 0)
        sums, squares = sums + shifted, squares + shifted * shifted
    share = numba.float32(1 / job.width)
    mean = total(sums) * share
    variance = max(total(squares) * share - mean * mean, numba.float32(0))
    return first + mean, numba.float32(1) / math.sqrt(variance + numba.float32(job.eps))


@inlined
def _normalise(job: _Job, row: int, own: int, mean: float, inverse: float) -> None:
    for c in range(0, job.width, LANES):
        n = job.width - c
        unit = (read(job.whole, row + c, n) - mean) * inverse
        write(job.block, own + c, n, unit * read(job.gain, c, n) + read(job.bias, c, n))


@inlined
def _normalise_backward(job: _Job, row: int, own: int, sums: int, mean: float, inverse: float) -> None:
    plain = along_unit = floats(0)
    for c in range(0, job.width, LANES):
        n = job.width - c
        unit, d_z = (read(job.whole, row + c, n) - mean) * inverse, read(job.block, own + c, n)
        _accumulate(job.sums, sums + c, LANES, d_z * unit)
        _accumulate(job.sums, sums + _padded(job.width) + c, LANES, d_z)
        d_unit = d_z * read(job.gain, c, n)
        plain, along_unit = plain + d_unit, along_unit + d_unit * unit
    share = numba.float32(1 / job.width)
    offset, slope = total(plain) * share, total(along_unit) * share
    for c in range(0, job.width, LANES):
        n = job.width - c
        unit = (read(job.whole, row + c, n) - mean) * inverse
        d_unit = read(job.block, own + c, n) * read(job.gain, c, n)
        _accumulate(job.target, row + c, n, (d_unit - offset - unit * slope) * inverse)


@numba.extending.register_jitable
def _padded(width: int) -> int:
    return (width // LANES + 2) * LANES  # a spare cache line keeps threads' sums apart


@inlined
def _as_floats(source: Memory) -> Memory:
    """Saying so lets the compiler drop the other branch from every access."""
    return Memory(source.address, False)


@inlined
def _rows(job: _Job, start: int, stop: int, sums: int) -> None:
    rows, width = indices_at(job.rows), job.width
    is_norm = job.operation == _NORMALISE or job.operation == _NORMALISE_BACKWARD
    moments = _moments(job, rows[start] * width) if is_norm else (numba.float32(0), numba.float32(0))
    for i in range(start, stop):
        row, own, ahead = rows[i] * width, i * width, rows[min(i + _ROWS_AHEAD, job.height - 1)] * width
        fetch_ahead(job.whole, ahead, width)
        mean, inverse = moments
        if is_norm:  # the next row's, so that the wait for them overlaps with this row's work
            moments = _moments(job, rows[min(i + 1, stop - 1)] * width)
        if job.operation == _NORMALISE:
            _normalise(job, row, own, mean, inverse)
        elif job.operation == _NORMALISE_BACKWARD:
            fetch_ahead(job.target, ahead, width)
            _normalise_backward(job, row, own, sums, mean, inverse)
        elif job.operation == _ADD:
            for c in range(0, width, LANES):
                n = width - c
                _accumulate(job.whole, row + c, n, read(job.block, own + c, n) + read(job.bias, c, n))
        else:
            for c in range(0, width, LANES):
                values = read(job.whole, row + c, width - c)
                write(job.block, own + c, width - c, values)
                _accumulate(job.sums, sums + c, LANES, values)


@routine
def _run_share(jobs: Any, thread: int, threads: int) -> None:
    operation, rows, height, width, eps, whole, target, block, gain, bias, sums = jobs[0]
    whole, target, gain, bias, sums = (
        _as_floats(whole),
        _as_floats(target),
        _as_floats(gain),
        _as_floats(bias),
        _as_floats(sums),
    )
    job = _Job(operation, rows, height, width, eps, whole, target, block, gain, bias, sums)
    start, stop = height * thread // threads, height * (thread + 1) // threads
    if start < stop:
        _rows(job, start, stop, thread * 2 * _padded(width))


@Kernel
def _run(threads: int, job: _Job) -> None:
    jobs = [job]
    if threads == 1:
        _run_share(jobs, numba.int64(0), threads)
        return
    for thread in numba.prange(threads):
        _run_share(jobs, numba.int64(thread), threads)


def _launch(operation: int, rows: Tensor, whole: Tensor, block: Tensor, eps: float = 0.0, **others: Tensor) -> None:
    target, gain, bias, sums = (memory(others.get(name)) for name in ("target", "gain", "bias", "sums"))
    height, width = block.shape
    _run(_Job(operation, rows.data_ptr(), height, width, eps, memory(whole), target, memory(block), gain, bias, sums))


def _column_sums(x: Tensor) -> Tensor:
    return torch.zeros(threads(), 2, _padded(x.shape[1]), dtype=torch.float32, device=x.device)


def normalise(x: Tensor, rows: Tensor, gain: Tensor, bias: Tensor, eps: float, dtype: torch.dtype) -> Tensor:
    z = x.new_empty(len(rows), x.shape[1], dtype=dtype)
    _launch(_NORMALISE, rows, x, z, eps, gain=gain, bias=bias)
    return z


def normalise_backward(d_z: Tensor, x: Tensor, rows: Tensor, gain: Tensor, eps: float, d_x: Tensor) -> Tensor:
    sums = _column_sums(x)
    _launch(_NORMALISE_BACKWARD, rows, x, d_z, eps, target=d_x, gain=gain, sums=sums)
    return sums.sum(0)[:, : x.shape[1]]


def add(target: Tensor, rows: Tensor, y: Tensor, bias: Tensor) -> None:
    _launch(_ADD, rows, target, y, bias=bias)


def take(x: Tensor, rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    block, sums = x.new_empty(len(rows), x.shape[1], dtype=dtype), _column_sums(x)
    _launch(_TAKE, rows, x, block, sums=sums)
    return block, sums[:, 0, : x.shape[1]].sum(0)
