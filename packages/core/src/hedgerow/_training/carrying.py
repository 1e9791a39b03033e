"""Fitting anew on more labels, and carrying a trained network's weights to the columns that they now belong to."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from .._data.chunks import chunks
from .._data.hashing import id_hashes
from .._data.parts import part_of
from .._data.store import IncidenceStore
from .._data.table import TRAIN, Categorical, Level, Mask
from .._fitted.fitted import Fitted
from .._fitted.inputs import Inputs
from .._nn.coded_head import CodedHead
from .._nn.item_features import ItemFeatures
from .._nn.model import Schema
from .._tasks.query import RunData
from .._tasks.task import Task, items_within, target_lookup
from .column_map import ColumnMap

log = logging.getLogger("hedgerow")
_MOST_INCIDENCES, _MOST_LABELS = 2**18, 2**16
_VALUES_AT_ONCE = 2**22
# A share of the run's own, and the least. A new class has all to learn.
_EPOCHS, _EPOCHS_FOR_NEW_OUTPUTS = (1 / 15, 10), (1 / 3, 40)
_SHARE_OF_LR = 0.5
# For each weight by name, what some of its axes stand for.
Axes = dict[str, dict[int, ColumnMap]]


def short_course(old: Fitted, new: Fitted) -> dict[str, Any]:
    """The settings for going on from trained weights. The rate falls to zero, since a refit keeps its last step."""
    settings = new.settings.training
    share, least = _EPOCHS_FOR_NEW_OUTPUTS if set(_outputs(new)) - set(_outputs(old)) else _EPOCHS
    epochs = max(math.ceil(share * settings.epochs), min(settings.epochs, least))
    return {"epochs": epochs, "lr": _SHARE_OF_LR * settings.lr, "schedule": "cosine"}


def _outputs(fitted: Fitted) -> Sequence[object]:
    names: Sequence[object] = fitted.task.state.get("classes", range(fitted.task.outputs))
    return names


def carried_on(old: Fitted, data: RunData, device: torch.device) -> Inputs:
    """The inputs of a new fit to the data's training part, whose network gives nearly the outputs of the old one."""
    store, split = old.task.fitting_data(data)
    new, lookups = Fitted.fit(attrs.evolve(old.settings, training=data.settings), store, split, data.clock)
    inputs = Inputs(new, store, device, lookups)
    if old.network.state_dict():
        sample, shown = _sample(old, store, _known_to_both(old.task, new.task, store, split == TRAIN))
        read = _input_axes(Inputs(old, sample, device), Inputs(new, store, device, lookups).of(sample), shown)
        _carry(old.network, new.network, read, _output_axes(old, new, sample, shown))
    return inputs.of(data.store)


def _known_to_both(old: Task, new: Task, store: IncidenceStore, items: Mask) -> Mask:
    """Those of the items that have no new class. It would make columns differ that mean the same."""
    labels = new.labels(store)
    if not old.unknown_classes(labels[np.flatnonzero(items)]):
        return items
    each = Categorical(np.arange(len(labels.categories)), labels.categories)
    before, after = old.targets(each), new.targets(each)
    is_known = [
        old.as_outputs(before[some]).sum(1) == new.as_outputs(after[some]).sum(1)
        for some in chunks(len(each), items_within(new, _VALUES_AT_ONCE))
    ]
    return np.asarray(items & torch.cat(is_known).numpy()[labels.codes])


def _sample(fitted: Fitted, store: IncidenceStore, shown: Mask) -> tuple[IncidenceStore, Mask]:
    """A part of the store that is small enough for one batch."""
    share = _MOST_INCIDENCES / store.count("incidence")
    if share >= 1 or fitted.obstacle_to_sampling() or fitted.network.model.tied:
        return store, shown
    order = np.argsort(id_hashes(store, "hyperedge", 0))
    hyperedges = np.sort(order[: math.ceil(share * len(order))])
    nodes = np.unique(store.index("node")[store.incidences_of("hyperedge", hyperedges).order])
    part, incidences = part_of(store, hyperedges, nodes)
    return part, shown[{"node": nodes, "hyperedge": hyperedges, "incidence": incidences}[fitted.task.level]]


def _input_axes(old: Inputs, new: Inputs, shown: Mask) -> Axes:
    """An axis reads some columns if it grows with them, which holds for any model."""
    schema, axes = new.fitted.schema, defaultdict[str, dict[int, ColumnMap]](dict)
    before, after = _features(old, shown), _features(new, shown)
    wider = [
        (
            attrs.evolve(schema, features={**schema.features, level: schema.features[level] + 1}),
            ColumnMap.by_values(before[level], after[level]),
        )
        for level in schema.features
        if level in before
    ]
    if schema.label_width:
        labels = _label_columns(old.fitted, new.fitted, new.store, shown)
        wider.append((attrs.evolve(schema, label_width=schema.label_width + 1), labels))
    for other, columns in wider:
        for name, axis in _growing_axes(new.fitted, other):
            axes[name][axis] = columns
    return axes


def _features(inputs: Inputs, shown: Mask) -> dict[Level, ItemFeatures]:
    batch = inputs.showing(shown)
    return {
        level: ItemFeatures.of(attrs.evolve(batch, features={level: x}), level, np.arange(batch.counts[level]))
        for level, x in batch.features.items()
    }


def _label_columns(old: Fitted, new: Fitted, store: IncidenceStore, shown: Mask) -> ColumnMap:
    """Those that stand for a label among the inputs."""
    items = np.flatnonzero(shown)
    items = items[np.unique(new.task.labels(store).codes[items], return_index=True)[1][:_MOST_LABELS]]
    before, after = (one.task.as_inputs(target_lookup(one.task, store)(items)).numpy() for one in (old, new))
    return ColumnMap.by_values(ItemFeatures([before]), ItemFeatures([after]))


def _growing_axes(fitted: Fitted, wider: Schema) -> Iterator[tuple[str, int]]:
    others = fitted.rebuilt_for(wider).network.state_dict()
    for name, weight in fitted.network.state_dict().items():
        if name in others:
            yield from ((name, axis) for axis, size in enumerate(weight.shape) if others[name].shape[axis] == size + 1)


def _output_axes(old: Fitted, new: Fitted, store: IncidenceStore, shown: Mask) -> Axes:
    """The head's last layer has a row for each output. Before it, a coded head has one for each column of a code."""
    head, names = new.network.head, {weight: name for name, weight in new.network.named_parameters()}
    rows = dict.fromkeys(_last_weights(head), ColumnMap.by_names(_outputs(old), _outputs(new)))
    if isinstance(head, CodedHead) and isinstance(old.network.head, CodedHead):
        rows |= dict.fromkeys(_last_weights(head.narrow), _label_columns(old, new, store, shown))
    return {names[weight]: {0: columns} for weight, columns in rows.items()}


def _last_weights(module: nn.Module) -> list[nn.Parameter]:
    """Its own, or else those of its last part that has any."""
    own = list(module.parameters(recurse=False))
    return own or next(filter(None, map(_last_weights, reversed(list(module.children())))), [])


def _carry(old: nn.Module, new: nn.Module, read: Axes, written: Axes) -> None:
    """A weight with no counterpart of its shape stays as it was drawn."""
    trained, drawn = old.state_dict(), new.state_dict()
    carried = {
        name: weight
        for name in drawn.keys() & trained.keys()
        if (weight := _reshaped(trained[name].cpu(), drawn[name], read.get(name, {}), written.get(name, {})))
        is not None
    }
    new.load_state_dict(carried, strict=False)
    if left := sorted(drawn.keys() - carried.keys()):
        log.info("%d of the network's %d tensors start afresh, such as %s.", len(left), len(drawn), left[0])


def _reshaped(
    weight: Tensor, drawn: Tensor, read: Mapping[int, ColumnMap], written: Mapping[int, ColumnMap]
) -> Tensor | None:
    """A matrix gives a new input no weight. A new output, or a new input's own gain, starts as it was drawn."""
    axes = {**written, **read}
    growth = [axes[axis].widths[1] - axes[axis].widths[0] if axis in axes else 0 for axis in range(weight.ndim)]
    if np.add(weight.shape, growth).tolist() != list(drawn.shape):
        return None
    for axis, columns in sorted(axes.items(), reverse=True):
        if weight.ndim <= axis or weight.shape[axis] < columns.widths[0]:
            continue
        rows = weight.movedim(axis, 0)
        is_mixed = axis in read and weight.ndim > 1
        weight = (columns.mixed(rows) if is_mixed else columns.moved(rows, drawn.movedim(axis, 0))).movedim(0, axis)
    return weight
