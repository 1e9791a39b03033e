"""A store as a fitted network takes it: as one batch, or part by part."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._base.errors import HedgerowError
from .._data.later_part import earlier_than
from .._data.store import SIDES, IncidenceStore
from .._data.table import LEVELS, Level, Mask
from .._data.transform import Lookups
from .._nn.batch import Batch, Outline
from .._nn.hardware import expect_changing_shapes, free_bytes
from .._nn.sparse import Features, append_columns, as_features
from .._sampling.layerwise import Layerwise
from .._sampling.outliner import Outliner
from .fitted import Fitted
from .memory import Estimate

# With fewer rows in a part the overhead shows, and with more on a CPU the cache misses do.
_LEAST_ROWS, _MOST_ROWS = 2**10, {"cpu": 2**17, "cuda": 2**23}


class Inputs:
    """Each form is made when it is first needed, and then kept."""

    def __init__(
        self, fitted: Fitted, store: IncidenceStore, device: torch.device, lookups: Lookups | None = None
    ) -> None:
        if fitted.network.model.tied and any(store.count(side) != fitted.schema.counts[side] for side in SIDES):
            raise HedgerowError(
                f"The model {fitted.settings.training.model!r} is tied to the hypergraph that it was trained on, "
                "and this data has new nodes or hyperedges. Train it on all the data, or use the default model."
            )
        self.fitted, self.store, self.device = fitted, store, device
        self._last: tuple[Mask | Tensor | None, Batch] | None = None
        if lookups is not None:
            self.lookups = lookups

    def of(self, store: IncidenceStore) -> Inputs:
        """These, or else those of another store."""
        return self if store is self.store else Inputs(self.fitted, store, self.device)

    @cached_property
    def lookups(self) -> Lookups:
        return self.fitted.transforms.lookups(self.store)

    @cached_property
    def batch(self) -> Batch:
        """The whole store on the device, before any label is shown."""
        model = self.fitted.network.model
        return Batch.of(
            self.store,
            model.virtual,
            features={level: look_up(np.arange(self.store.count(level))) for level, look_up in self.lookups.items()},
            device=self.device,
            keep_sparse=model.takes_sparse,
            backend=self.fitted.settings.training.backend,
        )

    @property
    def is_on_device(self) -> bool:
        return "batch" in vars(self)

    @cached_property
    def layerwise(self) -> Layerwise | None:
        """The way through the store, if one batch would not fit and there is another."""
        if self.is_on_device or earlier_than(self.store) or self.fitted.obstacle_to_sampling():
            return None
        estimate = Estimate(self.fitted, self.store, self.lookups, self.device)
        estimate.room = min(estimate.room, free_bytes(self.device))  # the run's own limit may be another machine's
        if estimate.fits(estimate.predicting):
            return None
        expect_changing_shapes()
        most = _MOST_ROWS.get(self.device.type, _MOST_ROWS["cpu"])
        rows = max(_LEAST_ROWS, min(most, estimate.incidences_within(0.1, estimate.predicting)))
        return Layerwise(Outliner(self.store, self.fitted.network.model.virtual), rows)

    def showing(self, shown: Mask | Tensor | None) -> Batch:
        """The whole store, with the labels of the `shown` items as inputs."""
        transforms, task = self.fitted.transforms, self.fitted.task
        if not transforms.per_step and not transforms.clock:
            return self.batch
        if self._last is None or not _are_equal(self._last[0], shown):  # under a clock, every step shows the same
            is_shown = torch.as_tensor(self._or_nothing(shown), device=self.device)
            batch = transforms.with_labels(self.batch, self.store, task, self._targets, is_shown)
            if not transforms.clock:
                return batch
            self._last = shown, transforms.past_adder(self.store, task, is_shown.cpu().numpy())(batch)
        return self._last[1]

    def parts_showing(self, shown: Mask | Tensor | None) -> Callable[[Outline], Batch]:
        """Likewise, a function from any part of the store to its batch."""
        fitted, is_shown = self.fitted, np.asarray(self._or_nothing(shown))
        of_labels = fitted.transforms.label_lookups(self.store, fitted.task, is_shown)
        add_past = fitted.transforms.past_adder(self.store, fitted.task, is_shown)
        levels = [level for level in LEVELS if level in self.lookups or level in of_labels]

        def batch_of(outline: Outline) -> Batch:
            def features(level: Level) -> Features:
                assert outline.items is not None
                rows, x = outline.items[level], None
                if level in self.lookups:
                    x = as_features(self.lookups[level](rows), self.device, fitted.network.model.takes_sparse)
                if level in of_labels:
                    x = append_columns(x, of_labels[level](rows).to(self.device))
                assert x is not None
                return x

            backend = fitted.settings.training.backend
            return add_past(Batch.build(outline, _OnDemand(levels, features), self.device, backend))

        return batch_of

    def _or_nothing(self, shown: Mask | Tensor | None) -> Mask | Tensor:
        return np.zeros(self.store.count(self.fitted.task.level), bool) if shown is None else shown

    @cached_property
    def _targets(self) -> Tensor:
        return self.fitted.task.targets(self.fitted.task.labels(self.store)).to(self.device)


def _are_equal(one: Mask | Tensor | None, other: Mask | Tensor | None) -> bool:
    return one is other or (
        isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and np.array_equal(one, other)
    )


class _OnDemand(Mapping[Level, Features]):
    """Most passes read no features, and they are the dearest part of a batch."""

    def __init__(self, levels: list[Level], make: Callable[[Level], Features]) -> None:
        self.levels, self.make, self.made = levels, make, dict[Level, Features]()

    def __getitem__(self, level: Level) -> Features:
        if level in self.levels and level not in self.made:
            self.made[level] = self.make(level)
        return self.made[level]

    def __contains__(self, level: object) -> bool:
        return level in self.levels

    def __iter__(self) -> Iterator[Level]:
        return iter(self.levels)

    def __len__(self) -> int:
        return len(self.levels)
