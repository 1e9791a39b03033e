"""Joining new rows to the hypergraph that a run already knows. Old arrays are copied, and no old text is read."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base.errors import HedgerowError
from .hashing import id_hashes
from .matching import Rows, key_names
from .relations import Relations
from .store import SIDES, Grouping, Hypergraph, IncidenceStore, Side
from .table import LEVELS, NO_SPLIT, Categorical, Column, Indices, Level, Mask, Matrix, Table, blanks_like, is_blank
from .text_index import TextIndex, category_index, id_indexes, rows_with_ids_like


def join(history: IncidenceStore, new: IncidenceStore, rows: Rows) -> Hypergraph:
    """One hypergraph with the history's items first, and with those of `new` in their `rows`.

    New values replace old ones, and blanks replace nothing. Only those attributes stay that `new` has too.
    """
    joiner = _Joiner(history, new, rows)
    tables = {f"{level}s": joiner.table(level) for level in LEVELS}
    node, hyperedge = (overlay(history.index(side), rows[side][new.index(side)], rows["incidence"]) for side in SIDES)
    joined = Hypergraph(hyperedge, node, metadata=history.metadata, **tables)
    joined.derived.update(joiner.indexes | _extended_grouping(history, joined))
    return joined


def overlay(old: Any, new: Any, rows: Indices) -> Any:
    """A copy of `old` with `new` in its `rows`, which may lie past its end."""
    merged = np.empty(max(len(old), rows.max(initial=-1) + 1), old.dtype)
    merged[: len(old)], merged[rows] = old, new
    return merged


class _Joiner:
    """It extends the history's `indexes` as it goes, so that the joined store need not make them again."""

    def __init__(self, history: IncidenceStore, new: IncidenceStore, rows: Rows) -> None:
        self.history, self.new, self.rows = history, new, rows
        self.indexes: dict[Hashable, Any] = {}

    def table(self, level: Level) -> Table:
        old, fresh, rows = self.history.table(level), self.new.table(level), self.rows[level]
        count = max(old.count, rows.max(initial=-1) + 1)
        marks, is_main = Relations(self.history).marks(level), Relations(self.new).is_main(level)
        kept = {name: x for name, x in old.attributes.items() if name in marks or name in fresh.attributes}
        return Table(
            count,
            ids={} if level == "incidence" else self._ids(level),
            columns={
                name: self._column(level, name, x, fresh.columns.get(name), count) for name, x in old.columns.items()
            },
            attributes={
                name: self._column(level, name, x, fresh.attributes.get(name), count) for name, x in kept.items()
            },
            features=_merge_features(old.features, fresh.features, rows, count, level, is_main),
            labels=None if old.labels is None else self._column(level, None, old.labels, fresh.labels, count),
            label_name=old.label_name,
            split=None if old.split is None else np.pad(old.split, (0, count - old.count), constant_values=NO_SPLIT),
        )

    def _ids(self, side: Side) -> dict[str, Any]:
        history, new, rows = self.history, self.new, self.rows[side]
        old, is_added = id_indexes(history, side), rows >= history.count(side)
        if new.table(side).id_names:
            fresh = [new.ids(side)[name][is_added] for name in key_names(history, new, side)]
        else:  # a name that no old id has. It follows a hyperedge's members, and not its row
            keys = id_hashes(new, side, history.count(side)) if side == "hyperedge" else rows
            fresh = [np.array([f"(unnamed {key})" for key in keys[is_added]], object)] * len(old)
        changed = rows[is_added]
        merged = {name: overlay(old[name].texts, texts, changed) for name, texts in zip(old, fresh, strict=True)}
        if new.table(side).id_names:
            alike = rows_with_ids_like(history, side, fresh)
            holders = alike[Relations(history).is_main(side)[alike]], rows[is_added & Relations(new).is_main(side)]
            changed = np.append(changed, _rename_earlier_holders(list(merged.values()), np.concatenate(holders)))
        self.indexes["ids", side] = {name: old[name].changed_to(texts, changed) for name, texts in merged.items()}
        return merged

    def _column(self, level: Level, name: str | None, old: Column, new: Column | None, count: int) -> Any:
        if not isinstance(old, Categorical):
            return _merge_values(old, new, self.rows[level], count)
        index = category_index(self.history, level, name)
        merged, self.indexes["categories", level, name] = _merge_texts(old, index, new, self.rows[level], count)
        return merged


def _rename_earlier_holders(ids: list[Any], rows: Indices) -> Indices:
    """An id that starts again goes to its latest holder among some rows. Returns those that lose theirs."""
    keys = list(zip(*(texts[rows] for texts in ids), strict=True))
    earlier = np.setdiff1d(rows, np.fromiter(dict(zip(keys, rows, strict=True)).values(), np.int64))
    for row in earlier:
        ids[0][row] += f" (earlier, {row})"
    return earlier


def _merge_texts(
    old: Categorical, index: TextIndex, new: Column | None, rows: Indices, count: int
) -> tuple[Categorical, TextIndex]:
    """New categories come after the old ones, which keep their codes."""
    codes = np.concatenate([old.codes, np.full(count - len(old), -1, np.int32)])
    if isinstance(new, Categorical):
        new = new.compact()
        alike, is_filled = index.rows_like(new.categories), new.codes >= 0
        code_of = dict(zip(index.texts[alike], alike.tolist(), strict=True))
        added = sorted(set(new.categories) - code_of.keys())
        added_codes = len(index.texts) + np.arange(len(added))
        code_of |= zip(added, added_codes.tolist(), strict=True)
        codes[rows[is_filled]] = np.array([code_of[text] for text in new.categories], np.int32)[new.codes[is_filled]]
        if added:
            index = index.changed_to(overlay(index.texts, added, added_codes), added_codes)
    return Categorical(codes, index.texts, old.kind), index


def _merge_values(old: Any, new: Column | None, rows: Indices, count: int) -> Column:
    values = np.concatenate([old, np.asarray(blanks_like(old, count - len(old)))])
    if new is not None:
        known = np.flatnonzero(~is_blank(new))
        values[rows[known]] = new[known]
    return values


def _merge_features(
    old: Matrix | None, new: Matrix | None, rows: Indices, count: int, level: Level, is_main: Mask
) -> Matrix | None:
    if old is None or (new is None and count == old.shape[0]):
        return old
    if new is None or new.shape[1] != old.shape[1]:
        given = "none" if new is None else new.shape[1]
        raise HedgerowError(
            f"The run needs {old.shape[1]} features for each new {level}, but the data has {given}. "
            f"Pass them with --{level}-features."
        )
    given = np.flatnonzero(is_main | (rows >= old.shape[0]))  # a relation's zeros are blanks
    source = overlay(np.arange(old.shape[0]), old.shape[0] + given, rows[given])
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        return np.vstack([old, new])[source]
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(old), sparse.csr_array(new)], format="csr")[source]


def _extended_grouping(history: IncidenceStore, joined: IncidenceStore) -> dict[Hashable, Grouping]:
    """Where no old hyperedge gains a member, only the new ones need sorting."""
    hyperedges, incidences = history.count("hyperedge"), history.count("incidence")
    added = joined.index("hyperedge")[incidences:] - hyperedges
    if (added < 0).any():
        return {}
    old, new = history.grouping("hyperedge"), Grouping.of(added, joined.count("hyperedge") - hyperedges)
    order, offsets = np.append(old.order, incidences + new.order), np.append(old.offsets, incidences + new.offsets[1:])
    return {("grouping", "hyperedge"): Grouping(order, offsets)}
