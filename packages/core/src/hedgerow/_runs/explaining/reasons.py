"""What can be taken away from around a node or a hyperedge, and which of it is tried."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from ..._data.hashing import id_hashes
from ..._data.names import names
from ..._data.relations import Relations
from ..._data.store import Hypergraph, Side
from ..._data.table import TRAIN, Indices, Level, Mask
from ..._tasks.query import RunData
from .columns import InputColumn, input_columns, rows_around
from .stand_ins import stand_ins, typical_nodes, with_histories_swapped

_NOTHING = np.zeros(0, np.int64)


class Change(NamedTuple):
    """One way to alter the data. It has one of the first three.

    Attributes:
        removed: The incidences to take out.
        hidden: The items whose labels are no longer shown.
        altered: Makes the store with other values in a column, or with another history.
        share: Its weight among the changes of a reason.
    """

    removed: Indices = _NOTHING
    hidden: Indices = _NOTHING
    altered: Callable[[], Hypergraph] | None = None
    share: float = 1


class Reason(NamedTuple):
    """Something that may move a prediction. Its effect is the mean over its changes."""

    kind: str
    name: str
    changes: Sequence[Change]
    column: InputColumn | None = None


class Candidates(NamedTuple):
    """Things of one sort, the first to try first, and a function from each to its reasons."""

    plural: str
    things: Sequence[Any]
    reasons: Callable[[Any], list[Reason]]


@attrs.frozen(eq=False)
class Subject:
    """The node or hyperedge that is explained.

    Attributes:
        data: The run's.
        store: The hypergraph that its predictions are made on.
        side: Which of the two it is.
        row: Its row in the store.
        own: Its incidences. For a node, those that the predictions are about.
        level: The labelled level.
        shown: The items whose labels any of its predictions are shown.
        can_lose_members: Whether the model works on another structure.
    """

    data: RunData
    store: Hypergraph
    side: Side
    row: int
    own: Indices
    level: Level
    shown: Mask
    can_lose_members: bool

    def candidates(self) -> list[Candidates]:
        store = self.store
        trained = rows_around(store, self.level, np.flatnonzero(self.data.split == TRAIN))
        rows = rows_around(store, "incidence", self.own) | {self.side: np.array([self.row])}
        inside = store.incidences_of("hyperedge", rows["hyperedge"]).order
        is_history = self._history_outside(rows["hyperedge"])[store.hyperedge_index]
        members = self._closest("node", inside)
        # A node's own hyperedges may hold every other node, so those can stand in too.
        typical = typical_nodes(store, is_history, members if self.side == "hyperedge" else rows["node"])
        columns = [column for column in input_columns(self.data) if len(rows[column.level])]
        found = [
            Candidates("columns", columns, partial(self._of_column, rows, trained)),
            Candidates("members", members.tolist(), partial(self._of_member, inside, is_history, typical)),
        ]
        if self.can_lose_members:
            found.append(Candidates("relations", Relations(store).keys, partial(self._of_relation, rows["node"])))
        if self.can_lose_members and self.side == "node":
            found.append(Candidates("hyperedges", self._closest("hyperedge", self.own).tolist(), self._of_hyperedge))
        return found

    def _closest(self, side: Side, incidences: Indices) -> Indices:
        """The nodes or hyperedges of some incidences. Small hyperedges count for more, and hashes settle ties."""
        store = self.store
        rows, place = np.unique(store.index(side)[incidences], return_inverse=True)
        sizes = store.grouping("hyperedge").sizes_of(store.hyperedge_index[incidences])
        closeness = np.bincount(place, 1 / sizes).round(9)
        return rows[np.lexsort((id_hashes(store, side, 0)[rows], -closeness))]

    def _history_outside(self, hyperedges: Indices) -> Mask:
        """The main table's other hyperedges. Under a clock, only earlier ones can matter."""
        is_history = Relations(self.store).is_main("hyperedge").copy()
        is_history[hyperedges] = False
        if self.data.clock:
            times = self.data.clock.times(self.store)
            is_history &= times < times[hyperedges].max(initial=-np.inf)
        return is_history

    def _of_column(
        self, rows: dict[Level, Indices], trained: dict[Level, Indices], column: InputColumn
    ) -> list[Reason]:
        if not len(trained[column.level]):
            return []
        donors = stand_ins(trained[column.level], column.sort_keys(self.store, trained[column.level]))
        copied = partial(column.copied, self.store, rows[column.level])
        changes = [Change(altered=partial(copied, donor), share=share) for donor, share in donors.items()]
        return [Reason(column.kind, column.title, changes, column)]

    def _of_member(self, inside: Indices, is_history: Mask, typical: dict[int, float], node: int) -> list[Reason]:
        store, changes = self.store, {}
        everywhere = store.incidences_of("node", [node]).order
        here, history = np.intersect1d(everywhere, inside), everywhere[is_history[everywhere]]
        is_subject = self.side == "node" and node == self.row
        if self.can_lose_members and not is_subject:
            changes["member"] = [Change(removed=here)]
        if self.can_lose_members and typical and (len(history) or not is_subject):
            swapped = partial(with_histories_swapped, store, is_history, node)
            changes["history"] = [Change(altered=partial(swapped, to), share=share) for to, share in typical.items()]
        # Under a clock, a hyperedge never sees the labels within itself.
        seen = history if self.data.clock and self.side == "hyperedge" else np.append(here, history)
        labelled = seen if self.level == "incidence" else np.unique(store.index(self.level)[seen])
        if self.shown[labelled].any():
            changes["labels"] = [Change(hidden=labelled)]
        (name,) = names(store, "node", np.array([node]))
        return [Reason(kind, name, of_kind) for kind, of_kind in changes.items()]

    def _of_relation(self, nodes: Indices, key: str) -> list[Reason]:
        rows = self.store.incidences_of("node", nodes).order
        rows = rows[Relations(self.store).holds(key, "incidence")[rows]]
        return [Reason("relation", key, [Change(removed=rows)])] if len(rows) else []

    def _of_hyperedge(self, hyperedge: int) -> list[Reason]:
        (name,) = names(self.store, "hyperedge", np.array([hyperedge]))
        rows = self.own[self.store.hyperedge_index[self.own] == hyperedge]
        return [Reason("hyperedge", name, [Change(removed=rows)])]


def within(most_changes: int, candidates: Sequence[Candidates]) -> tuple[list[Reason], list[str]]:
    """The reasons that fit, and how many of each sort do not. The sorts take turns, so that none uses up all.

    The first has a head start. Its things are in no useful order, so the one left out might matter most.
    """
    chosen, left_out, for_the_others = list[Reason](), [], most_changes / 3
    turns = deque((sort, 0) for sort in candidates)
    while turns:
        sort, done = turns.popleft()
        if done == len(sort.things):
            continue
        reasons = sort.reasons(sort.things[done])
        cost = sum(len(reason.changes) for reason in reasons)
        if cost > most_changes:
            left_out.append(f"{len(sort.things) - done:,} of {len(sort.things):,} {sort.plural}")
            continue
        most_changes -= cost
        chosen += reasons
        has_head_start = sort is candidates[0] and most_changes > for_the_others
        turns.insert(0 if has_head_start else len(turns), (sort, done + 1))
    return chosen, left_out
