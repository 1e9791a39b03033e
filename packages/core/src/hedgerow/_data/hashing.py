"""Seeded random numbers that follow an item's id, not its row."""

import numpy as np
from numpy.typing import NDArray

from .chunks import chunks
from .store import IncidenceStore, Side
from .table import Categorical, Column, Indices, Level


def scramble(keys: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """Uniform 64-bit numbers, the same for the same key and seed."""
    from pandas.util import hash_array

    salt = hash_array(np.array([seed + 1], dtype=np.uint64))
    return np.asarray(hash_array(keys ^ salt))


def id_hashes(store: IncidenceStore, side: Side, seed: int) -> NDArray[np.uint64]:
    """A uniform 64-bit number for each node or hyperedge, which depends on its id and the seed alone.

    Where only the nodes have ids, a hyperedge goes by its members and by how many like it came before.
    """
    import pandas as pd

    keys = np.zeros(store.count(side), dtype=np.uint64)
    if side == "hyperedge" and store.table("node").id_names and not store.table(side).id_names:
        keys = member_set_keys(store.index(side), store.index("node"), len(keys), id_hashes(store, "node", seed))
        keys += pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64)
        return scramble(keys, seed)
    for chunk in chunks(len(keys)):
        keys[chunk] = own_id_hashes(store, side, np.arange(chunk.start, chunk.stop), seed)
    return keys


def own_id_hashes(store: IncidenceStore, side: Side, rows: Indices, seed: int) -> NDArray[np.uint64]:
    """Those of some rows, by their ids as they are written. No other row's is read."""
    from pandas.util import hash_array

    keys = np.zeros(len(rows), np.uint64)
    for texts in store.ids(side, rows).values() if len(rows) else ():
        keys = scramble(keys ^ hash_array(texts, categorize=False), seed)
    return keys


def incidence_hashes(store: IncidenceStore, seed: int, rows: Indices) -> NDArray[np.uint64]:
    """Likewise for some incidences, from the ids of their hyperedges and nodes."""
    hyperedge, node = (id_hashes(store, side, seed)[store.index(side)[rows]] for side in ("hyperedge", "node"))
    return scramble(scramble(hyperedge, seed) ^ node, seed)


def row_hashes(store: IncidenceStore, level: Level, rows: Indices, seed: int) -> NDArray[np.uint64]:
    """Likewise for some items of any level."""
    return incidence_hashes(store, seed, rows) if level == "incidence" else id_hashes(store, level, seed)[rows]


def column_hashes(column: Column) -> NDArray[np.uint64]:
    """A 64-bit number for each row, equal for equal values."""
    from pandas.util import hash_array

    if isinstance(column, Categorical):
        used = column.compact()
        return np.asarray(np.append(hash_array(used.categories, categorize=False), ~np.uint64(0))[used.codes])
    if column.ndim == 2:
        return np.asarray(hash_array(np.array([row.tobytes() for row in column], object)))
    return np.asarray(hash_array(column))


def member_set_keys(
    hyperedge: Indices, node: Indices, count: int, node_keys: NDArray[np.uint64] | None = None
) -> NDArray[np.uint64]:
    """A 64-bit key per hyperedge, equal for those with the same members. Nodes go by their keys, or else their rows."""
    keys = np.zeros(count, np.uint64)
    for rows in chunks(len(node)):
        members = scramble(node[rows].astype(np.uint64), 0) if node_keys is None else node_keys[node[rows]]
        np.add.at(keys, hyperedge[rows], members)
    return keys
