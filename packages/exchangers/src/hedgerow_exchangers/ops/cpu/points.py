"""The three products between rows and their segments' points, in one kernel."""

from typing import NamedTuple

import numba
from torch import Tensor

from hedgerow import Segments

from .compiling import Kernel, routine
from .lanes import LANES, floats, floats_at, indices_at, total
from .vectors import Memory, memory, read, write

_WEIGHTS, _ROWS = 0, 1


class Job(NamedTuple):
    """`unknown` says which of the first three is written."""

    weights: int
    rows: Memory
    points: Memory
    unknown: int
    order: int
    offsets: int
    segment_of_row: int
    row_count: int
    segment_count: int
    point_count: int
    heads: int
    head_width: int


@routine
def _score(job: Job, i: int) -> None:
    width, s = job.heads * job.head_width, indices_at(job.segment_of_row)[i]
    for p in range(job.point_count):
        for h in range(job.heads):
            products, end = floats(0), (h + 1) * job.head_width
            for column in range(h * job.head_width, end, LANES):
                point = read(job.points, (s * job.point_count + p) * width + column, end - column)
                products += point * read(job.rows, i * width + column, end - column)
            floats_at(job.weights)[(i * job.point_count + p) * job.heads + h] = total(products)


@routine
def _spread(job: Job, i: int) -> None:
    width, s = job.heads * job.head_width, indices_at(job.segment_of_row)[i]
    for h in range(job.heads):
        end = (h + 1) * job.head_width
        for column in range(h * job.head_width, end, LANES):
            mixed = floats(0)
            for p in range(job.point_count):
                point = read(job.points, (s * job.point_count + p) * width + column, end - column)
                mixed += point * floats_at(job.weights)[(i * job.point_count + p) * job.heads + h]
            write(job.rows, i * width + column, end - column, mixed)


@routine
def _pool(job: Job, s: int) -> None:
    width, offsets = job.heads * job.head_width, indices_at(job.offsets)
    for h in range(job.heads):
        end = (h + 1) * job.head_width
        for column in range(h * job.head_width, end, LANES):
            for p in range(job.point_count):
                mixed = floats(0)
                for position in range(offsets[s], offsets[s + 1]):
                    i = indices_at(job.order)[position]
                    row = read(job.rows, i * width + column, end - column)
                    mixed += row * floats_at(job.weights)[(i * job.point_count + p) * job.heads + h]
                write(job.points, (s * job.point_count + p) * width + column, end - column, mixed)


@routine
def _share(jobs: list[Job], thread: int, threads: int) -> None:
    job = jobs[0]
    count = job.row_count if job.unknown in (_WEIGHTS, _ROWS) else job.segment_count
    for item in range(count * thread // threads, count * (thread + 1) // threads):
        if job.unknown == _WEIGHTS:
            _score(job, item)
        elif job.unknown == _ROWS:
            _spread(job, item)
        else:
            _pool(job, item)


@Kernel
def _run(threads: int, job: Job) -> None:
    jobs = [job]  # a parallel loop cannot take nested tuples
    if threads == 1:
        _share(jobs, numba.int64(0), threads)
        return
    for thread in numba.prange(threads):
        _share(jobs, numba.int64(thread), threads)


def fill(weights: Tensor, rows: Tensor, points: Tensor, unknown: int, segments: Segments) -> None:
    """Write operand number `unknown` from the other two. All are contiguous, and the weights are float32."""
    order, offsets, index = segments.order, segments.offsets, segments.index.contiguous()
    addresses = order.data_ptr(), offsets.data_ptr(), index.data_ptr()
    _run(Job(weights.data_ptr(), memory(rows), memory(points), unknown, *addresses, len(rows), *points.shape))
