"""The products of `ops.window_reference`, which read each slot in place, and the softmax of `ops.window_softmax`."""

import math
from typing import Any, NamedTuple

import numba
import torch
from torch import Tensor

from ..window_reference import Window
from .compiling import Kernel, inlined, routine
from .lanes import LANES, floats, floats_at, indices_at, lane_numbers, largest, store_some, total, where
from .vectors import Floats, Memory, exp, memory, read, write

_DOTS, _MIX, _SPREAD, _SOFTMAX, _SOFTMAX_BACKWARD = range(5)


class _Job(NamedTuple):
    """`x` has a vector for each row and head, and `y` for each moment and head. Plain integers are addresses.

    For the softmax they are the scores and the bias, and for its gradient the weights' gradient and the weights.
    """

    operation: int
    items: int
    moments: int
    heads: int
    width: int
    size: int
    x: Memory
    y: Memory
    weights: int
    first: int
    end: int
    order: int
    offsets: int


@inlined
def _dots(job: _Job, row: int, head: int) -> None:
    end, own = indices_at(job.end)[row], row * job.heads + head
    weights, slots = floats_at(job.weights), min(job.size, end - indices_at(job.first)[row])
    for slot in range(0, job.size, LANES):
        store_some(weights + (own * job.size + slot), job.size - slot, floats(0))
    for c in range(0, job.width, LANES):
        n = job.width - c
        x = read(job.x, own * job.width + c, n)
        for slot in range(slots):
            other = (end - 1 - slot) * job.heads + head
            weights[own * job.size + slot] += total(x * read(job.y, other * job.width + c, n))


@inlined
def _softmax(job: _Job, row: int, head: int) -> None:
    own, slots = (row * job.heads + head) * job.size, indices_at(job.end)[row] - indices_at(job.first)[row]
    top, mass, slots = floats(0), floats(0), min(job.size, slots)
    for s in range(0, slots, LANES):
        scores = read(job.x, own + s, slots - s) + read(job.y, head * job.size + s, slots - s)
        top = where(top < scores, scores, top)
    shift = largest(top)
    for s in range(0, slots, LANES):
        mass += _exponentials(job, own, head, s, slots, shift)
    inverse = numba.float32(1) / (total(mass) + math.exp(-shift))
    for s in range(0, job.size, LANES):
        weights = _exponentials(job, own, head, s, slots, shift) * inverse
        store_some(floats_at(job.weights) + (own + s), job.size - s, weights)


@inlined
def _exponentials(job: _Job, own: int, head: int, s: int, slots: int, shift: float) -> Floats:
    n = max(slots - s, 0)
    return where(lane_numbers() < n, exp(read(job.x, own + s, n) + read(job.y, head * job.size + s, n) - shift), 0)


@inlined
def _softmax_backward(job: _Job, row: int, head: int) -> None:
    own, products = (row * job.heads + head) * job.size, floats(0)
    for s in range(0, job.size, LANES):
        products += read(job.x, own + s, job.size - s) * read(job.y, own + s, job.size - s)
    mean = total(products)
    for s in range(0, job.size, LANES):
        d_scores = (read(job.x, own + s, job.size - s) - mean) * read(job.y, own + s, job.size - s)
        store_some(floats_at(job.weights) + (own + s), job.size - s, d_scores)


@inlined
def _mix(job: _Job, row: int, head: int) -> None:
    end, own = indices_at(job.end)[row], row * job.heads + head
    weights, slots = floats_at(job.weights), min(job.size, end - indices_at(job.first)[row])
    for c in range(0, job.width, LANES):
        n, sums = job.width - c, floats(0)
        for slot in range(slots):
            other = (end - 1 - slot) * job.heads + head
            sums += read(job.y, other * job.width + c, n) * weights[own * job.size + slot]
        write(job.x, own * job.width + c, n, sums)


@inlined
def _spread(job: _Job, moment: int, head: int) -> None:
    weights, order, offsets = floats_at(job.weights), indices_at(job.order), indices_at(job.offsets)
    first, end = indices_at(job.first), indices_at(job.end)
    for c in range(0, job.width, LANES):
        n, sums = job.width - c, floats(0)
        for place in range(offsets[moment + 1], offsets[min(moment + job.size, job.moments) + 1]):
            row = order[place]
            if first[row] <= moment:
                other, slot = row * job.heads + head, end[row] - 1 - moment
                sums += read(job.x, other * job.width + c, n) * weights[other * job.size + slot]
        write(job.y, (moment * job.heads + head) * job.width + c, n, sums)


@routine
def _run_share(jobs: Any, thread: int, threads: int) -> None:
    job = jobs[0]
    for item in range(job.items * thread // threads, job.items * (thread + 1) // threads):
        for head in range(job.heads):
            if job.operation == _DOTS:
                _dots(job, item, head)
            elif job.operation == _MIX:
                _mix(job, item, head)
            elif job.operation == _SPREAD:
                _spread(job, item, head)
            elif job.operation == _SOFTMAX:
                _softmax(job, item, head)
            else:
                _softmax_backward(job, item, head)


@Kernel
def _run(threads: int, job: _Job) -> None:
    jobs = [job]
    if threads == 1:
        _run_share(jobs, numba.int64(0), threads)
        return
    for thread in numba.prange(threads):
        _run_share(jobs, numba.int64(thread), threads)


def _launch(operation: int, weights: Tensor, x: Tensor, y: Tensor, window: Window) -> None:
    items, order, offsets = (len(y), *window.by_end) if operation == _SPREAD else (len(x), window.end, window.end)
    addresses = (tensor.data_ptr() for tensor in (weights, window.first, window.end, order, offsets))
    _, heads, width = x.shape
    _run(_Job(operation, items, len(y), heads, width, window.size, memory(x), memory(y), *addresses))


def dots(x: Tensor, y: Tensor, window: Window) -> Tensor:
    weights = x.new_empty(*x.shape[:2], window.size, dtype=torch.float32)
    _launch(_DOTS, weights, x, y, window)
    return weights


def mix(weights: Tensor, y: Tensor, window: Window) -> Tensor:
    x = y.new_empty(len(weights), *y.shape[1:])
    _launch(_MIX, weights.float(), x, y, window)
    return x


def spread(weights: Tensor, x: Tensor, window: Window) -> Tensor:
    y = x.new_empty(window.moments, *x.shape[1:])
    _launch(_SPREAD, weights.float(), x, y, window)
    return y


def softmax(scores: Tensor, bias: Tensor, window: Window) -> Tensor:
    weights = torch.empty_like(scores)
    _launch(_SOFTMAX, weights, scores, bias, window)
    return weights


def softmax_backward(d_weights: Tensor, weights: Tensor, window: Window) -> Tensor:
    d_scores = torch.empty_like(weights)
    _launch(_SOFTMAX_BACKWARD, d_scores, d_weights, weights, window)
    return d_scores
