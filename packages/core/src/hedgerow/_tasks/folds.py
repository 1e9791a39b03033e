"""Asking about items whose labels are known, without showing any item its own."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._data.hashing import id_hashes, incidence_hashes
from .._data.splits import units_of
from .._data.store import IncidenceStore
from .._data.table import Level, Mask
from .query import Query, RunData

FOLDS = 5
_NO_FOLD = np.int8(-1)


def queries_by_fold(
    data: RunData,
    store: IncidenceStore,
    labelled: Level,
    shown: Mask,
    level: Level,
    wanted: Mask,
    given: Mask | bool = True,
) -> Iterator[Query]:
    """Queries for the `wanted` items of a `level`, which see the labels that are `shown` at the `labelled` one.

    An item with such a label is asked about without its fold of the `given` ones, whichever others are wanted.
    """
    sees_own_label = data.shows_labels and not data.clock
    hidden_in = np.where(shown & given & sees_own_label, _folds(data, store, labelled, level), _NO_FOLD)
    asked_in = np.full(store.count(level), _NO_FOLD)
    if level == labelled:
        asked_in = hidden_in
    elif level == "incidence" and labelled != "incidence":
        asked_in = hidden_in[store.index(labelled)]
    elif level == "hyperedge" and labelled == "incidence":
        np.maximum.at(asked_in, store.index("hyperedge"), hidden_in)
    for fold in range(_NO_FOLD, FOLDS):
        if len(items := np.flatnonzero(wanted & (asked_in == fold))):
            yield Query(store, items, shown if fold == _NO_FOLD else shown & (hidden_in != fold))


def _folds(data: RunData, store: IncidenceStore, labelled: Level, level: Level) -> NDArray[np.int8]:
    """The fold of each labelled item. Folds divide hyperedges if the split does, and if incidences are asked about."""
    seed = data.settings.seed + 1
    if level == "incidence" and data.settings.split_within:
        return (incidence_hashes(store, seed, np.arange(store.count(level))) % np.uint64(FOLDS)).astype(np.int8)
    side, unit = units_of(store, labelled)
    return (id_hashes(store, side, seed) % np.uint64(FOLDS)).astype(np.int8)[unit]
