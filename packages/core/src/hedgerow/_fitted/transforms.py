"""A run's transforms, and the features that they make together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import partial

import attrs
import numpy as np
import torch
from torch import Tensor

from .._base.errors import PluginError
from .._base.plugins import find
from .._data.clock import Clock
from .._data.later_part import earlier_than, whole_nodes
from .._data.past import Timeline
from .._data.store import IncidenceStore
from .._data.table import LEVELS, Indices, Level, Mask, Matrix
from .._data.transform import FeatureMaker, Lookup, Lookups, Transform
from .._nn.batch import Batch
from .._nn.past import StoredPast
from .._nn.step_transform import Known, StepTransform, TensorLookup
from .._nn.transfers import sent
from .._tasks.task import Task, target_lookup
from .settings import Settings


@attrs.frozen(eq=False)
class Transforms:
    """By name: those that work before training, and those that work in every step on the labels that it shows."""

    static: Mapping[str, Transform]
    per_step: Mapping[str, StepTransform]
    clock: Clock | None = None

    @classmethod
    def of(cls, settings: Settings, clock: Clock | None = None) -> Transforms:
        made = {name: find("transforms", name)(**settings.options[name]) for name in settings.training.transforms}
        for transform in made.values():
            transform.clock = clock
        per_step = {name: transform for name, transform in made.items() if isinstance(transform, StepTransform)}
        return cls({name: transform for name, transform in made.items() if name not in per_step}, per_step, clock)

    def all(self) -> dict[str, FeatureMaker]:
        return {**self.static, **self.per_step}

    def lookups(self, store: IncidenceStore) -> Lookups:
        """For each level, a function from some rows to their ready features and the transforms', side by side."""
        parts = {level: [x.__getitem__] if (x := store.table(level).features) is not None else [] for level in LEVELS}
        for name, transform in self.static.items():
            try:
                made = transform.lookups(store)
            except PluginError as error:
                raise PluginError(f"The transform {name!r} is at fault. {error}") from error
            for level, look_up in made.items():
                parts[level].append(look_up)
        joined = {level: partial(_side_by_side, of_level) for level, of_level in parts.items() if of_level}
        return {level: look_up for level, look_up in joined.items() if look_up(np.zeros(0, np.int64)).shape[1]}

    def with_labels(self, batch: Batch, store: IncidenceStore, task: Task, targets: Tensor, shown: Tensor) -> Batch:
        """A whole store's batch, with the labels of the `shown` items as inputs."""
        made = self.host_columns(store, task, shown)
        return self.with_columns(
            batch,
            task.level,
            lambda: shown_labels(task.as_inputs(targets), shown),
            {key: sent(x, batch.device) for key, x in made.items()},
        )

    def host_columns(self, store: IncidenceStore, task: Task, shown: Tensor) -> dict[Hashable, Tensor]:
        """The first half of that: by name and level, the columns of the transforms that have `lookups` alone."""
        columns: dict[Hashable, Tensor] = {}
        for name, transform in self.per_step.items():
            if _works_on_host(transform):
                lookups = transform.lookups(store, task.level, _known_in(store, task, shown.cpu().numpy()))
                columns |= {(name, at): look_up(np.arange(store.count(at))) for at, look_up in lookups.items()}
        return columns

    def with_columns(
        self, batch: Batch, level: Level, known: Callable[[], tuple[Tensor, Tensor]], made: Mapping[Hashable, Tensor]
    ) -> Batch:
        """The second half, once what the first `made` is on the device."""
        columns: list[Mapping[Level, Tensor]] = []
        for name, transform in self.per_step.items():
            if _works_on_host(transform):
                columns.append({at: made[name, at] for at in LEVELS if (name, at) in made})
            else:
                columns.append(transform.features(batch, level, *known()))
        return batch.with_columns(*columns) if columns else batch

    def timeline(self, store: IncidenceStore, task: Task, shown: Mask) -> Timeline | None:
        """What each incidence may look at within its node, if the model has to keep to the past."""
        if self.clock is None or task.shows_only_the_past:
            return None
        return (
            Timeline.of_labels(store, self.clock, task.level, shown).with_relations(store, self.clock)
            if self.per_step
            else Timeline.of(store, self.clock)
        )

    def past_adder(self, store: IncidenceStore, task: Task, shown: Mask) -> Callable[[Batch], Batch]:
        """A function that gives any batch of the store its `by_node.past`."""
        timeline, known = self.timeline(store, task, shown), _known_in(store, task, shown)

        def add_past(batch: Batch) -> Batch:
            if timeline is None:
                return batch
            rows = batch.items["incidence"] if batch.items else np.arange(batch.counts["incidence"])
            items = rows if task.level == "incidence" else store.index("hyperedge")[rows]
            labels = known(items)[0] if self.per_step else torch.zeros(len(rows), 0)
            if earlier := earlier_than(store):
                own = whole_nodes(store)[rows], batch.by_node.index, timeline.take(rows), labels
                return attrs.evolve(batch, by_node=batch.by_node.looking_at(lambda: StoredPast.after(earlier, *own)))
            return attrs.evolve(batch, by_node=batch.by_node.with_past(timeline.take(rows), labels))

        return add_past

    def label_lookups(self, store: IncidenceStore, task: Task, shown: Mask) -> Mapping[Level, TensorLookup]:
        """Functions from some rows to the columns that `with_labels` would add for them."""
        known, parts = _known_in(store, task, shown), defaultdict[Level, list[TensorLookup]](list)

        def side_by_side(level: Level, rows: Indices) -> Tensor:
            return torch.cat([look_up(rows) for look_up in parts[level]], 1)

        for transform in self.per_step.values():
            for level, look_up in transform.lookups(store, task.level, known).items():
                parts[level].append(look_up)
        return {level: partial(side_by_side, level) for level in parts}


def _known_in(store: IncidenceStore, task: Task, shown: Mask) -> Known:
    targets = target_lookup(task, store)
    return lambda items: shown_labels(task.as_inputs(targets(items)), torch.from_numpy(shown[items]))


def shown_labels(labels: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
    """This is the only way in for a label."""
    return labels.where(shown[:, None], 0), shown[:, None].float()


def _works_on_host(transform: StepTransform) -> bool:
    return type(transform).features is StepTransform.features


def _side_by_side(lookups: list[Lookup], rows: Indices) -> Matrix:
    parts = [look_up(rows) for look_up in lookups]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.hstack(parts, dtype=np.float32)
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr", dtype=np.float32)
