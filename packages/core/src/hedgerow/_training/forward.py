"""A trained network's exact rows for the items of a store.

They come from one batch if that fits, and otherwise layer by layer. A few items need only their neighbourhoods.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.splits import count_per_unit
from .._data.store import IncidenceStore
from .._data.table import LEVELS, Indices, Level
from .._nn.batch import Batch, Outline
from .._nn.readouts import Readout
from .._nn.sparse import Features, append_columns, as_features
from .._sampling.cutter import Cutter
from .._sampling.layerwise import Layerwise
from .._sampling.neighbourhoods import Neighbourhoods, Request
from .hardware import expect_changing_shapes, free_bytes
from .memory import Estimate

if TYPE_CHECKING:
    from .pipeline import Inputs, Lookups, Pipeline

Mask = NDArray[np.bool_]
Pieces = Iterator[tuple[Indices, Tensor]]
# With fewer rows in a part the overhead shows, and with more on a CPU the cache misses do.
_LEAST_ROWS, _MOST_ROWS = 2**10, {"cpu": 2**17, "cuda": 2**23}
# Below this many incidences, or above this share of the items, finding neighbourhoods costs more than it saves.
_LEAST_TO_NARROW, _FEW = 100_000, 0.01


class Forward:
    """Evaluates in float32, so that the results agree across machines. They come in pieces, in no order."""

    def __init__(
        self, pipeline: Pipeline, store: IncidenceStore, device: torch.device, lookups: Lookups | None = None
    ) -> None:
        pipeline.check_is_not_tied(store)
        self.pipeline, self.store, self.device = pipeline, store, device
        self.network = pipeline.network.to(device).eval()
        self.lookups = pipeline.lookups(store) if lookups is None else lookups
        estimate, self.layerwise = Estimate(pipeline, store, self.lookups, device), None
        estimate.room = min(estimate.room, free_bytes(device))  # the run's own limit may be another machine's
        if not estimate.fits(estimate.predicting) and not pipeline.obstacle_to_sampling():
            expect_changing_shapes()
            most = _MOST_ROWS.get(device.type, _MOST_ROWS["cpu"])
            rows = max(_LEAST_ROWS, min(most, estimate.incidences_within(0.1, estimate.predicting)))
            self.layerwise = Layerwise(Cutter(store, self.network.model.virtual), rows)

    def outputs(self, wanted: Mask, shown: Mask) -> Pieces:
        """The `wanted` items and their outputs, with the labels of the `shown` items as inputs."""
        readout, outline = self.network.readout, self._neighbourhoods(wanted)
        for items, rows in self.rows(shown, readout) if outline is None else self._rows_within(outline, shown):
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
        for states, batch in self.layerwise.run(model.steps(), level, model.width, self._batches_showing(shown)):
            assert batch.items is not None
            yield batch.items[level], readout(states, batch)

    def _neighbourhoods(self, wanted: Mask) -> Outline | None:
        """All that can affect the wanted items, if that is a small part of a large hypergraph."""
        whole, level = self.store.count("incidence"), self.pipeline.task.level
        is_worth_trying = whole >= _LEAST_TO_NARROW and wanted.mean() < _FEW and self.layerwise is None
        if not is_worth_trying or self.pipeline.obstacle_to_sampling():
            return None
        sampler = Neighbourhoods(self.store, level, [0] * self.network.hops, self.network.model.virtual)
        outline = sampler.outline(Request(np.flatnonzero(count_per_unit(self.store, level, wanted)), [0]))
        return outline if outline.counts["incidence"] < whole / 2 else None

    @torch.no_grad()
    def _rows_within(self, outline: Outline, shown: Mask) -> Pieces:
        assert outline.items is not None
        rows, _ = self.network.read(self._batches_showing(shown)(outline))
        yield outline.items[self.pipeline.task.level][: outline.seeds], rows

    def _batches_showing(self, shown: Mask) -> Callable[[Outline], Batch]:
        of_labels = self.pipeline.label_lookups(self.store, shown)

        def batch_of(outline: Outline) -> Batch:
            def features(at: Level) -> Features:
                assert outline.items is not None
                rows, x = outline.items[at], None
                if at in self.lookups:
                    x = as_features(self.lookups[at](rows), self.device, self.network.model.takes_sparse)
                x = append_columns(x, of_labels[at](rows).to(self.device)) if at in of_labels else x
                assert x is not None
                return x

            on_demand = _OnDemand([at for at in LEVELS if at in self.lookups or at in of_labels], features)
            return Batch.build(outline, on_demand, self.device, self.pipeline.settings.training.backend)

        return batch_of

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
