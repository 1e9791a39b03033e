"""A trained network's rows for the items of a store: in one batch if that fits, and otherwise layer by layer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.store import IncidenceStore
from .._data.table import LEVELS, Indices, Level
from .._nn.batch import Batch, Outline
from .._nn.readouts import Readout
from .._nn.sparse import Features, append_columns, as_features
from .._sampling.cutter import Cutter
from .._sampling.layerwise import Layerwise
from .hardware import expect_changing_shapes
from .memory import Estimate

if TYPE_CHECKING:
    from .pipeline import Inputs, Lookups, Pipeline

Mask = NDArray[np.bool_]
Pieces = Iterator[tuple[Indices, Tensor]]
# With fewer rows in a part the overhead shows, and with more on a CPU the cache misses do.
_LEAST_ROWS, _MOST_ROWS = 2**10, {"cpu": 2**17, "cuda": 2**23}


class Forward:
    """Evaluates in float32, so that the results agree across machines. They come in pieces, in no order."""

    def __init__(
        self, pipeline: Pipeline, store: IncidenceStore, device: torch.device, lookups: Lookups | None = None
    ) -> None:
        self.pipeline, self.store, self.device = pipeline, store, device
        self.network = pipeline.network.to(device).eval()
        self.lookups = pipeline.lookups(store) if lookups is None else lookups
        estimate, self.layerwise = Estimate(pipeline, store, self.lookups, device), None
        if not estimate.fits(estimate.predicting) and not pipeline.obstacle_to_sampling():
            expect_changing_shapes()
            most = _MOST_ROWS.get(device.type, _MOST_ROWS["cpu"])
            rows = max(_LEAST_ROWS, min(most, estimate.incidences_within(0.1, estimate.predicting)))
            self.layerwise = Layerwise(Cutter(store, self.network.model.virtual), rows)

    def outputs(self, wanted: Mask, shown: Mask) -> Pieces:
        """The `wanted` items and their outputs, with the labels of the `shown` items as inputs."""
        for items, rows in self.rows(shown, self.network.readout):
            kept = wanted[items]
            with torch.no_grad():
                outputs = self.network.head(rows[torch.from_numpy(kept).to(self.device)])
            yield items[kept], outputs.cpu()

    @torch.no_grad()
    def rows(self, shown: Mask, readout: Readout) -> Pieces:
        """All items of the readout's level and what it reads for them, on the device."""
        model, level = self.network.model, readout.level
        if self.layerwise is None:
            batch = self.pipeline.showing(self._inputs, torch.from_numpy(shown).to(self.device))
            states = model(attrs.evolve(batch, read=readout.rows(batch)))
            yield np.arange(batch.counts[level]), readout(states, batch)
            return
        of_labels = self.pipeline.label_lookups(self.store, shown)

        def batch_of(outline: Outline) -> Batch:
            def features(at: Level) -> Features:
                assert outline.items is not None
                rows, x = outline.items[at], None
                if at in self.lookups:
                    x = as_features(self.lookups[at](rows), self.device, model.takes_sparse)
                x = append_columns(x, of_labels[at](rows).to(self.device)) if at in of_labels else x
                assert x is not None
                return x

            on_demand = _OnDemand([at for at in LEVELS if at in self.lookups or at in of_labels], features)
            return Batch.build(outline, on_demand, self.device, self.pipeline.settings.training.backend)

        for states, batch in self.layerwise.run(model.steps(), level, model.width, batch_of):
            assert batch.items is not None
            yield batch.items[level], readout(states, batch)

    @cached_property
    def _inputs(self) -> Inputs:
        return self.pipeline.inputs(self.store, self.device, self.lookups)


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
