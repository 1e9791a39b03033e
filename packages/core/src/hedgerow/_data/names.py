"""Nodes and hyperedges under the user's ids, each as one text."""

from collections.abc import Sequence

import numpy as np

from .._base.errors import HedgerowError
from .relations import Relations
from .store import IncidenceStore, Side
from .table import Indices

# A key of several columns has a value for each.
Id = str | int | Sequence[str | int]


def names(store: IncidenceStore, side: Side, rows: Indices) -> list[str]:
    return [", ".join(key) for key in zip(*store.ids(side, rows).values(), strict=True)]


def row_named(store: IncidenceStore, side: Side, wanted: Id, where: str = "The run's data") -> int:
    """Among the main table's nodes or hyperedges."""
    key = ", ".join(map(str, wanted)) if isinstance(wanted, list | tuple) else str(wanted)
    rows = np.flatnonzero(Relations(store).is_main(side))
    known = names(store, side, rows)
    if key not in known:
        raise HedgerowError(f"{where} has no {side} {key!r}. Its ids look like {known[0]!r}.")
    return int(rows[known.index(key)])
