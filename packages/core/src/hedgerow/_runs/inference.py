"""Outputs for chosen items, with no item ever shown its own label."""

from collections.abc import Iterable
from contextlib import nullcontext

import attrs
import numpy as np
import torch
from torch import Tensor

from .._data.hashing import id_hashes
from .._data.splits import units_of
from .._data.store import IncidenceStore
from .._data.table import Indices, Level
from .._plugins import find
from .._sampling.shelves import in_order
from .._training.forward import Forward, Mask, Pieces
from .._training.hardware import reusing_memory
from .._training.pipeline import Pipeline

FOLDS = 5


def outputs_for(
    pipeline: Pipeline, store: IncidenceStore, device: torch.device, requests: list[tuple[Mask, Mask]]
) -> Pieces:
    """Chunks of items in their order, with their outputs. A request is the items wanted, and those they may be shown.

    Wanted items whose labels are among those are hidden a fold at a time.
    """
    return in_order(_pieces(pipeline, store, device, requests), store.count(pipeline.task.level), pipeline.task.outputs)


def _pieces(
    pipeline: Pipeline, store: IncidenceStore, device: torch.device, requests: list[tuple[Mask, Mask]]
) -> Pieces:
    forward = Forward(pipeline, store, device)
    if not pipeline.step_transforms:
        wanted = np.logical_or.reduce([wanted for wanted, _ in requests])
        yield from forward.outputs(wanted, np.zeros_like(wanted))
        return
    side, unit = units_of(store, pipeline.task.level)
    fold = (id_hashes(store, side, pipeline.seed + 1) % np.uint64(FOLDS)).astype(np.uint8)
    with nullcontext() if forward.layerwise else reusing_memory():
        for wanted, known in requests:
            if (items := wanted & ~known).any():
                yield from forward.outputs(items, known)
            for k in range(FOLDS):
                if (items := wanted & known & (fold == k)[unit]).any():
                    yield from forward.outputs(items, known & ~items)


def embeddings(pipeline: Pipeline, store: IncidenceStore, device: torch.device, shown: Mask, level: Level) -> Pieces:
    """The rows that the head would read at any level, in chunks of items in their order."""
    forward, model, readout = Forward(pipeline, store, device), pipeline.network.model, pipeline.network.readout
    if level != pipeline.schema.level:
        name = model.default_readout(level)
        untrained = {"hidden": False} if name == "join" else {}
        readout = find("readouts", name)(attrs.evolve(pipeline.schema, level=level), model, **untrained)
    pieces = ((items, rows.cpu()) for items, rows in forward.rows(shown, readout))
    return in_order(pieces, store.count(level), readout.width)


def rows_of(chunks: Iterable[tuple[Indices, Tensor]], items: Indices) -> Tensor:
    """The rows for `items`, which may be in any order and repeat."""
    found, rows = zip(*chunks, strict=True)
    return torch.cat(rows)[np.searchsorted(np.concatenate(found), items)]
