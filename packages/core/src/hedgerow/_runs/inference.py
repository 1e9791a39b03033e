"""Outputs for chosen items, with no item ever shown its own label."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.hashing import id_hashes, incidence_hashes
from .._data.splits import count_per_unit, units_of
from .._data.store import IncidenceStore
from .._data.table import Indices, Level
from .._errors import HedgerowError
from .._plugins import find
from .._sampling.shelves import in_order
from .._training.forward import Forward, Mask, Pieces
from .._training.hardware import reusing_memory
from .._training.pipeline import Pipeline

FOLDS = 5
_NO_FOLD = -1


class Asked(NamedTuple):
    """Items whose outputs are `wanted`, and those whose labels are `shown`.

    A wanted item that is shown is answered without its fold of those `given`, whichever others are wanted.
    """

    wanted: Mask
    shown: Mask
    given: Mask | bool = True


def outputs_for(pipeline: Pipeline, store: IncidenceStore, device: torch.device, requests: list[Asked]) -> Pieces:
    """Chunks of the wanted items in their order, with their outputs."""
    pieces = _finite(_pieces(pipeline, store, device, requests))
    return in_order(pieces, store.count(pipeline.task.level), pipeline.task.outputs)


def _pieces(pipeline: Pipeline, store: IncidenceStore, device: torch.device, requests: list[Asked]) -> Pieces:
    forward = Forward(pipeline, store, device)
    if not pipeline.step_transforms:
        wanted = np.logical_or.reduce([request.wanted for request in requests])
        yield from forward.outputs(wanted, np.zeros_like(wanted))
        return
    fold = _folds(pipeline, store, pipeline.task.level)
    with nullcontext() if forward.layerwise else reusing_memory():
        for wanted, shown, given in requests:
            hidden_in = np.where(shown & given, fold, np.int8(_NO_FOLD))
            for items, visible in _passes(wanted, hidden_in, shown, hidden_in):
                yield from forward.outputs(items, visible)


def embeddings(
    pipeline: Pipeline, store: IncidenceStore, device: torch.device, level: Level, wanted: Mask, shown: Mask
) -> Pieces:
    """The rows that the head would read at any level, in chunks of items in their order."""
    forward, model, readout = Forward(pipeline, store, device), pipeline.network.model, pipeline.network.readout
    labelled = pipeline.task.level
    if level != pipeline.schema.level:
        name = model.default_readout(level)
        untrained = {"hidden": False} if name == "join" else {}
        readout = find("readouts", name)(attrs.evolve(pipeline.schema, level=level), model, **untrained)
    shown = shown & bool(pipeline.step_transforms)
    hidden_in = np.where(shown, _folds(pipeline, store, level), np.int8(_NO_FOLD))
    answered_in = np.full(store.count(level), _NO_FOLD, np.int8)
    if level == labelled:
        answered_in = hidden_in
    elif level == "incidence" and labelled != "incidence":
        answered_in = hidden_in[store.index(labelled)]
    elif level == "hyperedge" and labelled == "incidence":
        np.maximum.at(answered_in, store.index("hyperedge"), hidden_in)

    def pieces() -> Pieces:
        for chosen, visible in _passes(wanted, answered_in, shown, hidden_in):
            for items, rows in forward.rows(visible, readout):
                yield items[chosen[items]], rows.cpu()[torch.from_numpy(chosen[items])]

    return in_order(_finite(pieces()), store.count(level), readout.width)


def _folds(pipeline: Pipeline, store: IncidenceStore, level: Level) -> NDArray[np.int8]:
    """The fold of each item of the labelled level, for answers at `level`. They divide hyperedges if the split does."""
    labelled, seed = pipeline.task.level, pipeline.seed + 1
    if level == "incidence" and pipeline.settings.training.split_within:
        return (incidence_hashes(store, seed, np.arange(store.count(level))) % np.uint64(FOLDS)).astype(np.int8)
    side, unit = units_of(store, labelled)
    return (id_hashes(store, side, seed) % np.uint64(FOLDS)).astype(np.int8)[unit]


def _passes(
    wanted: Mask, answered_in: NDArray[np.int8], shown: Mask, hidden_in: NDArray[np.int8]
) -> Iterator[tuple[Mask, Mask]]:
    """The items to answer and the labels to show: first with all labels, and then without each fold."""
    for fold in range(_NO_FOLD, FOLDS):
        if (items := wanted & (answered_in == fold)).any():
            yield items, shown if fold == _NO_FOLD else shown & (hidden_in != fold)


def _finite(pieces: Pieces) -> Pieces:
    for items, rows in pieces:
        if not rows.isfinite().all():
            raise HedgerowError("The outputs are not finite. Check the features for huge values, or train again.")
        yield items, rows


def in_units_of(store: IncidenceStore, level: Level, items: Indices) -> Mask:
    """Some items, and for incidences all others of their hyperedges."""
    return np.asarray((count_per_unit(store, level, mask_of(store.count(level), items)) > 0)[units_of(store, level)[1]])


def mask_of(count: int, items: Indices) -> Mask:
    mask = np.zeros(count, bool)
    mask[items] = True
    return mask


def rows_of(chunks: Iterable[tuple[Indices, Tensor]], items: Indices) -> Tensor:
    """The rows for `items`, which may be in any order and repeat."""
    found, rows = zip(*chunks, strict=True)
    return torch.cat(rows)[np.searchsorted(np.concatenate(found), items)]
