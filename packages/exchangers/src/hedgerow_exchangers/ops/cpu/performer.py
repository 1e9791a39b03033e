"""Performer for one head of one segment, as the two softmax attentions of the reference."""

import math

from numba import boolean

from .compiling import inlined, routine
from .lanes import LANES, floats, lane_numbers, load, store, total, words
from .softmax_attention import Needs, Rows, Shape, Work, attend, attend_backward
from .vectors import Address, Dropout, kept, mix


@inlined
def _stages(x: Rows, features: Rows) -> tuple[Rows, Rows]:
    """The features attend to the keys, then the queries attend to the features. It serves gradients too.

    Of `features`, `q` is Ω, `out` each feature's summary of the values, and `log_normaliser` its log mass.
    """
    summarise = Rows(features.q, x.k, x.v, x.bias, features.out, features.log_normaliser)
    return summarise, Rows(x.q, features.q, features.out, features.log_normaliser, x.out, x.log_normaliser)


@routine
def _subtract_half_squares(numbers: Address, rows: Address, shape: Shape, work: Work) -> None:
    for i in range(shape.keys):
        squares = floats(0)
        for at in range(i * work.padded, (i + 1) * work.padded, LANES):
            squares += load(rows + at) * load(rows + at)
        numbers[i] -= shape.scale / 2 * total(squares)


@routine
def _half_squares_backward(d_rows: Address, rows: Address, d_numbers: Address, shape: Shape, work: Work) -> None:
    for i in range(shape.keys):
        for at in range(i * work.padded, (i + 1) * work.padded, LANES):
            store(d_rows + at, load(d_rows + at) - load(rows + at) * (shape.scale * d_numbers[i]))


@routine
def _drop(rows: Address, shape: Shape, dropout: Dropout, work: Work) -> None:
    for i in range(shape.queries if dropout.cutoff else 0):
        stream = mix(words(dropout.seed + i * dropout.heads))
        for column in range(0, work.padded, LANES):
            at = rows + (i * work.padded + column)
            store(at, load(at) * kept(stream, lane_numbers() + column, dropout))


@inlined
def _shapes(shape: Shape, count: int) -> tuple[Shape, Shape]:
    root = math.sqrt(shape.scale)
    return Shape(count, shape.keys, root, boolean(False)), Shape(shape.queries, count, root, boolean(False))


@routine
def performer(x: Rows, features: Rows, count: int, shape: Shape, dropout: Dropout, work: Work) -> None:
    summarise, retrieve = _stages(x, features)
    summarise_shape, retrieve_shape = _shapes(shape, count)
    _subtract_half_squares(x.bias, x.k, shape, work)
    attend(summarise, summarise_shape, Dropout(0, 0, 0, 1.0), work)
    attend(retrieve, retrieve_shape, Dropout(0, 0, 0, 1.0), work)
    _drop(x.out, shape, dropout, work)
    _subtract_half_squares(x.log_normaliser, x.q, shape, work)
    log_count = math.log(count)
    for i in range(shape.queries):
        x.log_normaliser[i] -= log_count


@routine
def performer_backward(
    x: Rows, d: Rows, features: Rows, d_features: Rows, count: int, shape: Shape, dropout: Dropout, work: Work
) -> None:
    (summarise, retrieve), (d_summarise, d_retrieve) = _stages(x, features), _stages(d, d_features)
    summarise_shape, retrieve_shape = _shapes(shape, count)
    _subtract_half_squares(x.bias, x.k, shape, work)
    attend(summarise, summarise_shape, Dropout(0, 0, 0, 1.0), work)
    _drop(d.out, shape, dropout, work)
    attend_backward(retrieve, d_retrieve, Needs(True, False, True, True), retrieve_shape, Dropout(0, 0, 0, 1.0), work)
    attend_backward(
        summarise, d_summarise, Needs(False, True, True, False), summarise_shape, Dropout(0, 0, 0, 1.0), work
    )
    _drop(x.out, shape, dropout, work)
    _half_squares_backward(d.q, x.q, d.log_normaliser, shape, work)
    _half_squares_backward(d.k, x.k, d.bias, shape, work)
