"""A trained run's tables and scores, for its own data or for new data."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from .._base.plugins import find
from .._data.frames import frame_of, typed_labels
from .._data.new_data import Joined
from .._data.relations import Relations
from .._data.splits import Split
from .._data.store import IncidenceStore
from .._data.table import NO_SPLIT, SPLITS, TRAIN, Indices, Level, Mask, mask_of
from .._fitted.blend import Blend
from .._fitted.fitted import Fitted
from .._fitted.inputs import Inputs
from .._fitted.outputs import finite_outputs, ordered_outputs, rows_of
from .._nn.network import Network
from .._tasks.folds import queries_by_fold
from .._tasks.query import Query, RunData
from .consistent import Consistent

_PART_NAMES = np.array([*SPLITS, "unlabelled", "unused"], object)
_WIDEST_TO_ORDER = 64


def asked(store: IncidenceStore, joined: Joined | None, level: Level) -> Mask:
    """The items of the joined store, or else of the run's own, that get a row: those of the main table."""
    return mask_of(store.count(level), joined.main_rows(level)) if joined else Relations(store).is_main(level).copy()


def predictions(
    inputs: Inputs,
    data: RunData,
    joined: Joined | None,
    wanted: Mask,
    shape: Mapping[str, Any],
    consistent: bool = False,
) -> Iterator[pd.DataFrame]:
    """The table of those `wanted` items of the inputs' store that the new data names, or else of all of them."""
    fitted, task = inputs.fitted, inputs.fitted.task
    parts = None if joined else _parts(fitted, data)
    if consistent:
        pieces = _decided(Consistent.of(inputs, data, joined, shape), joined, wanted)
    else:
        pieces = _predicted(inputs, task.queries(data, joined, wanted), joined, wanted, shape)
    for items, found in pieces:
        columns = {
            name: typed_labels(data.store, task.level, values) if name.startswith("prediction") else values
            for name, values in found.items()
        }
        yield _frame(data, joined, task.level, items, columns, parts)


def _decided(labelling: Consistent, joined: Joined | None, wanted: Mask) -> Iterator[tuple[Indices, Mapping[str, Any]]]:
    for items, rows in _in_given_order(labelling.rows(wanted), joined, "incidence", wanted):
        yield items, labelling.columns(joined.rows["incidence"][items] if joined else items, rows)


def _predicted(
    inputs: Inputs, queries: Iterable[Query], joined: Joined | None, wanted: Mask, shape: Mapping[str, Any]
) -> Iterator[tuple[Indices, Mapping[str, Any]]]:
    """Items in their order with the task's columns. Wide outputs become those first, which are far smaller."""
    fitted, task = inputs.fitted, inputs.fitted.task
    if task.outputs <= _WIDEST_TO_ORDER or not wanted.any():
        chunks = ordered_outputs(fitted, inputs, queries, len(wanted), task.outputs)
        for items, outputs in _in_given_order(chunks, joined, task.level, wanted):
            yield items, task.predictions(outputs, **shape)
        return
    pieces = [(items, task.predictions(rows, **shape)) for items, rows in finite_outputs(fitted, inputs, queries)]
    found = np.concatenate([items for items, _ in pieces])
    order = np.argsort(found)
    for items, places in _in_given_order(iter([(found[order], torch.from_numpy(order))]), joined, task.level, wanted):
        yield items, {name: np.concatenate([x[name] for _, x in pieces])[places.numpy()] for name in pieces[0][1]}


def embeddings(inputs: Inputs, data: RunData, joined: Joined | None, level: Level) -> Iterator[pd.DataFrame]:
    """The rows that a head would read at any level, with the training labels shown."""
    fitted, store, task = inputs.fitted, inputs.store, inputs.fitted.task
    model, readout = fitted.network.model, fitted.network.readout
    schema = attrs.evolve(fitted.schema, level=level)
    if level != readout.level:
        readout_class: Any = find("readouts", model.default_readout(level))
        readout = readout_class.untrained(schema, model)
    network = Network(model, schema, readout.width, readout, nn.Identity())
    headless = attrs.evolve(fitted, network=network, blend=Blend())
    wanted = asked(store, joined, level)
    shown = np.pad(data.split == TRAIN, (0, store.count(task.level) - len(data.split)))
    if data.clock and joined:  # each row sees earlier labels alone, and the latest tell the most
        shown = task.labels(store).codes >= 0
    queries: Iterable[Query] = queries_by_fold(data, store, task.level, shown, level, wanted)
    chunks = ordered_outputs(headless, inputs, queries, len(wanted), readout.width)
    parts = None if joined else _parts_at(level, fitted, data)
    for items, rows in _in_given_order(chunks, joined, level, wanted):
        yield _frame(data, joined, level, items, {f"embedding_{i}": x for i, x in enumerate(rows.numpy().T)}, parts)


def _in_given_order(
    chunks: Iterator[tuple[Indices, Tensor]], joined: Joined | None, level: Level, wanted: Mask
) -> Iterable[tuple[Indices, Tensor]]:
    """Rows by the items of the new data, where there is any, and not by those of the joined store."""
    if joined is None:
        return chunks
    items = np.flatnonzero(wanted[joined.rows[level]] & Relations(joined.source).is_main(level))
    return [(items, rows_of(chunks, joined.rows[level][items]))]


def _frame(
    data: RunData, joined: Joined | None, level: Level, items: Indices, columns: dict[str, Any], parts: Split | None
) -> pd.DataFrame:
    if parts is not None:
        columns["split"] = _PART_NAMES[parts[items]]
    return frame_of(joined.source if joined else data.store, level, items, columns)


def _parts(fitted: Fitted, data: RunData) -> Split:
    """For each item of the training data, its place in `_PART_NAMES`."""
    is_blank = fitted.task.labels(data.store).codes < 0
    is_unlabelled = is_blank & (data.split == NO_SPLIT) & ~is_blank.all()
    return np.where(is_unlabelled, np.int8(len(SPLITS)), data.split)


def _parts_at(level: Level, fitted: Fitted, data: RunData) -> Split | None:
    """Likewise at any level whose items have labels to call their own. Of several, the first part counts."""
    labelled, parts = fitted.task.level, _parts(fitted, data)
    if level == labelled:
        return parts
    if level == "incidence" and labelled != "incidence":
        return parts[data.store.index(labelled)]
    if level == "hyperedge" and labelled == "incidence":
        first = np.full(data.store.count(level), len(SPLITS), np.int8)
        np.minimum.at(first, data.store.index("hyperedge"), parts % len(_PART_NAMES))
        return first
    return None
