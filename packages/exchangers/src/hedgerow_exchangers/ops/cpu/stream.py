"""The row operations of `ops.stream`, each fused into one pass. Widths are handled 16 columns at a time."""

import math
from typing import Any, NamedTuple

import numba
import torch
from torch import Tensor

from .compiling import Kernel, inlined, routine
from .lanes import LANES, floats, indices_at, lane_numbers, total, where
from .pool import threads
from .vectors import Floats, Memory, fetch_ahead, memory, read, write

_NORMALISE, _NORMALISE_BACKWARD, _ADD, _TAKE = range(4)
_ROWS_AHEAD = 6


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
    """A row's mean, and the inverse of its standard deviation."""
    sums = squares = floats(0)
    for c in range(0, job.width, LANES):
        sums += read(job.whole, row + c, job.width - c)
    mean = total(sums) * numba.float32(1 / job.width)
    for c in range(0, job.width, LANES):
        centred = where(lane_numbers() < job.width - c, read(job.whole, row + c, job.width - c) - mean, 0)
        squares += centred * centred
    return mean, 1 / math.sqrt(total(squares) * (1 / job.width) + job.eps)


@inlined
def _normalise(job: _Job, row: int, own: int) -> None:
    mean, inverse = _moments(job, row)
    for c in range(0, job.width, LANES):
        n = job.width - c
        unit = (read(job.whole, row + c, n) - mean) * inverse
        write(job.block, own + c, n, unit * read(job.gain, c, n) + read(job.bias, c, n))


@inlined
def _normalise_backward(job: _Job, row: int, own: int, sums: int) -> None:
    mean, inverse = _moments(job, row)
    plain = along_unit = floats(0)
    for c in range(0, job.width, LANES):
        n = job.width - c
        unit, d_z = (read(job.whole, row + c, n) - mean) * inverse, read(job.block, own + c, n)
        _accumulate(job.sums, sums + c, LANES, d_z * unit)
        _accumulate(job.sums, sums + _padded(job.width) + c, LANES, d_z)
        d_unit = d_z * read(job.gain, c, n)
        plain, along_unit = plain + d_unit, along_unit + d_unit * unit
    offset, slope = total(plain) * (1 / job.width), total(along_unit) * (1 / job.width)
    for c in range(0, job.width, LANES):
        n = job.width - c
        unit = (read(job.whole, row + c, n) - mean) * inverse
        d_unit = read(job.block, own + c, n) * read(job.gain, c, n)
        _accumulate(job.target, row + c, n, (d_unit - offset - unit * slope) * inverse)


@numba.extending.register_jitable
def _padded(width: int) -> int:
    return (width // LANES + 2) * LANES  # a spare cache line keeps threads' sums apart


@routine
def _run_share(jobs: Any, thread: int, threads: int) -> None:
    job = jobs[0]
    rows, width, sums = indices_at(job.rows), job.width, thread * 2 * _padded(job.width)
    for i in range(job.height * thread // threads, job.height * (thread + 1) // threads):
        row, own, ahead = rows[i] * width, i * width, rows[min(i + _ROWS_AHEAD, job.height - 1)] * width
        fetch_ahead(job.whole, ahead, width)
        if job.operation == _NORMALISE:
            _normalise(job, row, own)
        elif job.operation == _NORMALISE_BACKWARD:
            fetch_ahead(job.target, ahead, width)
            _normalise_backward(job, row, own, sums)
        elif job.operation == _ADD:
            for c in range(0, width, LANES):
                n = width - c
                _accumulate(job.whole, row + c, n, read(job.block, own + c, n) + read(job.bias, c, n))
        else:
            for c in range(0, width, LANES):
                values = read(job.whole, row + c, width - c)
                write(job.block, own + c, width - c, values)
                _accumulate(job.sums, sums + c, LANES, values)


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
