"""Finding a few ids or categories among a store's, without reading through them all."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .spellings import plain
from .store import Grouping, IncidenceStore, Side
from .table import Categorical, Indices, Level

Texts = NDArray[np.object_]
# To search for a larger share of the texts costs more than to read them all.
_FEW = 1 / 8


class TextIndex:
    """Texts by the hash of their `form`, which is sorted on the first search."""

    def __init__(self, texts: Texts, form: Callable[[str], str]) -> None:
        self.texts, self.form = texts, form
        self._sorted: tuple[Indices, Indices] | None = None

    def rows_like(self, texts: Texts) -> Indices:
        """In rising order, all rows whose text has the form of one of these, and perhaps others."""
        if len(texts) >= _FEW * len(self.texts):
            return np.arange(len(self.texts))
        if self._sorted is None:
            keys = self._keys(self.texts)
            order = np.argsort(keys)
            self._sorted = keys[order], order
        (keys, rows), wanted = self._sorted, self._keys(texts)
        bounds = np.column_stack([keys.searchsorted(wanted), keys.searchsorted(wanted, "right")]).ravel()
        return np.unique(Grouping(rows, bounds).take(np.arange(0, len(bounds), 2)).order)

    def like(self, texts: Texts) -> Texts:
        """The texts of those rows."""
        return self.texts[self.rows_like(texts)]

    def changed_to(self, texts: Texts, rows: Indices) -> TextIndex:
        """The index of other texts, which differ from these in some `rows` at most."""
        index = TextIndex(texts, self.form)
        if self._sorted is not None:
            keys = self._keys(texts[rows])
            order = np.argsort(keys)
            places = self._sorted[0].searchsorted(keys[order])
            index._sorted = (
                np.insert(self._sorted[0], places, keys[order]),
                np.insert(self._sorted[1], places, rows[order]),
            )
        return index

    def _keys(self, texts: Texts) -> Indices:
        return np.fromiter(map(hash, map(self.form, texts)), np.int64, len(texts))


def id_indexes(store: IncidenceStore, side: Side) -> dict[str, TextIndex]:
    """One for each key column."""
    return store.cached(("ids", side), lambda: {name: TextIndex(x, plain) for name, x in store.ids(side).items()})


def rows_with_ids_like(store: IncidenceStore, side: Side, ids: list[Texts]) -> Indices:
    """The items that may have one of these ids, whose columns are in the store's order."""
    found = [index.rows_like(texts) for index, texts in zip(id_indexes(store, side).values(), ids, strict=True)]
    return min(found, key=len)


def category_index(store: IncidenceStore, level: Level, name: str | None) -> TextIndex:
    """That of a column, or without a name of the labels. Free text and tags have no other spellings."""
    table = store.table(level)
    column = table.labels if name is None else table.all_columns[name]
    assert isinstance(column, Categorical)
    form = plain if column.kind == "categories" else str
    return store.cached(("categories", level, name), lambda: TextIndex(column.categories, form))
