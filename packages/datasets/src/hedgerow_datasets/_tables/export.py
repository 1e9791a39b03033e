"""A hypergraph as one flat table."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hedgerow import (
    LEVELS,
    SIDES,
    SPLITS,
    Categorical,
    Column,
    IncidenceStore,
    Indices,
    Level,
    Table,
    is_blank,
    kind_of,
)

from .cells import pick

log = logging.getLogger("hedgerow")

# For attributes that only one format needs. No header starts so, since headers are stripped.
PRIVATE_PREFIX = " hedgerow "


def named_columns(table: Table) -> Iterator[tuple[str, Column]]:
    """Everything in a table but its ids, its feature matrix and its private attributes."""
    if table.labels is not None:
        yield table.label_name, table.labels
    if table.split is not None:
        yield "split", Categorical(table.split, SPLITS)
    for name, column in {**table.columns, **table.attributes}.items():
        if not name.startswith(PRIVATE_PREFIX):
            yield name, column


def warn_of_lost_features(store: IncidenceStore, path: Path) -> None:
    if levels := [level for level in LEVELS if store.table(level).features is not None]:
        log.warning("%s does not hold the %s feature matrix. A .h5 store does.", path.name, " and ".join(levels))


def python_values(column: Column) -> list[Any]:
    """Each cell, with tags as a list, a vector as an array and a blank as None."""
    if not isinstance(column, Categorical):
        return [None if blank else value for blank, value in zip(is_blank(column), column, strict=True)]
    return [json.loads(text) if text and column.kind == "tags" else text for text in column.texts()]


def _as_series(column: Column) -> Any:
    if kind_of(column) in ("tags", "vectors"):
        return pd.Series(python_values(column), dtype=object)
    return pd.array(column.texts(), dtype="string") if isinstance(column, Categorical) else column


def to_frame(store: IncidenceStore) -> pd.DataFrame:
    """A row per incidence, then one for each empty hyperedge and isolated node, with the other id blank."""
    alone = {side: np.flatnonzero(store.grouping(side).sizes == 0) for side in SIDES}
    none = {side: np.full(len(alone[side]), -1) for side in SIDES}
    rows: dict[Level, Indices] = {
        "incidence": np.concatenate([np.arange(store.count("incidence")), none["hyperedge"], none["node"]]),
        "hyperedge": np.concatenate([store.index("hyperedge"), alone["hyperedge"], none["node"]]),
        "node": np.concatenate([store.index("node"), none["hyperedge"], alone["node"]]),
    }
    columns: dict[str, Any] = {}

    def add(level: Level, name: str, column: Column) -> None:
        while name in columns:
            name = f"{level}_{name}"
        columns[name] = _as_series(pick(column, rows[level]))

    for side in reversed(SIDES):
        for name, texts in store.ids(side).items():
            add(side, name, Categorical(np.arange(len(texts)), texts))
    for level in rows:
        for name, column in named_columns(store.table(level)):
            add(level, name, column)
    return pd.DataFrame(columns)
