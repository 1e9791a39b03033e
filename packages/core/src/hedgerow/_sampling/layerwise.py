"""An exact forward pass in bounded memory.

Each side is cut into parts of whole segments. A pass takes all the steps that come next within one side, part by
part, and sends the resulting rows to the parts of the other side. Between passes the rows wait on disk.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._base.scratch import scratch_folder
from .._data.store import OPPOSITE, SIDES, Side
from .._data.table import LEVELS, Indices, Level
from .._nn.batch import Batch, Outline
from .._nn.model import States, Step
from .outliner import Outliner
from .spill import SpillFiles


class Part(NamedTuple):
    """Whole segments of one side: a stretch of real ones, or the private ones of the other side's stretch."""

    side: Side
    stretch: int
    is_virtual: bool


# The parts of the other side that a part's rows belong to, in the order of the rows, each with their number.
Destinations = list[tuple[Part, int]]


class Layerwise:
    """Takes a model's steps on a store, with about `rows` incidences in memory at a time."""

    def __init__(self, outliner: Outliner, rows: int) -> None:
        self.outliner, self.store, self.rows = outliner, outliner.store, rows
        self.stretches = {side: self.store.grouping(side).stretches(rows) for side in SIDES}
        self.stretch_of = {
            side: np.repeat(np.arange(len(ranges), dtype=np.min_scalar_type(len(ranges))), list(map(len, ranges)))
            for side, ranges in self.stretches.items()
        }

    def run(
        self, steps: Sequence[Step], level: Level, width: int, batch_of: Callable[[Outline], Batch]
    ) -> Iterator[tuple[States, Batch]]:
        """The last states, in batches that hold each item of `level` once, with all its incidences."""
        ending = [] if level == "incidence" else [Step(level, lambda states, _: states)]
        passes = [(side, list(group)) for side, group in itertools.groupby([*steps, *ending], lambda s: s.within)]
        rows = self.store.count("incidence") + sum(int(owns.sum()) for owns in self.outliner.owners.values())
        size = 2 * 4 * width * rows if len(passes) > 1 else 0
        with scratch_folder(size, "Predicting layer by layer") as folder:
            spilled, waiting = SpillFiles(folder), set[Level]()
            for number, (side, group) in enumerate(passes, 1):
                for part in self._parts(side):
                    outline, destinations = self._outline(part)
                    batch = batch_of(outline)
                    states = _receive(spilled, part, batch, waiting)
                    for step in group:
                        states = step.run(states, batch)
                    if number < len(passes):
                        _send(spilled, part, batch, states, destinations)
                    elif not part.is_virtual:
                        yield states, batch
                waiting = {at for at in LEVELS if states.at(at) is not None}

    def _parts(self, side: Side) -> list[Part]:
        """Virtual parts come last, since the virtual rows come last in the parts that they send to."""
        virtual = len(self.stretches[OPPOSITE[side]]) if self.outliner.owners[OPPOSITE[side]].any() else 0
        real = [Part(side, number, False) for number in range(len(self.stretches[side]))]
        return real + [Part(side, number, True) for number in range(virtual)]

    def _outline(self, part: Part) -> tuple[Outline, Destinations]:
        side, other = part.side, OPPOSITE[part.side]
        items: dict[Level, Indices]
        if part.is_virtual:
            stretch, nothing = self.stretches[other][part.stretch], np.zeros(0, np.int64)
            owners = stretch.start + np.flatnonzero(self.outliner.owners[other][stretch.start : stretch.stop])
            items = {side: nothing, other: owners, "incidence": nothing}
            outline = self.outliner.outline(items, dict.fromkeys(SIDES, nothing), virtual_of=(other,))
            return outline, [(Part(other, part.stretch, False), len(owners))]
        stretch = self.stretches[side][part.stretch]
        # Both parts that share some rows list them by the other's stretch and then by number, so they agree.
        rows = np.sort(self.store.grouping(side).within(stretch).order)
        across = self.store.index(other)[rows]
        destination = self.stretch_of[other][across]
        order = np.argsort(destination, kind="stable")
        rows, (index, reached) = rows[order], pd.factorize(across[order])
        items = {side: np.arange(stretch.start, stretch.stop), other: reached, "incidence": rows}
        outline = self.outliner.outline(
            items, {side: self.store.index(side)[rows] - stretch.start, other: index}, virtual_of=(side,)
        )
        sizes = np.bincount(destination, minlength=len(self.stretches[other]))
        destinations = [(Part(other, number, False), size) for number, size in enumerate(sizes.tolist())]
        if self.outliner.owners[side].any():
            destinations.append((Part(other, part.stretch, True), len(outline.owners[side])))
        return outline, destinations


def _send(spilled: SpillFiles, part: Part, batch: Batch, states: States, destinations: Destinations) -> None:
    """A segment's state stays with its part, and a copy goes along each of its incidences."""
    travelling: dict[Level, Tensor | None] = {"incidence": states.incidence}
    if (own := states.at(part.side)) is not None:
        spilled.add((part, part.side), own.cpu().numpy())
        travelling[part.side] = batch.by(part.side).broadcast(own)
    for level, rows in travelling.items():
        if rows is not None:
            for (destination, _), piece in zip(
                destinations, rows.cpu().split([size for _, size in destinations]), strict=True
            ):
                spilled.add((destination, level), piece.numpy())


def _receive(spilled: SpillFiles, part: Part, batch: Batch, waiting: set[Level]) -> States:
    taken = {at: torch.from_numpy(spilled.take((part, at))) for at in LEVELS if (part, at) in spilled}
    states = {at: rows.to(batch.device) for at, rows in taken.items() if at in waiting}
    if (other := OPPOSITE[part.side]) in states:
        segments = batch.by(other)
        states[other] = states[other][segments.order[segments.offsets[:-1]]]
    return States(**states)
