"""The labels of earlier periods as inputs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.scratch import scratch_array
from .._data.chunks import chunks
from .._data.hashing import column_hashes, member_set_keys
from .._data.later_part import earlier_than, whole_nodes
from .._data.past import Timeline, combined, in_whole_groups
from .._data.past_groups import joined_before
from .._data.relations import Relations
from .._data.store import Grouping, IncidenceStore
from .._data.table import Categorical, Indices, Level
from .._data.tallies import tally
from .._data.transform import FitContext, required_clock
from .._nn.step_transform import Known, StepTransform, TensorLookup
from .known_labels import softmax_weights

# In rows. Many classes get the last alone, and fewer categories, or the features would be too wide.
_HALF_LIVES, _MOST_CLASSES, _CATEGORY_COLUMNS = (1, 8, 64), 16, 192
_NODES_OWN_HALF_LIVES = (3, 512)
_SECONDS_IN_A_DAY, _PARTS_OF_A_DAY = 86_400, 8
# Larger hyperedges count no pairs, which keeps the work linear in the rows.
_LARGEST_WITH_PAIRS = 16
_PURPOSE = "Counting earlier labels"


class PastLabels(StepTransform):
    """For each incidence, fading means of the labels that it may look at, with their number and their age.

    They are taken by its node, by its node among the same members, by its node with each other member, by its node
    in hyperedges of that size and at that time of day, by category, and by its node's hyperedges in each other
    relation. Each is also given relative to its hyperedge's mean, and the first three as a softmax over the hyperedge.
    A hyperedge's label counts for all its incidences.
    """

    past_only = True
    needs_history = False

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        """A category counts if its values repeat, in two hyperedges on average."""
        relations = Relations(store)
        main = relations.main_part()
        repeating = [
            [level, name]
            for level in ("incidence", "hyperedge")
            for name, column in sorted(main.table(level).columns.items())
            if isinstance(column, Categorical) and 2 * len(np.unique(column.codes)) <= main.count("hyperedge")
        ]
        clock = required_clock(self)
        self.state = {
            "unit": clock.usual_gap(store),
            "has_hours": clock.is_dated and len(np.unique(_part_of_day(clock.times(main)))) > 2,
            "categories": repeating,
            "relations": relations.keys,
        }

    def lookups(self, store: IncidenceStore, level: Level, known: Known) -> Mapping[Level, TensorLookup]:
        counter = _Counter(
            store,
            level,
            known,
            Timeline.of_labels(store, required_clock(self), level, _shown(store, level, known)),
            self.state["unit"],
        )
        hyperedge = store.index("hyperedge")
        half_lives = _HALF_LIVES if counter.classes <= _MOST_CLASSES else _HALF_LIVES[-1:]
        member_sets = member_set_keys(hyperedge, counter.node, store.count("hyperedge"))
        tables = [
            counter.by_node(None, half_lives),
            counter.by_node(member_sets[hyperedge], half_lives),
            counter.by_pairs(half_lives),
            *self._by_circumstances(store, counter),
            *self._by_categories(store, counter),
            *(
                counter.by_relation(*joined_before(store, required_clock(self), key, _LARGEST_WITH_PAIRS), half_lives)
                for key in self.state.get("relations", ())
            ),
        ]
        if level != "incidence":
            return {"incidence": lambda rows: _rows_of(tables, rows)}
        # The shares of the longest half-life.
        shares = [table[:, -2 - counter.classes : -2] for table in tables[:3]]
        means = _means_in_hyperedges(store, lambda rows: _rows_of(tables, rows))
        totals = _means_in_hyperedges(store, lambda rows: softmax_weights(_rows_of(shares, rows)))
        totals *= store.grouping("hyperedge").sizes[:, None]

        def look_up(rows: Indices) -> torch.Tensor:
            own, softmax = _rows_of(tables, rows), softmax_weights(_rows_of(shares, rows))
            mean, total = (torch.from_numpy(x[hyperedge[rows]]) for x in (means, totals))
            return torch.cat([own, own - mean, softmax / total], 1)

        return {"incidence": look_up}

    def _by_circumstances(self, store: IncidenceStore, counter: "_Counter") -> Iterator[NDArray[np.float16]]:
        if counter.classes > _MOST_CLASSES:
            return
        sizes = store.grouping("hyperedge").sizes
        yield counter.by_node(None, _NODES_OWN_HALF_LIVES)
        doublings = np.ceil(np.log2(sizes.clip(min=1))).astype(np.int8)
        yield counter.by_node(doublings[store.index("hyperedge")], _HALF_LIVES[1:])
        if self.state["has_hours"]:
            yield counter.by_node(_part_of_day(counter.timeline.times), _HALF_LIVES[-1:])

    def _by_categories(self, store: IncidenceStore, counter: "_Counter") -> Iterator[NDArray[np.float16]]:
        """By an incidence's or a hyperedge's category, and by a node within a hyperedge's category."""
        most = _CATEGORY_COLUMNS // (2 * (counter.classes + 2))
        for level, name in self.state["categories"][:most]:
            column = store.table(level).columns.get(name)
            column = column if isinstance(column, Categorical) else Categorical.blanks(store.count(level))
            codes = column.codes + 1 if level == "incidence" else column.codes[store.index("hyperedge")] + 1
            # A category's code differs from one part of a history to the next.
            hashes = column_hashes(Categorical(np.arange(-1, len(column.categories)), column.categories))
            if level == "hyperedge":
                yield counter.by_node(hashes[codes], _HALF_LIVES[-1:])
            half_lives = _HALF_LIVES[1:] if level == "incidence" else _HALF_LIVES[-1:]
            yield counter.by(Grouping.of(codes, len(hashes)), hashes[codes].__getitem__, half_lives)


def _part_of_day(seconds: NDArray[np.float64]) -> NDArray[np.int8]:
    seconds = np.where(np.isfinite(seconds), seconds, 0)
    return (seconds % _SECONDS_IN_A_DAY * _PARTS_OF_A_DAY // _SECONDS_IN_A_DAY).astype(np.int8)


def _rows_of(tables: list[NDArray[np.float16]], rows: Indices) -> torch.Tensor:
    return torch.from_numpy(np.hstack([table[rows] for table in tables])).float()


def _shown(store: IncidenceStore, level: Level, known: Known) -> NDArray[np.bool_]:
    pieces = (known(np.arange(rows.start, rows.stop))[1][:, 0] > 0 for rows in chunks(store.count(level), 2**16))
    return torch.cat(list(pieces)).numpy()


class _Counter:
    """Each method gives a row for each incidence of the store."""

    def __init__(self, store: IncidenceStore, level: Level, known: Known, timeline: Timeline, unit: float) -> None:
        self.store, self.level, self.known, self.timeline, self.unit = store, level, known, timeline, unit
        self.classes = self._labels(np.zeros(0, np.int64)).shape[1]
        self.node, self.tables = whole_nodes(store), 0

    def by(
        self, grouping: Grouping, keys: Callable[[Indices], Indices], half_lives: tuple[int, ...]
    ) -> NDArray[np.float16]:
        """By the `keys` of the rows, each of which lies within one group."""
        table = self._table(half_lives)
        for rows, _ in in_whole_groups(grouping):
            table[rows] = self._tally(rows, keys(rows), half_lives)
        return table

    def by_node(self, within: NDArray[Any] | None, half_lives: tuple[int, ...]) -> NDArray[np.float16]:
        """By node, and by a further key `within` it."""

        def keys(rows: Indices) -> Indices:
            return self.node[rows] if within is None else combined(self.node[rows], within[rows])

        return self.by(self.store.grouping("node"), keys, half_lives)

    def by_pairs(self, half_lives: tuple[int, ...]) -> NDArray[np.float16]:
        """The mean over the other members, of what a node's labels were in the hyperedges that it shared with each.

        Before it stands the most over them, for the longest half-life.
        """
        store, last = self.store, self.classes + 2
        table = self._table(half_lives, more=last)
        for rows, _ in in_whole_groups(store.grouping("node"), _LARGEST_WITH_PAIRS // 4 * (1 + last // 16)):
            sizes = store.grouping("hyperedge").sizes_of(store.index("hyperedge")[rows])
            is_paired = (sizes > 1) & (sizes <= _LARGEST_WITH_PAIRS)
            rows, others = rows[is_paired], sizes[is_paired] - 1
            members = store.incidences_of("hyperedge", store.index("hyperedge")[rows]).order
            partner = members[members != np.repeat(rows, others + 1)]
            keys = combined(np.repeat(self.node[rows], others), self.node[partner])
            if len(rows):
                tallies = self._tally(np.repeat(rows, others), keys, half_lives)
                starts = others.cumsum() - others
                table[rows, :last] = np.maximum.reduceat(tallies[:, -last:], starts)
                table[rows, last:] = np.add.reduceat(tallies, starts) / others[:, None]
        return table

    def by_relation(self, rows: Indices, groups: Indices, half_lives: tuple[int, ...]) -> NDArray[np.float16]:
        """The mean over the groups that a row is paired with, of the labels of all the rows in each."""
        table, shares = self._table(half_lives), 1 / np.bincount(rows)[rows, None]
        sums = scratch_array(table.shape, np.float32, _PURPOSE)  # in 16 bits, the order of the rows would show
        for pairs, group in in_whole_groups(Grouping.of(groups, groups.max(initial=0) + 1)):
            tallies = self._tally(rows[pairs], group, half_lives) * shares[pairs]
            np.add.at(sums, rows[pairs], tallies.astype(np.float32))
        table[:] = sums
        return table

    def _tally(self, rows: Indices, keys: Indices, half_lives: tuple[int, ...]) -> NDArray[np.float32]:
        counts, ages, means = tally(
            keys,
            self.timeline.take(rows),
            self.unit,
            earlier_than(self.store),
            (PastLabels, self.tables),
            lambda visible: self._labels(rows[visible]),
            half_lives,
        )
        return np.column_stack([2 * means.clip(-100, 100), np.log1p(counts) / 3, ages]).astype(np.float32)

    def _labels(self, rows: Indices) -> NDArray[np.float32]:
        return self.known(rows if self.level == "incidence" else self.store.index("hyperedge")[rows])[0].numpy()

    def _table(self, half_lives: tuple[int, ...], more: int = 0) -> NDArray[np.float16]:
        """The next table. Its number names what is stored for it."""
        self.tables += 1
        width = more + len(half_lives) * self.classes + 2
        return scratch_array((self.store.count("incidence"), width), np.float16, _PURPOSE)


def _means_in_hyperedges(store: IncidenceStore, values: TensorLookup) -> NDArray[np.float32]:
    width = values(np.zeros(0, np.int64)).shape[1]
    means = scratch_array((store.count("hyperedge"), width), np.float32, _PURPOSE)
    for rows, _ in in_whole_groups(store.grouping("hyperedge"), 1 + width // 32):
        hyperedge = store.index("hyperedge")[rows]
        sizes = torch.from_numpy(store.grouping("hyperedge").sizes_of(hyperedge))[:, None]
        torch.from_numpy(means).index_add_(0, torch.from_numpy(hyperedge).long(), values(rows) / sizes)
    return means
