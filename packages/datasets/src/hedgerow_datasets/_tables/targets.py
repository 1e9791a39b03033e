"""Labels and the given split, taken from whichever table holds them to the level that they describe."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import LEVELS, Categorical, HedgerowError, Indices, Level, Side, chunks

from .._long_arrays import look_up, pieces, release
from .cells import Texts, without_empty_fraction
from .imported import ImportedStore
from .items import Items, lookalikes
from .options import LABEL_OPTIONS, Options, flag
from .raw import RawTable, listing, locate, quoted

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("valid", "validation", "val", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
    "na": -1,  # as R writes a blank
}
_STAND_INS = r"(?i)^(none|na|n/a|#n/a|<na>|nan|null|\\N|\?|-|-1)$"


@attrs.define
class Targets:
    """Adds labels and splits to a hypergraph, and records the columns that this used up.

    Attributes:
        memberships: The whole membership table, with the rows that lack a key.
        tables: The table of each level that has one. That of the incidences has complete rows only.
        origins: The table and the column that each level's labels came from.
    """

    memberships: RawTable
    tables: Mapping[Level, RawTable]
    items: Mapping[Side, Items]
    options: Options
    used: set[tuple[Level, str]] = attrs.field(factory=set)
    origins: dict[Level, tuple[RawTable, str]] = attrs.field(factory=dict)
    notes: list[str] = attrs.field(factory=list)

    def added_to(self, graph: ImportedStore) -> ImportedStore:
        for level, option in LABEL_OPTIONS.items():
            if found := self._find(option, [level, "incidence"]):
                at, column = found
                labels = self._labels(level, at, column)
                self.origins[level] = self.tables[at], column
                like = self.options.like[level] if self.options.like else None
                name = like.label_name if like and like.labels is not None else getattr(self.options, option)
                graph = graph.replace(level, labels=labels, label_name=name)
                self.notes += _label_notes(level, name, labels)
        labelled = graph.labelled_levels()
        if found := self._find("split_column", [*labelled, *LEVELS]):
            graph = self._with_split(graph, *found)
        return graph

    def _with_split(self, graph: ImportedStore, at: Level, column: str) -> ImportedStore:
        """The split goes to each labelled level that it fits, and must fit one."""
        labelled = graph.labelled_levels()
        levels = [at] if not labelled or (at != "incidence" and at in labelled) else labelled
        errors = []
        for level in levels:
            try:
                graph = graph.replace(level, split=self._split(graph, level, at, column))
                self.notes.append(f"The {level}s' split is given by {column!r}.")
            except HedgerowError as error:
                errors.append(error)
        if len(errors) == len(levels):
            raise errors[-1]
        return graph

    def _find(self, option: str, levels: list[Level]) -> tuple[Level, str] | None:
        name = getattr(self.options, option)
        tables = {level: self.tables[level] for level in levels if level in self.tables}
        if name is None or (option in self.options.inherited and not any(t.find(name) for t in tables.values())):
            return None
        table, column = locate(list(tables.values()), name, flag(option))
        at = next(level for level in tables if tables[level] is table)
        # A copy of the column in another table must not become a feature either.
        self.used |= {(level, copy) for level in tables if (copy := tables[level].find(name))}
        return at, column

    def _labels(self, level: Level, at: Level, column: str) -> Categorical:
        table = self.tables[at] if at == level else self.memberships
        texts = _as_labels(table.columns[column])
        blank = _as_labels(pa.array(self.options.unlabelled, pa.string())).values
        is_blank = np.asarray(pc.is_in(texts.values, blank), bool)
        if is_blank.any():
            self.notes.append(f"Counted as unlabelled in {column!r}: {listing(texts.values.filter(is_blank), 8)}.")
        labels = texts.without(is_blank).categorical()
        if level == "incidence":
            return labels
        items = self.items[level]
        if at != level:
            return attrs.evolve(labels, codes=_per_item(labels.codes, items, items.of_membership, table, column))
        return attrs.evolve(labels, codes=look_up(labels.codes, items.own_rows(), -1))

    def _split(self, graph: ImportedStore, level: Level, at: Level, column: str) -> NDArray[np.int8]:
        side: Side = "hyperedge" if level == "incidence" else level
        items = self.items[side]
        if at == "incidence":
            parts = _per_item(_parts(self.memberships, column), items, items.of_membership, self.memberships, column)
        else:
            parts = look_up(_parts(self.tables[at].holding(column), column), self.items[at].own_rows(), -1)
            if at != side:
                parts = look_up(parts, graph.index(at), -1)
                parts = _per_item(parts, items, graph.index(side), self.tables["incidence"], column)
        return look_up(parts, graph.index(side), -1) if level == "incidence" else parts


def _as_labels(cells: Any) -> Texts:
    return Texts.of(cells).tidy().map(without_empty_fraction)


def _parts(table: RawTable, column: str) -> NDArray[np.int8]:
    texts = Texts.of(table.columns[column]).tidy()
    parts = np.array([_SPLIT_NAMES.get(value.lower(), -2) for value in texts.values.to_pylist()], np.int8)
    if (parts < -1).any():
        row, value = texts.first(parts < -1)
        raise HedgerowError(
            f"{table.at(row)}: {quoted(value)} in the --split-column {column!r} is not train, valid, test or blank. "
            f"Correct it or, to split by other values, train with --split column:{column}."
        )
    return texts.per_row(parts, -1)


def _per_item(codes: Indices, items: Items, owner: Indices, table: RawTable, column: str) -> NDArray[Any]:
    """The one value that each item's rows agree on. Blanks agree with anything."""
    first, values = np.full(items.size, len(codes)), np.full(items.size, -1, codes.dtype)
    for chunk in chunks(len(codes)):
        rows = chunk.start + np.flatnonzero((codes[chunk] >= 0) & (owner[chunk] >= 0))
        new = rows[values[owner[rows]] < 0]
        np.minimum.at(first, owner[new], new)
        values[owner[new]] = codes[first[owner[new]]]
        differs = values[owner[rows]] != codes[rows]
        if differs.any():
            row = rows[differs.argmax()]
            raise HedgerowError(
                f"{table.at(row)}: {column!r} differs from {table.place(int(first[owner[row]]))}, though both are "
                f"about {items.side} {quoted(items.name(owner[row]))}. It must have one value for each {items.side}."
            )
    release(owner)
    return values


def _label_notes(level: Level, name: str, labels: Categorical) -> Iterator[str]:
    classes = labels.category_source.packed.to_arrow()
    labelled = sum(np.count_nonzero(codes >= 0) for codes in pieces(labels.codes))
    yield (
        f"The {level} labels are {name!r}: {labelled:,} of {len(labels):,} labelled, "
        f"with the values {listing(classes, 8) or 'all blank'}."
    )
    stand_ins = classes.filter(pc.match_substring_regex(classes, _STAND_INS)).to_pylist()
    if pc.sum(pc.match_substring_regex(classes, r"^-\d")).as_py() != 1:  # Among other negative numbers, -1 is one.
        stand_ins = [text for text in stand_ins if text != "-1"]
    if stand_ins:
        flags = " ".join(f"--unlabelled {shlex.quote(text)}" for text in stand_ins)
        yield f"Only a blank is unlabelled. To count {listing(stand_ins, 8)} as blank too, pass {flags}."
    if alike := lookalikes(classes):
        yield f"The labels {listing(alike)} look alike, but are different classes. Correct one if it is a slip."
