"""Full batches whose work on the device is the same in every step, so that it can be replayed."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import partial

import torch
from torch import Tensor

from .._data.table import TRAIN
from .._fitted.inputs import Inputs
from .._fitted.transforms import shown_labels
from .._nn.seeding import CPU
from .._nn.transfers import sent
from .._tasks.masking import Masker
from .._tasks.padding import bears_padding, padded, padded_loss, padding_weight
from .._tasks.query import Query, RunData
from .._tasks.task import defines
from .example import Example

Drawn = Mapping[Hashable, Tensor]


class SteadyBatches:
    """A step in two halves. `draw` makes all that differs between steps on the host, and `example` does the rest."""

    @staticmethod
    def of(inputs: Inputs, data: RunData) -> SteadyBatches | None:
        """None if the task draws its own examples, which may be anything."""
        if defines(inputs.fitted.task, "examples"):
            return None
        return _HidingLabels(inputs, data) if data.hides_labels else _AlwaysTheSame(inputs, data)

    def draw(self) -> Drawn:
        """Host tensors, drawn with torch's generator. Their shapes are nearly always the same."""
        raise NotImplementedError

    def example(self, drawn: Drawn) -> Example:
        """From those tensors on the device."""
        raise NotImplementedError


class _AlwaysTheSame(SteadyBatches):
    def __init__(self, inputs: Inputs, data: RunData) -> None:
        query = inputs.fitted.task.examples(data, inputs.device)()
        inputs = inputs.of(query.store)
        self._example = Example.of(query, inputs.showing(query.shown), inputs)

    def draw(self) -> Drawn:
        return {}

    def example(self, drawn: Drawn) -> Example:
        return self._example


class _HidingLabels(SteadyBatches):
    """The number of hidden items varies, so they are padded, if the task's loss allows that."""

    def __init__(self, inputs: Inputs, data: RunData) -> None:
        task = self.task = inputs.fitted.task
        self.inputs, self.transforms, self.draw_query = inputs, inputs.fitted.transforms, task.examples(data, CPU)
        targets = task.targets(task.labels(data.store))
        self.labels = sent(task.as_inputs(targets), inputs.device)
        self.length = Masker(data, task.level, CPU).padded_length()
        if not bears_padding(task, targets[torch.from_numpy(data.split == TRAIN)]):
            self.length = 0

    def draw(self) -> Drawn:
        query = self.draw_query()
        items, shown = torch.as_tensor(query.items), torch.as_tensor(query.shown)
        drawn: dict[Hashable, Tensor] = {"items": items, "targets": query.targets, "shown": shown}
        if self.length:
            length = max(self.length, len(items))
            drawn |= {"items": padded(items, length), "targets": padded(query.targets, length)}
            drawn["is_real"] = torch.arange(length) < len(items)
            drawn["weight"] = padding_weight(self.task, query.targets, length)
        return {**drawn, **self.transforms.host_columns(query.store, self.task, shown)}

    def example(self, drawn: Drawn) -> Example:
        known = partial(shown_labels, self.labels, drawn["shown"])
        batch = self.transforms.with_columns(self.inputs.batch, self.task.level, known, drawn)
        example = Example.of(Query(self.inputs.store, drawn["items"], targets=drawn["targets"]), batch, self.inputs)
        if not self.length:
            return example
        return example._replace(loss=partial(padded_loss, self.task, drawn["is_real"], drawn["weight"]))
