"""Sampling the neighbourhoods of some nodes or hyperedges, and loading them as batches."""

from __future__ import annotations

import math
import multiprocessing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch.utils.data import DataLoader, Dataset

from .._base.errors import HedgerowError
from .._data.past import Moments, Timeline
from .._data.splits import unit_side
from .._data.store import OPPOSITE, SIDES, Grouping, IncidenceStore, Side
from .._data.table import LEVELS, Indices, Level, Matrix
from .._data.transform import Lookup
from .._nn.batch import Batch, Outline, Virtual
from .._nn.reductions import Backend
from .._nn.sparse import as_features
from .outliner import Outliner

# Every member of a seed brings a neighbourhood, so one huge hyperedge would otherwise fill the memory.
_MOST_MEMBERS = 256


class Request(NamedTuple):
    """One sample: its seeds, and the numbers that fix its random choices."""

    seeds: Indices
    key: Sequence[int]


class Sample(NamedTuple):
    """A batch before it goes to its device."""

    outline: Outline
    features: Mapping[Level, Matrix]


class Neighbourhoods(Dataset[Sample]):
    """Samples of a store around seeds: nodes for node labels, and otherwise hyperedges.

    Hop by hop, each node or hyperedge that was newly reached adds a uniform draw of its incidences. The seeds come
    first in the batch. For incidence labels these are the members of the seed hyperedges, up to 256 of each.

    Args:
        store: The hypergraph. Only the rows that are drawn are read.
        level: The labelled level.
        fanout: The most incidences that a segment adds, for each hop. 0 takes them all, and -1 ends the sample.
        virtual: The virtual incidences that the model needs.
        features: For each level, a function from rows to their features. By default, the store's ready ones,
            which its columns are not: `Encoders.lookups` has those too.
        timeline: Under a clock. A hop within nodes then adds a row from each of the last moments before each new row.
    """

    def __init__(
        self,
        store: IncidenceStore,
        level: Level,
        fanout: Sequence[int],
        virtual: Virtual | None = None,
        features: Mapping[Level, Lookup] | None = None,
        timeline: Timeline | None = None,
    ) -> None:
        if min(fanout, default=0) < -1:
            raise HedgerowError(f"Each fanout must be -1 or more, not {min(fanout)}.")
        self.store, self.level, self.outliner = store, level, Outliner(store, virtual or Virtual())
        members = max(_MOST_MEMBERS, *fanout) if any(fanout) else 0
        caps = tuple(takewhile(lambda cap: cap >= 0, fanout))
        self.caps = (members, *caps) if level == "incidence" else caps
        if features is None:
            features = {at: x.__getitem__ for at in LEVELS if (x := store.table(at).features) is not None}
        self.features = features
        self.moments = Moments.of(store.index("node"), timeline) if timeline else None
        self.by_moment = Grouping.of(self.moments.of_rows, len(self.moments.times)) if self.moments else None
        self.outline(Request(np.zeros(0, np.int64), [0]))  # compile and group once, before any fork

    def __getitem__(self, request: Request) -> Sample:
        outline = self.outline(request)
        assert outline.items is not None
        return Sample(outline, {level: look_up(outline.items[level]) for level, look_up in self.features.items()})

    def outline(self, request: Request) -> Outline:
        """The structure of one sample, without its features."""
        outline = self.outline_within(request, math.inf)
        assert outline is not None
        return outline

    def outline_within(self, request: Request, most: float) -> Outline | None:
        """The same, or None as soon as it is known to have more than `most` incidences."""
        from .draws import draw_positions  # Numba is slow to import, and a full batch may do without it

        random, side = np.random.default_rng(request.key), unit_side(self.level)
        nothing = np.zeros(0, np.int64)
        new: Indices = nothing
        items: dict[Level, Indices] = dict.fromkeys(LEVELS, nothing) | {side: request.seeds}
        ends: dict[Side, list[Indices]] = {at: [items[at]] for at in SIDES}
        expanded, seeds = dict.fromkeys(SIDES, 0), len(request.seeds)
        for hop, cap in enumerate(self.caps):
            frontier, expanded[side] = items[side][expanded[side] :], len(items[side])
            if side == "node" and self.moments:
                drawn = self._earlier(new, cap, random)
            else:
                grouping = self.store.grouping(side)
                sizes = grouping.sizes_of(frontier)
                if not cap and sizes.sum() > most:  # before they are read, since hubs reach most of a store
                    return None
                drawn = grouping.order[draw_positions(grouping.offsets[frontier], sizes, cap, random)]
            new = _unseen(drawn, items["incidence"])
            items["incidence"] = np.concatenate([items["incidence"], new])
            if len(items["incidence"]) > most:
                return None
            for at in SIDES:
                ends[at].append(self.store.index(at)[new])
            side = OPPOSITE[side]
            items[side] = np.concatenate([items[side], _unseen(ends[side][-1], items[side])])
            if hop == 0 and self.level == "incidence":
                seeds = len(new)
        index = {at: pd.factorize(np.concatenate(ends[at]))[0][len(ends[at][0]) :] for at in SIDES}
        return self.outliner.outline(items, index, seeds=seeds)

    def _earlier(self, rows: Indices, cap: int, random: np.random.Generator) -> Indices:
        """One row of each of the last `cap` moments that some rows may look at. A cap of 0 takes all their rows."""
        from .draws import draw_positions

        assert self.moments is not None
        assert self.by_moment is not None
        first, end = self.moments.first[rows], self.moments.end[rows]
        first = np.maximum(first, end - cap) if cap else first
        moments = pd.unique(draw_positions(first, end - first, 0, random))
        starts, sizes = self.by_moment.offsets[moments], self.by_moment.sizes_of(moments)
        return self.moments.rows[self.by_moment.order[draw_positions(starts, sizes, min(cap, 1), random)]]

    def loader(self, seeds: ArrayLike, batch_size: int, *, seed: int = 0, **options: Any) -> BatchLoader:
        """Batches around `seeds`, shuffled and drawn afresh in every pass. The options are those of `BatchLoader`."""
        rows, side = np.unique(np.asarray(seeds)), unit_side(self.level)
        if batch_size < 1:
            raise HedgerowError(f"batch_size must be 1 or more, not {batch_size}.")
        if not len(rows) or rows.dtype.kind not in "iu" or rows[0] < 0 or rows[-1] >= self.store.count(side):
            raise HedgerowError(f"The seeds must be row numbers of {side}s, from 0 to {self.store.count(side) - 1}.")
        return BatchLoader(self, _Shuffled(rows, batch_size, seed), **options)


def _unseen(values: Indices, seen: Indices) -> Indices:
    """The distinct values that are not among the distinct `seen`, in the order in which they first come."""
    return np.asarray(pd.unique(np.concatenate([seen, values]))[len(seen) :])


class BatchLoader(DataLoader[Any]):
    """Yields a `Batch` for each request. With `workers`, other processes draw the samples ahead."""

    def __init__(
        self,
        neighbourhoods: Neighbourhoods,
        requests: Iterable[Request],
        *,
        workers: int = 0,
        device: torch.device | str = "cpu",
        keep_sparse: bool = False,
        backend: Backend = "torch",
    ) -> None:
        # Forked workers share the store and the features' tables, which others would have to copy.
        if "fork" not in multiprocessing.get_all_start_methods():
            workers = 0
        super().__init__(
            neighbourhoods,
            batch_size=None,
            sampler=requests,
            num_workers=workers,
            collate_fn=lambda sample: sample,
            multiprocessing_context="fork" if workers else None,
            generator=torch.Generator(),  # or starting it would draw from the caller's
        )
        self.device, self.keep_sparse, self.backend = torch.device(device), keep_sparse, backend

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        for outline, matrices in super().__iter__():
            features = {level: as_features(x, self.device, self.keep_sparse) for level, x in matrices.items()}
            yield Batch.build(outline, features, self.device, self.backend)


class _Shuffled:
    def __init__(self, seeds: Indices, batch_size: int, seed: int) -> None:
        self.seeds, self.batch_size, self.random = seeds, batch_size, np.random.default_rng(seed)

    def __len__(self) -> int:
        return -(-len(self.seeds) // self.batch_size)

    def __iter__(self) -> Iterator[Request]:
        batches = np.array_split(self.random.permutation(self.seeds), len(self))
        yield from map(Request, batches, self.random.integers(2**63, size=(len(self), 1)).tolist())
