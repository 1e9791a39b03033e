"""Joining new rows to the hypergraph that a run already knows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import HedgerowError
from .hashing import id_hashes
from .matching import Rows, key_names
from .relations import Relations
from .store import SIDES, Hypergraph, IncidenceStore, Side
from .table import LEVELS, NO_SPLIT, Categorical, Column, Indices, Level, Mask, Matrix, Table, blanks_like, is_blank


def join(history: IncidenceStore, new: IncidenceStore, rows: Rows) -> Hypergraph:
    """One hypergraph with the history's items first, and with those of `new` in their `rows`.

    New values replace old ones, and blanks replace nothing.
    """
    tables = {f"{level}s": _merge(history, new, level, rows[level]) for level in LEVELS}
    node, hyperedge = (_overlay(history.index(side), rows[side][new.index(side)], rows["incidence"]) for side in SIDES)
    return Hypergraph(hyperedge, node, metadata=history.metadata, **tables)


def _merge(history: IncidenceStore, new: IncidenceStore, level: Level, rows: Indices) -> Table:
    old, fresh = history.table(level), new.table(level)
    count = max(old.count, rows.max(initial=-1) + 1)
    marks = Relations(history).marks(level)
    return Table(
        count,
        ids={} if level == "incidence" else _merge_ids(history, new, level, rows),
        columns={name: _merge_column(x, fresh.columns.get(name), rows, count) for name, x in old.columns.items()},
        attributes={name: _merge_column(x, fresh.attributes.get(name), rows, count) for name, x in marks.items()},
        features=_merge_features(old.features, fresh.features, rows, count, level, Relations(new).is_main(level)),
        labels=None if old.labels is None else _merge_column(old.labels, fresh.labels, rows, count),
        label_name=old.label_name,
        split=None if old.split is None else np.pad(old.split, (0, count - old.count), constant_values=NO_SPLIT),
    )


def _merge_ids(history: IncidenceStore, new: IncidenceStore, side: Side, rows: Indices) -> dict[str, Any]:
    old, is_added = history.ids(side), rows >= history.count(side)
    if not new.table(side).id_names:
        # A name that no old id has. It follows a hyperedge's members, and not its row.
        keys = id_hashes(new, side, history.count(side)) if side == "hyperedge" else rows
        unnamed = np.array([f"(unnamed {key})" for key in keys[is_added]], object)
        return {name: _overlay(texts, unnamed, rows[is_added]) for name, texts in old.items()}
    fresh = [new.ids(side)[name] for name in key_names(history, new, side)]
    merged = {name: _overlay(texts, added, rows) for (name, texts), added in zip(old.items(), fresh, strict=True)}
    # An id that starts again goes to its latest holder.
    first = next(iter(merged.values()))
    main = np.flatnonzero(_overlay(Relations(history).is_main(side), Relations(new).is_main(side), rows))
    for row in main[pd.DataFrame(merged, dtype=object).iloc[main].duplicated(keep="last").to_numpy()]:
        first[row] += f" (earlier, {row})"
    return merged


def _overlay(old: Any, new: Any, rows: Indices) -> Any:
    merged = np.empty(max(len(old), rows.max(initial=-1) + 1), old.dtype)
    merged[: len(old)], merged[rows] = old, new
    return merged


def _merge_column(old: Column, new: Column | None, rows: Indices, count: int) -> Column:
    known = np.zeros(0, int) if new is None else np.flatnonzero(~is_blank(new))
    if isinstance(old, Categorical):
        texts = np.pad(old.texts(), (0, count - len(old)), constant_values=None)  # type: ignore[call-overload]
        if isinstance(new, Categorical):
            texts[rows[known]] = new.texts()[known]
        return Categorical.of(texts, old.kind)
    values = np.concatenate([old, np.asarray(blanks_like(old, count - len(old)))])
    if new is not None:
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
    source = _overlay(np.arange(old.shape[0]), old.shape[0] + given, rows[given])
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        return np.vstack([old, new])[source]
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(old), sparse.csr_array(new)], format="csr")[source]
