"""Known labels as inputs (Shi et al. 2021)."""

from collections.abc import Callable, Mapping
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.chunks import chunks
from .._data.hashing import member_set_keys
from .._data.store import OPPOSITE, IncidenceStore
from .._data.table import Indices, Level
from .._nn.batch import Batch
from .._nn.segments import Segments
from .._scratch import scratch_array

Known = Callable[[Indices], tuple[Tensor, Tensor]]
TensorLookup = Callable[[Indices], Tensor]
_VALUES_PER_CHUNK = 2**20
_PURPOSE = "Counting the known labels"


class StepTransform:
    """Makes features on the device in every step, from the labels that the step shows.

    With one in a run, each training step hides some training labels and takes its loss on those alone.
    The constructor's keyword parameters are settings, reached as `NAME.parameter`.
    """

    def features(self, batch: Batch, level: Level, labels: Tensor, shown: Tensor) -> Mapping[Level, Tensor]:
        """Columns to append, a row per real item.

        `labels` is `[items, outputs]` with zeros in the hidden rows, and `shown` is `[items, 1]`, one or zero.
        """
        raise NotImplementedError

    def lookups(self, store: IncidenceStore, level: Level, known: Known) -> Mapping[Level, TensorLookup]:
        """For sampling: functions from some rows to the columns that `features` gives them on the whole store.

        `known` gives `labels` and `shown` for any items. A transform without this method cannot be sampled.
        """
        raise NotImplementedError


class KnownLabels(StepTransform):
    """Each item's own label if it is shown, and for each incidence a tally of the shown labels around it."""

    def features(self, batch: Batch, level: Level, labels: Tensor, shown: Tensor) -> Mapping[Level, Tensor]:
        own = torch.cat([labels, shown], 1)
        if level != "incidence":
            around = batch.real(OPPOSITE[level])
            return {
                level: own,
                "incidence": around.broadcast(_tally(around.gather_sum(own, batch.real(level)))),
            }
        by_hyperedge = batch.real("hyperedge")
        groups = batch.real("node"), by_hyperedge.cached("same members", lambda: _by_members_and_node(batch))
        tallies = torch.cat([group.broadcast(_tally(group.sum(own))) for group in groups], 1)
        return {"incidence": _columns(own, tallies, by_hyperedge.broadcast(by_hyperedge.mean(tallies)))}

    def lookups(self, store: IncidenceStore, level: Level, known: Known) -> Mapping[Level, TensorLookup]:
        def own(items: Indices) -> Tensor:
            return torch.cat(known(items), 1)

        if level == "incidence":
            return {"incidence": _incidence_lookup(store, own)}
        item, across = store.index(level), store.index(OPPOSITE[level])
        around = _sums(store, store.count(OPPOSITE[level]), across.__getitem__, lambda rows: own(item[rows]))
        return {level: own, "incidence": lambda rows: _tally(_take(around, across[rows]))}


def _columns(own: Tensor, tallies: Tensor, means_in_hyperedges: Tensor) -> Tensor:
    return torch.cat([own, tallies, tallies - means_in_hyperedges], 1)


def _tally(sums: Tensor) -> Tensor:
    """Log counts, and shares that shrink towards zero where labels are few."""
    return torch.cat([sums.sign() * sums.abs().log1p() / 2, 2 * sums[:, :-1] / (sums[:, -1:] + 1)], 1)


def _by_members_and_node(batch: Batch) -> Segments:
    """Groups a node's incidences by the members of their hyperedges: the same people, meeting again."""
    hyperedge, node = (batch.real(side).index.cpu().numpy() for side in ("hyperedge", "node"))
    keys = _meeting_keys(member_set_keys(hyperedge, node, batch.counts["hyperedge"]), hyperedge, node)
    return Segments(torch.tensor(np.unique(keys, return_inverse=True)[1], device=batch.device))


def _incidence_lookup(store: IncidenceStore, own: TensorLookup) -> TensorLookup:
    node, hyperedge = store.index("node"), store.index("hyperedge")
    if store not in _meetings:
        _meetings[store] = _Meetings(store)
    meetings = _meetings[store]

    def meeting(rows: Indices) -> Indices:
        return meetings.find(hyperedge[rows], node[rows])

    of_nodes = _sums(store, store.count("node"), node.__getitem__, own)
    of_meetings = _sums(store, meetings.count + 1, meeting, own)

    def tallies(rows: Indices, labels: Tensor) -> Tensor:
        places = meeting(rows)
        again = torch.where(torch.from_numpy(places > 0)[:, None], _take(of_meetings, places), labels)
        return torch.cat([_tally(_take(of_nodes, node[rows])), _tally(again)], 1)

    totals = _sums(store, store.count("hyperedge"), hyperedge.__getitem__, lambda rows: tallies(rows, own(rows)))

    def look_up(rows: Indices) -> Tensor:
        labels, sizes = own(rows), torch.from_numpy(store.grouping("hyperedge").sizes_of(hyperedge[rows]))
        return _columns(labels, tallies(rows, labels), _take(totals, hyperedge[rows]) / sizes[:, None])

    return look_up


class _Meetings:
    """The groups of `_by_members_and_node` that hold several incidences, numbered from 1."""

    def __init__(self, store: IncidenceStore) -> None:
        hyperedge, node, by_node = store.index("hyperedge"), store.index("node"), store.grouping("node")
        self.set_keys = member_set_keys(hyperedge, node, store.count("hyperedge"))
        repeated = []
        for stretch in by_node.stretches():
            rows = by_node.within(stretch).order
            keys = np.sort(_meeting_keys(self.set_keys, hyperedge[rows], node[rows]))
            repeated.append(keys[1:][keys[1:] == keys[:-1]])
        self.repeated = pd.Index(np.concatenate(repeated)).unique()
        self.count = len(self.repeated)

    def find(self, hyperedge: Indices, node: Indices) -> Indices:
        """Each incidence's group, or 0 if it is alone."""
        return np.asarray(self.repeated.get_indexer(pd.Index(_meeting_keys(self.set_keys, hyperedge, node))) + 1)


_meetings: WeakKeyDictionary[IncidenceStore, _Meetings] = WeakKeyDictionary()


def _meeting_keys(set_keys: NDArray[np.uint64], hyperedge: Indices, node: Indices) -> NDArray[np.uint64]:
    return set_keys[hyperedge] + node.astype(np.uint64)


def _sums(store: IncidenceStore, count: int, group: Callable[[Indices], Indices], values: TensorLookup) -> Tensor:
    """The sum of the incidences' values in each of `count` groups."""
    width = values(np.zeros(0, np.int64)).shape[1]
    sums = torch.from_numpy(scratch_array((count, width), np.float32, _PURPOSE))
    for chunk in chunks(store.count("incidence"), _VALUES_PER_CHUNK // width + 1):
        rows = np.arange(chunk.start, chunk.stop)
        sums.scatter_add_(0, torch.from_numpy(group(rows)).long()[:, None].expand(-1, width), values(rows))
    return sums


def _take(table: Tensor, rows: Indices) -> Tensor:
    return table.index_select(0, torch.from_numpy(rows))
