"""Joining new rows to the hypergraph that a run already knows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._errors import HedgerowError
from .store import SIDES, Hypergraph, IncidenceStore, Side
from .structure import member_set_keys
from .table import LEVELS, NO_SPLIT, Categorical, Column, Indices, Level, Matrix, Table

_FEWEST_TO_RECOGNISE = 10


def join(
    history: IncidenceStore, new: IncidenceStore, *, all_new: bool = False
) -> tuple[Hypergraph, Mapping[Level, Indices]]:
    """One hypergraph with the history's rows first, and the row in it of each new item.

    Nodes and hyperedges match by id. Those without ids are new, unless they plainly repeat the history.
    The k-th listing of a member in a hyperedge matches the history's k-th.
    New values replace old ones, and blanks replace nothing. With `all_new`, no hyperedge matches.
    """
    rows: dict[Level, Indices] = {"node": _match_nodes(history, new)}
    after_history = history.count("hyperedge") + np.arange(new.count("hyperedge"))
    rows["hyperedge"] = after_history if all_new else _match_hyperedges(history, new, rows["node"])
    pairs = [rows[side][new.index(side)] for side in SIDES]
    rows["incidence"] = _match(_listings([history.index(side) for side in SIDES]), _listings(pairs))
    tables = {f"{level}s": _merge(history, new, level, rows[level]) for level in LEVELS}
    node, hyperedge = (
        _overlay(history.index(s), index, rows["incidence"]) for s, index in zip(SIDES, pairs, strict=True)
    )
    return Hypergraph(hyperedge, node, metadata=history.metadata, **tables), rows


def _match_nodes(history: IncidenceStore, new: IncidenceStore) -> Indices:
    if new.table("node").ids:
        return _match_ids(history, new, "node")
    is_same = all(np.array_equal(history.index(side), new.index(side)) for side in SIDES)
    return np.arange(new.count("node")) + (0 if is_same else history.count("node"))


def _match_hyperedges(history: IncidenceStore, new: IncidenceStore, node_rows: Indices) -> Indices:
    """Without ids, two lists of the same members may be two events. But a whole table is not repeated by chance."""
    if new.table("hyperedge").ids:
        return _match_ids(history, new, "hyperedge")
    old = member_set_keys(history.index("hyperedge"), history.index("node"), history.count("hyperedge"))
    fresh = member_set_keys(new.index("hyperedge"), node_rows[new.index("node")], new.count("hyperedge"))
    found = np.full(len(fresh), -1)
    shorter, longer = sorted((fresh, old), key=len)
    if len(np.unique(shorter)) >= _FEWEST_TO_RECOGNISE or len(old) == len(fresh):
        start, is_misaligned = divmod(longer.tobytes().find(shorter.tobytes()), old.itemsize)
        if not is_misaligned:  # which -1, for not found, is too
            new_start, old_start = (0, start) if shorter is fresh else (start, 0)
            found[new_start : new_start + len(shorter)] = old_start + np.arange(len(shorter))
    return _with_new_rows(found, len(old))


def _with_new_rows(found: Indices, count: int) -> Indices:
    return np.where(found >= 0, found, count + np.cumsum(found < 0) - 1)


def _match_ids(history: IncidenceStore, new: IncidenceStore, side: Side) -> Indices:
    old_ids, new_ids = history.ids(side), new.ids(side)
    if len(old_ids) != len(new_ids):
        raise HedgerowError(f"The run names a {side} by {list(old_ids)}, but the new data by {list(new_ids)}.")
    names = old_ids if old_ids.keys() == new_ids.keys() else new_ids
    return _match(list(old_ids.values()), [new_ids[name] for name in names])


def _listings(pairs: list[Indices]) -> list[Any]:
    frame = pd.DataFrame(dict(enumerate(pairs)))
    return [*pairs, frame.groupby([0, 1]).cumcount().to_numpy()]


def _match(old_keys: list[Any], new_keys: list[Any]) -> Indices:
    found = pd.MultiIndex.from_arrays(old_keys).get_indexer(pd.MultiIndex.from_arrays(new_keys))
    return _with_new_rows(found, len(old_keys[0]))


def _merge(history: IncidenceStore, new: IncidenceStore, level: Level, rows: Indices) -> Table:
    old, fresh = history.table(level), new.table(level)
    count = max(old.count, rows.max(initial=-1) + 1)
    ids = {} if level == "incidence" else _merge_ids(history.ids(level), fresh.ids, rows)
    columns = {
        name: _merge_column(column, fresh.columns.get(name, fresh.attributes.get(name)), rows, count, name)
        for name, column in old.columns.items()
    }
    labels = None if old.labels is None else _merge_column(old.labels, fresh.labels, rows, count, old.label_name)
    return Table(
        count,
        ids=ids,
        columns=columns,
        features=_merge_features(old.features, fresh.features, rows, count, level),
        labels=labels,
        label_name=old.label_name,
        split=None if old.split is None else np.pad(old.split, (0, count - old.count), constant_values=NO_SPLIT),
    )


def _merge_ids(old: Mapping[str, Any], new: Mapping[str, Any], rows: Indices) -> dict[str, Any]:
    if not new:
        # An item without an id is named by its row in the joined hypergraph, in a form that no old id has.
        added = rows[rows >= len(next(iter(old.values())))]
        unnamed = np.array([f"(unnamed {row})" for row in added], object)
        return {name: _overlay(texts, unnamed, added) for name, texts in old.items()}
    by_name = new if new.keys() == old.keys() else dict(zip(old, new.values(), strict=True))
    return {name: _overlay(texts, by_name[name], rows) for name, texts in old.items()}


def _overlay(old: Any, new: Any, rows: Indices) -> Any:
    merged = np.empty(max(len(old), rows.max(initial=-1) + 1), old.dtype)
    merged[: len(old)], merged[rows] = old, new
    return merged


def _merge_column(old: Column, new: Column | None, rows: Indices, count: int, name: str) -> Column:
    if new is not None and _kind(new) != _kind(old):
        if not _is_blank(new).all():
            raise HedgerowError(f"Column {name!r} held {_kind(old)} in training, but holds {_kind(new)} here.")
        new = None
    known = np.zeros(0, int) if new is None else np.flatnonzero(~_is_blank(new))
    if isinstance(old, Categorical):
        texts = np.pad(old.texts(), (0, count - len(old)), constant_values=None)  # type: ignore[call-overload]
        if isinstance(new, Categorical):
            texts[rows[known]] = new.texts()[known]
        return Categorical.of(texts)
    values = np.concatenate([old, np.full(count - len(old), None).astype(old.dtype)])
    if new is not None:
        values[rows[known]] = new[known]
    return values


def _kind(column: Column) -> str:
    return "text" if isinstance(column, Categorical) else "dates" if column.dtype.kind == "M" else "numbers"


def _is_blank(column: Column) -> Any:
    return column.codes < 0 if isinstance(column, Categorical) else np.isnan(column)


def _merge_features(old: Matrix | None, new: Matrix | None, rows: Indices, count: int, level: Level) -> Matrix | None:
    if old is None or (new is None and count == old.shape[0]):
        return old
    if new is None or new.shape[1] != old.shape[1]:
        given = "none" if new is None else new.shape[1]
        raise HedgerowError(
            f"The run needs {old.shape[1]} features for each new {level}, but the data has {given}. "
            f"Pass them with --{level}-features."
        )
    source = _overlay(np.arange(old.shape[0]), old.shape[0] + np.arange(len(rows)), rows)
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        return np.vstack([old, new])[source]
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(old), sparse.csr_array(new)], format="csr")[source]
