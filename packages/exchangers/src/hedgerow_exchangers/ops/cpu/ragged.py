"""Attention over a whole layout: packs of segments are copied to scratch memory, attended, and copied back.

A pack is one segment, or several short ones that fit a tile together. A task is one head of one pack.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import int64

from .compiling import Kernel, inlined, routine
from .lanes import LANES, floats, floats_at, indices_at, load, store, words
from .performer import performer, performer_backward
from .softmax_attention import Needs, Rows, Shape, Work, attend, attend_backward
from .vectors import Address, Dropout, Memory, fetch_ahead, read, write

# Rows of the next pack. More would push this one out of the cache.
_MOST_AHEAD = 128


class Tensors(NamedTuple):
    """The operator's tensors, or their gradients."""

    qkv: Memory
    bias: Memory
    out: Memory
    log_normaliser: Memory


class Job(NamedTuple):
    """One call. It is a backward pass if `d.qkv` is there. `order` and `offsets` are addresses."""

    x: Tensors
    d: Tensors
    projection: Memory
    features: int
    order: int
    offsets: int
    segments: int
    exact_segments: int
    heads: int
    head_width: int
    scale: float
    dropout: Dropout


@routine
def _plan(job: Job, threads: int) -> tuple[Any, Any]:
    """Each pack's first segment, and each thread's first task, so that threads get equal work."""
    offsets = indices_at(job.offsets)
    packs, work_before = np.empty(job.segments + 1, np.int64), np.empty(job.segments + 1, np.int64)
    count = segment = work = 0
    while segment < job.segments:
        packs[count], work_before[count] = segment, work
        start, is_exact = offsets[segment], segment < job.exact_segments
        segment += 1
        while segment < job.exact_segments and offsets[segment + 1] - start <= LANES:
            segment += 1
        rows = offsets[segment] - start
        work += _rounded_up(rows) * (LANES + (rows if is_exact else 2 * job.features))
        count += 1
    packs[count], work_before[count] = job.segments, work
    cuts, pack = np.empty(threads + 1, np.int64), 0
    for thread in range(threads):
        goal = work * thread // threads
        while work_before[pack + 1] <= goal:
            pack += 1
        cuts[thread] = pack * job.heads + round(
            job.heads * (goal - work_before[pack]) / (work_before[pack + 1] - work_before[pack])
        )
    cuts[threads] = count * job.heads
    return packs, cuts


@inlined
def _rounded_up(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@inlined
def _carve(at: Address, rows: int, padded: int) -> tuple[Rows, Address]:
    matrix = rows * padded
    after = at + 4 * matrix
    return Rows(at, at + matrix, at + 2 * matrix, after, at + 3 * matrix, after + rows), after + 2 * rows


@routine
def _copy_in(target: Address, source: Memory, order: Address, rows: int, stride: int, start: int, work: Work) -> None:
    for column in range(0, work.padded, LANES):
        for i in range(rows):
            values = read(source, order[i] * stride + start + column, work.head_width - column)
            store(target + (i * work.padded + column), values)


@routine
def _copy_out(source: Address, target: Memory, order: Address, rows: int, stride: int, start: int, work: Work) -> None:
    for column in range(0, work.padded, LANES):
        for i in range(rows):
            values = load(source + (i * work.padded + column))
            write(target, order[i] * stride + start + column, work.head_width - column, values)


@inlined
def _numbers_in(target: Address, source: Memory, order: Address, rows: int, heads: int, head: int) -> None:
    for i in range(rows):
        target[i] = floats_at(source.address)[order[i] * heads + head] if source.address else 0


@inlined
def _numbers_out(source: Address, target: Memory, order: Address, rows: int, heads: int, head: int) -> None:
    for i in range(rows if target.address else 0):
        floats_at(target.address)[order[i] * heads + head] = source[i]


@routine
def _fetch_share(job: Job, position: int, rows: int, head: int) -> None:
    """A head reads a short piece of each row, which no processor foresees. So each fetches some of the next pack."""
    order, width = indices_at(job.order) + position, job.heads * job.head_width
    for i in range(rows * head // job.heads, rows * (head + 1) // job.heads):
        fetch_ahead(job.x.qkv, order[i] * 3 * width, 3 * width)
        if job.d.qkv.address:
            fetch_ahead(job.d.out, order[i] * width, width)


@routine
def _run_tasks(job: Job, packs: Any, first_task: int, end_task: int) -> None:
    offsets, heads, padded = indices_at(job.offsets), job.heads, _rounded_up(job.head_width)
    longest = int64(LANES)
    for pack in range(first_task // heads, (end_task - 1) // heads + 1):
        longest = max(longest, offsets[packs[pack + 1]] - offsets[packs[pack]])
    # The odd tile keeps the arrays from lying a multiple of 4 KB apart, which would make them evict each other.
    room, feature_room = _rounded_up(longest) | LANES, _rounded_up(job.features)
    tile = max(room, feature_room) * LANES
    scratch = np.zeros(2 * (room + feature_room) * (4 * padded + 2) + 3 * tile + (padded + 3) * LANES, np.float32)
    x, free = _carve(floats_at((int64(scratch.ctypes.data) + 63) // 64 * 64), room, padded)
    d, free = _carve(free, room, padded)
    features, free = _carve(free, feature_room, padded)
    d_features, free = _carve(free, feature_room, padded)
    work = Work(
        job.head_width, padded, free + (3 * tile + 2 * LANES), free, free + tile, free + 2 * tile, free + 3 * tile
    )
    for m in range(job.features):
        for column in range(0, padded, LANES):
            values = read(job.projection, m * job.head_width + column, job.head_width - column)
            store(features.q + (m * padded + column), values)

    for task in range(first_task, end_task):
        segment, end_segment, head = packs[task // heads], packs[task // heads + 1], task % heads
        position = offsets[segment]
        rows, order = offsets[end_segment] - position, indices_at(job.order) + position
        if head == 0 or task == first_task:
            store(work.starts, floats(0))
            for later in range(segment + 1, end_segment):
                store(work.starts + (offsets[later] - position), floats(words(offsets[later] - position)))
        if end_segment < job.segments:
            ahead = min(offsets[packs[task // heads + 2]] - position - rows, _MOST_AHEAD)
            _fetch_share(job, position + rows, ahead, head)
        shape = Shape(rows, rows, job.scale, end_segment > segment + 1)
        dropout = Dropout(job.dropout.seed + position * heads + head, heads, job.dropout.cutoff, job.dropout.gain)
        width, start = heads * job.head_width, head * job.head_width
        _copy_in(x.q, job.x.qkv, order, rows, 3 * width, start, work)
        _copy_in(x.k, job.x.qkv, order, rows, 3 * width, width + start, work)
        _copy_in(x.v, job.x.qkv, order, rows, 3 * width, 2 * width + start, work)
        _numbers_in(x.bias, job.x.bias, order, rows, heads, head)
        if not job.d.qkv.address:
            if segment < job.exact_segments:
                attend(x, shape, dropout, work)
            else:
                performer(x, features, job.features, shape, dropout, work)
            _numbers_out(x.log_normaliser, job.x.log_normaliser, order, rows, heads, head)
        else:
            _copy_in(d.out, job.d.out, order, rows, width, start, work)
            _numbers_in(d.log_normaliser, job.d.log_normaliser, order, rows, heads, head)
            if segment < job.exact_segments:
                attend_backward(
                    x, d, Needs(True, True, job.d.bias.address != 0, job.x.out.address != 0), shape, dropout, work
                )
            else:
                performer_backward(x, d, features, d_features, job.features, shape, dropout, work)
            _copy_out(d.q, job.d.qkv, order, rows, 3 * width, start, work)
            _copy_out(d.k, job.d.qkv, order, rows, 3 * width, width + start, work)
            _copy_out(d.v, job.d.qkv, order, rows, 3 * width, 2 * width + start, work)
            _numbers_out(d.bias, job.d.bias, order, rows, heads, head)
        if job.x.out.address:
            _copy_out(x.out, job.x.out, order, rows, width, start, work)
    scratch[0] = 0  # Numba frees an array after its last mention


@routine
def _run_share(jobs: Any, packs: Any, cuts: Any, thread: int) -> None:
    if cuts[thread] < cuts[thread + 1]:
        _run_tasks(jobs[0], packs, cuts[thread], cuts[thread + 1])


@Kernel
def run(threads: int, job: Job) -> None:
    packs, cuts = _plan(job, threads)
    jobs = [job]  # a parallel loop cannot take nested tuples, but it can take a list of them
    if threads == 1:
        _run_share(jobs, packs, cuts, int64(0))
        return
    for thread in numba.prange(threads):
        _run_share(jobs, packs, cuts, int64(thread))
