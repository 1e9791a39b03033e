"""Known labels as inputs (Shi et al. 2021)."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._base.scratch import scratch_array
from .._data.chunks import chunks
from .._data.hashing import member_set_keys
from .._data.store import OPPOSITE, IncidenceStore, Side
from .._data.table import Indices, Level
from .._nn.batch import Batch
from .._nn.segments import Segments
from .._nn.step_transform import Known, StepTransform, TensorLookup

# "repeats" are one node's incidences in hyperedges that have the same members.
Group = Side | Literal["repeats"]
Values = Callable[[Any], Tensor]
_VALUES_PER_CHUNK = 2**20


class KnownLabels(StepTransform):
    """Each item's own label if it is shown, and for each incidence a tally of the shown labels around it."""

    with_clock = "past-labels"

    def features(self, batch: Batch, level: Level, labels: Tensor, shown: Tensor) -> Mapping[Level, Tensor]:
        own = torch.cat([labels, shown], 1)
        return {at: column(None) for at, column in _columns(_InBatch(batch), level, lambda _: own).items()}

    def lookups(self, store: IncidenceStore, level: Level, known: Known) -> Mapping[Level, TensorLookup]:
        return _columns(_InStore(store), level, lambda items: torch.cat(known(items), 1))


class _Counter(Protocol):
    """Each method takes and gives a function from incidences to their values."""

    def spread(self, side: Side, values: Values) -> Values: ...
    def tally(self, group: Group, values: Values) -> Values: ...
    def mean(self, side: Side, values: Values) -> Values: ...


def _columns(counter: _Counter, level: Level, own: Values) -> dict[Level, Values]:
    if level != "incidence":
        return {level: own, "incidence": counter.tally(OPPOSITE[level], counter.spread(level, own))}
    of_node, of_repeats = counter.tally("node", own), counter.tally("repeats", own)

    def tallies(rows: Any) -> Tensor:
        return torch.cat([of_node(rows), of_repeats(rows)], 1)

    mean = counter.mean("hyperedge", tallies)

    def columns(rows: Any) -> Tensor:
        around = tallies(rows)
        return torch.cat([own(rows), around, around - mean(rows)], 1)

    return {"incidence": columns}


def tally_features(sums: Tensor) -> Tensor:
    """Log counts, and shares that shrink towards zero where labels are few."""
    return torch.cat([sums.abs().log1p().copysign(sums) / 2, 2 * sums[:, :-1] / (sums[:, -1:] + 1)], 1)


def softmax_weights(shares: Tensor) -> Tensor:
    """Over their hyperedge's sum, they tell which member is likeliest to have a label that only one has."""
    return (3 * shares.clamp(-4, 4)).exp()


def _repeat_keys(set_keys: np.ndarray, hyperedge: Indices, node: Indices) -> np.ndarray:
    return np.asarray(set_keys[hyperedge] + node.astype(np.uint64))


class _InBatch:
    """Counts on the device. Its functions give the values of all incidences at once."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def spread(self, side: Side, values: Values) -> Values:
        return lambda _: self.batch.real(side).broadcast(values(None))

    def tally(self, group: Group, values: Values) -> Values:
        segments = self.batch.by_node.cached(group, self._repeats) if group == "repeats" else self.batch.real(group)
        tallies = segments.broadcast(tally_features(segments.sum(values(None))))
        return lambda _: tallies

    def mean(self, side: Side, values: Values) -> Values:
        return self.spread(side, lambda _: self.batch.real(side).mean(values(None)))

    def _repeats(self) -> Segments:
        hyperedge, node = (self.batch.real(side).index.cpu().numpy() for side in ("hyperedge", "node"))
        keys = _repeat_keys(member_set_keys(hyperedge, node, self.batch.counts["hyperedge"]), hyperedge, node)
        return Segments(torch.tensor(np.unique(keys, return_inverse=True)[1], device=self.batch.device))


class _InStore:
    """Counts a chunk of incidences at a time, into tables that may lie on disk."""

    def __init__(self, store: IncidenceStore) -> None:
        self.store = store

    def spread(self, side: Side, values: Values) -> Values:
        return lambda rows: values(self.store.index(side)[rows])

    def tally(self, group: Group, values: Values) -> Values:
        sums = self._repeated_sums(values) if group == "repeats" else self._sums_by(group, values)
        return lambda rows: tally_features(sums(rows))

    def mean(self, side: Side, values: Values) -> Values:
        sums, sizes = self._sums_by(side, values), self.store.grouping(side).sizes_of
        return lambda rows: sums(rows) / torch.from_numpy(sizes(self.store.index(side)[rows]))[:, None]

    def _sums_by(self, side: Side, values: Values) -> Values:
        sums = self._sums(self.store.count(side), self.store.index(side).__getitem__, values)
        return lambda rows: sums.index_select(0, torch.from_numpy(self.store.index(side)[rows]))

    def _repeated_sums(self, values: Values) -> Values:
        """Most incidences repeat no other, and get no row in the table."""
        set_keys, repeated = self.store.cached("repeats", lambda: _repeated_keys(self.store))
        hyperedge, node = self.store.index("hyperedge"), self.store.index("node")

        def group(rows: Indices) -> Indices:
            return np.asarray(repeated.get_indexer(pd.Index(_repeat_keys(set_keys, hyperedge[rows], node[rows]))) + 1)

        def look_up(rows: Indices) -> Tensor:
            places = torch.from_numpy(group(rows))
            return torch.where(places[:, None] > 0, sums.index_select(0, places), values(rows))

        sums = self._sums(len(repeated) + 1, group, values)
        return look_up

    def _sums(self, count: int, group: Callable[[Indices], Indices], values: Values) -> Tensor:
        width = values(np.zeros(0, np.int64)).shape[1]
        sums = torch.from_numpy(scratch_array((count, width), np.float32, "Counting the known labels"))
        for chunk in chunks(self.store.count("incidence"), _VALUES_PER_CHUNK // width + 1):
            rows = np.arange(chunk.start, chunk.stop)
            sums.scatter_add_(0, torch.from_numpy(group(rows)).long()[:, None].expand(-1, width), values(rows))
        return sums


def _repeated_keys(store: IncidenceStore) -> tuple[np.ndarray, pd.Index]:
    """The keys of the hyperedges' member sets, and those of the repeats that hold several incidences."""
    hyperedge, node, by_node = store.index("hyperedge"), store.index("node"), store.grouping("node")
    set_keys, repeated = member_set_keys(hyperedge, node, store.count("hyperedge")), []
    for stretch in by_node.stretches():
        rows = by_node.within(stretch).order
        keys = np.sort(_repeat_keys(set_keys, hyperedge[rows], node[rows]))
        repeated.append(keys[1:][keys[1:] == keys[:-1]])
    return set_keys, pd.Index(np.concatenate(repeated)).unique()
