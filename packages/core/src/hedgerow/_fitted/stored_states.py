"""Under a clock, answering about a few new hyperedges from what is stored of the history.

No row changes an earlier one's state. So the history is gone through once, a stretch of time after another, and
each tally and each layer stores its moments. A change costs only the rows from its time on.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress

import numpy as np
import torch

from .._data.clock import Clock, Times
from .._data.differences import changes_nodes
from .._data.join import join, overlay
from .._data.later_part import Earlier, LaterPart, Stored
from .._data.matching import Rows
from .._data.new_data import Joined, Matched
from .._data.parts import compact_part_of
from .._data.relations import Relations
from .._data.store import Hypergraph, IncidenceStore
from .._data.table import LEVELS, Indices
from .._nn.hardware import reusing_memory
from .._nn.past import AllNoted
from .._tasks.task import defines
from .fitted import Fitted
from .inputs import Inputs
from .memory import room_for

# In incidences.
_STRETCH, _LARGEST_PART = 2**16, 2**18
# For each incidence, with its keys and links. A feature's tally is stored for each pair of members too.
_BYTES_PER_STATE, _BYTES_PER_FEATURE, _SHARE_OF_MEMORY = 5, 6, 0.4


class StoredStates:
    """It serves one caller at a time, and must be told of each change to the history."""

    def __init__(self, fitted: Fitted, clock: Clock, device: torch.device) -> None:
        self.fitted, self.clock, self.device = fitted, clock, device
        self._stored, self._right_before, self._weights = Stored(), -np.inf, self._version()
        self._room = _SHARE_OF_MEMORY * room_for(fitted, torch.device("cpu"))

    @staticmethod
    def can_serve(fitted: Fitted, store: IncidenceStore) -> bool:
        """Whether the past reaches a run's rows through moments alone."""
        task = fitted.task
        asks_otherwise = task.shows_only_the_past or defines(task, "joined") or defines(task, "queries")
        needs_history = any(transform.needs_history for transform in fitted.transforms.all().values())
        return not (asks_otherwise or needs_history or fitted.network.model.tied or Relations(store).keys)

    def expect(self, history: IncidenceStore, change: tuple[IncidenceStore, Rows] | None) -> None:
        """The history is about to be joined with some data in those rows, or else to change in any way."""
        if change is None or changes_nodes(history, *change):
            self._right_before = -np.inf
        else:
            self._right_before = self._times_touched(history, *change).min(initial=self._right_before)

    def joined(self, matched: Matched) -> Joined | None:
        """New data as a later part of its history, or None where the whole must be gone through."""
        history, rows = matched.history, matched.rows
        times = self._times_touched(history, matched.new, rows)
        if not len(times) or changes_nodes(history, matched.new, rows) or not self._fits(history):
            return None
        hyperedges = rows["hyperedge"][rows["hyperedge"] < history.count("hyperedge")]
        if times.min() < times.max() and times.min() <= self.clock.latest(history):
            old = self.clock.times(history)
            hyperedges = np.append(hyperedges, np.flatnonzero((old >= times.min()) & (old < times.max())))
        hyperedges = np.unique(hyperedges)
        size = history.grouping("hyperedge").sizes_of(hyperedges).sum() + matched.new.count("incidence")
        if size > min(_LARGEST_PART, history.count("incidence") / 2):
            return None
        self._catch_up(history)
        part, in_whole = compact_part_of(history, hyperedges, rows["node"][rows["node"] < history.count("node")])
        in_part = {at: _places(rows[at], in_whole[at], history.count(at)) for at in LEVELS}
        store = join(part, matched.new, in_part)
        in_whole = {at: overlay(in_whole[at], rows[at], in_part[at]) for at in LEVELS}
        earlier = Earlier(self._stored, times.min())
        later = self._later_part(history, store, in_whole["node"], in_whole["hyperedge"], earlier)
        return Joined(matched.data.source, later, in_part)

    def _times_touched(self, history: IncidenceStore, new: IncidenceStore, rows: Rows) -> Times:
        """The times that the new data's hyperedges have in the history, and those that it gives them."""
        is_known, given = rows["hyperedge"] < history.count("hyperedge"), self.clock.times(new)
        return np.append(self.clock.times(history)[rows["hyperedge"][is_known]], given[~is_known | np.isfinite(given)])

    def _fits(self, history: IncidenceStore) -> bool:
        model, features = self.fitted.network.model, self.fitted.schema.features.get("incidence", 0)
        each = _BYTES_PER_STATE * model.width * (model.hops or 0) + _BYTES_PER_FEATURE * min(features, 1000)
        if each * history.count("incidence") > self._room:
            return False
        return self._right_before > -np.inf or _largest_moment(history, self.clock.times(history)) <= _LARGEST_PART

    def _version(self) -> int:
        """It rises whenever a weight is written to."""
        return sum(weight._version for weight in self.fitted.network.parameters() if not weight.is_inference())

    def keep_up(self, history: IncidenceStore) -> None:
        """Catch up now if states are stored, so that the next answer need not wait."""
        if self._right_before > -np.inf and self._fits(history):
            self._catch_up(history)
            self.clock.latest(history)  # which is cached

    def _catch_up(self, history: IncidenceStore) -> None:
        if self._weights != self._version():
            self._right_before, self._weights = -np.inf, self._version()
        if self._right_before == np.inf:
            return
        self._stored.drop_from(self._right_before)
        stretches = _stretches(history, self.clock.times(history), self._right_before)
        with reusing_memory() if len(stretches) > 1 else nullcontext():
            for hyperedges in stretches:
                self._noted(history, hyperedges).keep(len(stretches))
        self._right_before = np.inf

    @torch.no_grad()
    def _noted(self, history: IncidenceStore, hyperedges: Indices) -> Earlier:
        """Some hyperedges in the order of time, whose moments have been made but not yet kept."""
        network, start = self.fitted.network, self.clock.times(history)[hyperedges[0]]
        earlier = Earlier(self._stored, start, defaultdict(list))
        part, rows = compact_part_of(history, np.sort(hyperedges), np.zeros(0, np.int64))
        later = self._later_part(history, part, rows["node"], rows["hyperedge"], earlier)
        batch = Inputs(self.fitted, later, self.device).showing(self.fitted.task.labels(part).codes >= 0)
        if next(network.parameters(), None) is not None:  # an estimator has no states
            with suppress(AllNoted):
                network.to(self.device).eval().read(batch)
        return earlier

    def _later_part(
        self, history: IncidenceStore, part: Hypergraph, nodes: Indices, hyperedges: Indices, earlier: Earlier
    ) -> LaterPart:
        """`nodes` and `hyperedges` are the part's rows in the history, or past its end."""
        periods = times = self.clock.times(part)
        if (self.fitted.task.labels(part).codes >= 0).any():
            periods = self.clock.period_starts_among(times, overlay(self.clock.times(history), times, hyperedges))
        return LaterPart.of(part, earlier=earlier, node_rows=nodes, periods=periods)


def _places(rows: Indices, in_part: Indices, count: int) -> Indices:
    """Where some rows of a whole of `count` items stand in a part of it. New ones follow the part's own."""
    order = np.argsort(in_part)
    places = np.append(order, 0)[in_part.searchsorted(rows, sorter=order)]
    return np.where(rows < count, places, rows - count + len(in_part))


def _stretches(history: IncidenceStore, times: Times, start: float) -> Sequence[Indices]:
    """The hyperedges from a time on, in its order and some at a time. Equal times stay together."""
    later = np.flatnonzero((times >= start) & np.isfinite(times))
    later = later[np.argsort(times[later])]
    sizes = history.grouping("hyperedge").sizes_of(later)
    later, sizes = later[sizes > 0], sizes[sizes > 0]
    starts = np.flatnonzero(np.diff((sizes.cumsum() - sizes) // _STRETCH, prepend=-1))
    return np.split(later, np.unique(times[later].searchsorted(times[later[starts]])))[1:]


def _largest_moment(history: IncidenceStore, times: Times) -> int:
    return int(np.bincount(np.unique(times, return_inverse=True)[1], history.grouping("hyperedge").sizes).max())
