"""The interface to a hypergraph's data, and its in-memory form."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base.errors import HedgerowError
from . import chunks as chunking
from .table import LEVELS, Indices, Level, Matrix, Table, read_only

T = TypeVar("T")
Side = Literal["node", "hyperedge"]
SIDES: tuple[Side, ...] = ("node", "hyperedge")
OPPOSITE: Mapping[Side, Side] = {"node": "hyperedge", "hyperedge": "node"}


class Grouping(NamedTuple):
    """Incidences in groups: group `g` is `order[offsets[g]:offsets[g + 1]]`."""

    order: Indices
    offsets: Indices

    @classmethod
    def of(cls, index: Indices, count: int, dtype: DTypeLike = np.int64) -> Grouping:
        """A stable counting sort, with no temporary as long as the index."""
        order, offsets = np.empty(len(index), dtype), np.zeros(count + 1, dtype)
        offsets[1:] = chunking.tally((index[chunk] for chunk in chunking.chunks(len(index))), count, dtype)
        vacant = np.cumsum(offsets, out=offsets)[:-1].copy()
        for chunk in chunking.chunks(len(index)):
            steps = np.arange(chunk.stop - chunk.start)
            bits = len(steps).bit_length()
            keys = np.sort(index[chunk].astype(np.int64) << bits | steps)  # far faster than a stable argsort
            starts = np.flatnonzero(np.diff(keys >> bits, prepend=-1))
            groups, sizes = keys[starts] >> bits, np.diff(starts, append=len(keys))
            order[np.repeat(vacant[groups] - starts, sizes) + steps] = chunk.start + (keys & (1 << bits) - 1)
            vacant[groups] += sizes
        return cls(order, offsets)

    @property
    def sizes(self) -> Indices:
        """How many incidences each group has."""
        return np.diff(self.offsets)

    def sizes_of(self, groups: Indices) -> Indices:
        """Likewise for some groups."""
        return self.offsets[groups + 1] - self.offsets[groups]

    def stretches(self, rows: int | None = None) -> list[range]:
        """Consecutive ranges of whole groups. Each has at most `rows` groups, and incidences after its first group."""
        rows, count = rows or chunking.ROWS_PER_CHUNK, len(self.offsets) - 1
        if max(count, self.offsets[-1]) <= rows:
            return [range(count)]
        by_rows = np.searchsorted(self.offsets, np.arange(rows, self.offsets[-1], rows), "right") - 1
        starts = np.unique(np.concatenate([by_rows, np.arange(0, max(count, 1), rows)])).tolist()
        return [range(start, stop) for start, stop in zip(starts, [*starts[1:], count], strict=True)]

    def within(self, groups: range) -> Grouping:
        """A range of groups, without copying their incidences."""
        offsets = self.offsets[groups.start : groups.stop + 1]
        return Grouping(self.order[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, groups: Indices) -> Grouping:
        """Some groups, in that order."""
        starts, sizes = self.offsets[groups], self.sizes_of(groups)
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        return Grouping(self.order[np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])], offsets)


class IncidenceStore(abc.ABC):
    """A hypergraph's incidences, with a `Table` at each of its three levels.

    `metadata` is JSON data. Core reads these keys: `name`, what to call the data; `notes`, sentences
    for the user about how it was read; `warnings`, those of the notes that matter for new data too;
    `transforms`, the names of transforms that the data always needs;
    `settings`, training settings that belong to its protocol; `side_tables`, for each side the columns of each table
    that came with it; `list_columns`, those that hold lists; `python_types`, how to give ids and labels back.
    A named dataset has its name in `dataset`.
    """

    metadata: Mapping[str, Any]

    @abc.abstractmethod
    def index(self, side: Side) -> Indices:
        """Each incidence's node or hyperedge, as a row of that level's table."""

    @abc.abstractmethod
    def grouping(self, side: Side) -> Grouping:
        """The incidences of each node or each hyperedge."""

    @abc.abstractmethod
    def table(self, level: Level) -> Table:
        """All items of a level."""

    @functools.cached_property
    def derived(self) -> dict[Hashable, Any]:
        """What `cached` has kept."""
        return {}

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something that follows from the store alone. It is made once, and lasts as long as the store."""
        if key not in self.derived:
            self.derived[key] = make()
        kept: T = self.derived[key]
        return kept

    def count(self, level: Level) -> int:
        """How many items a level has."""
        return self.table(level).count

    def gather(self, level: Level, rows: Indices) -> Table:
        """Some items of a level."""
        return self.table(level).take(rows)

    def incidences_of(self, side: Side, rows: ArrayLike) -> Grouping:
        """The incidences of the given nodes or hyperedges, a group for each."""
        return self.grouping(side).take(np.asarray(rows, dtype=np.int64))

    def ids(self, level: Level, rows: Indices | None = None) -> Mapping[str, NDArray[np.object_]]:
        """The user's key columns, for all items or some. Items that have none are named by their row number."""
        if level == "incidence":
            sides: tuple[Side, ...] = ("hyperedge", "node")
            if rows is None:
                return {name: texts[self.index(side)] for side in sides for name, texts in self.ids(side).items()}
            return {name: texts for side in sides for name, texts in self.ids(side, self.index(side)[rows]).items()}
        if self.table(level).id_names:
            return (self.table(level) if rows is None else self.gather(level, rows)).ids
        return {level: (np.arange(self.count(level)) if rows is None else rows).astype(str).astype(object)}

    def labelled_levels(self) -> list[Level]:
        """The levels whose tables have labels."""
        return [level for level in LEVELS if self.table(level).labels is not None]

    def ready_features(self) -> dict[Level, Matrix]:
        """The feature matrix of each level that has one. A model would miss any raw column, so that is an error."""
        for level in LEVELS:
            if names := list(self.table(level).columns):
                raise HedgerowError(
                    f"The {level} column {names[0]!r} is not a feature yet. Encode the data first: "
                    "data = hedgerow.Encoders.fit(data, level, split).encode(data)"
                )
        return {level: x for level in LEVELS if (x := self.table(level).features) is not None}

    def in_memory(self) -> Hypergraph:
        """The same data as a `Hypergraph`."""
        tables = {f"{level}s": attrs.evolve(self.table(level), ids=self.table(level).ids) for level in LEVELS}
        return Hypergraph(self.index("hyperedge"), self.index("node"), metadata=self.metadata, **tables)


def _as_index(values: ArrayLike) -> Indices:
    index = np.asarray(values)
    if index.ndim != 1 or (index.size and (index.dtype.kind not in "iu" or index.min() < 0)):
        raise HedgerowError("Hyperedge and node indices must be flat arrays of whole numbers from 0 up.")
    return read_only(index, np.int64)


@attrs.frozen(eq=False, repr=False, slots=False)
class Hypergraph(IncidenceStore):
    """An immutable hypergraph in memory. Incidence `i` joins `hyperedge_index[i]` and `node_index[i]`.

    >>> Hypergraph([0, 0, 1], [0, 1, 1], nodes=Table(3, labels=["x", "y", None]))
    Hypergraph(3 nodes, 2 hyperedges, 3 incidences)
    """

    hyperedge_index: Indices = attrs.field(converter=_as_index)
    node_index: Indices = attrs.field(converter=_as_index)
    nodes: Table = attrs.field(kw_only=True)
    hyperedges: Table = attrs.field(kw_only=True)
    incidences: Table = attrs.field(kw_only=True)
    metadata: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)

    @nodes.default
    def _bare_nodes(self) -> Table:
        return Table(self.node_index.max(initial=-1) + 1)

    @hyperedges.default
    def _bare_hyperedges(self) -> Table:
        return Table(self.hyperedge_index.max(initial=-1) + 1)

    @incidences.default
    def _bare_incidences(self) -> Table:
        return Table(len(self.node_index))

    def __attrs_post_init__(self) -> None:
        for side in SIDES:
            index = self.index(side)
            if len(index) != self.incidences.count:
                raise HedgerowError(f"{side}_index has {len(index)} entries for {self.incidences.count} incidences.")
            if index.max(initial=-1) >= self.count(side):
                raise HedgerowError(
                    f"{side}_index refers to {side} {index.max()}, but there are only {self.count(side)}."
                )

    def __repr__(self) -> str:
        return f"Hypergraph({', '.join(f'{self.count(level)} {level}s' for level in LEVELS)})"

    def index(self, side: Side) -> Indices:
        return self.node_index if side == "node" else self.hyperedge_index

    def grouping(self, side: Side) -> Grouping:
        return self.cached(("grouping", side), lambda: Grouping.of(self.index(side), self.count(side)))

    def table(self, level: Level) -> Table:
        return {"node": self.nodes, "hyperedge": self.hyperedges, "incidence": self.incidences}[level]

    def in_memory(self) -> Hypergraph:
        return self

    def replace(self, level: Level, **changes: Any) -> Hypergraph:
        """A copy with some fields of one level's table replaced."""
        tables: dict[str, Any] = {f"{level}s": attrs.evolve(self.table(level), **changes)}
        return attrs.evolve(self, **tables)

    def dual(self) -> Hypergraph:
        """The same incidences with nodes and hyperedges exchanged."""
        return Hypergraph(
            self.node_index,
            self.hyperedge_index,
            nodes=self.hyperedges,
            hyperedges=self.nodes,
            incidences=self.incidences,
        )
