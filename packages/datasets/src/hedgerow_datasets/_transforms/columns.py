"""The encoder of all typed columns but free text."""

from collections.abc import Mapping

import numpy as np

from hedgerow import (
    LEVELS,
    Categorical,
    Column,
    FitContext,
    HedgerowError,
    IncidenceStore,
    Indices,
    Level,
    Lookup,
    Matrix,
    Table,
    Transform,
    kind_of,
)

from ._fitting_rows import Encoder, Split, split_at
from ._numbers import encode_numbers, encode_vectors, fit_numbers, fit_vectors

_WIDEST_DENSE = 64
# What a category stands for drifts. A fainter one-hot makes a model turn to its recent labels first.
_HOT_UNDER_A_CLOCK = 0.2


class Columns(Transform):
    """Features from the tables' columns. Fitting reads no label, and no validation or test row.

    A number becomes asinh((x - median) / spread), which tames heavy tails, and a flag for blanks if there were any.
    So does each number of a vector. A date adds its phase in the day, week and year. A category or a tag has a place
    in a sparse vector, with one more for blanks, and one for the rare and the unseen.

    Args:
        max_categories: How many of a column's commonest categories or tags may get a place of their own.
    """

    encodes = ("numbers", "dates", "vectors", "categories", "tags")
    past_only = True
    needs_history = False

    def __init__(self, max_categories: int = 10_000) -> None:
        if max_categories < 1:
            raise HedgerowError(f"columns.max_categories must be 1 or more, not {max_categories}.")
        self.max_categories = max_categories

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        state = {
            level: [
                {"name": name, **self._fit_column(column, split_at(level, context))}
                for name, column in sorted(store.table(level).columns.items())
                if kind_of(column) in self.encodes
            ]
            for level in LEVELS
        }
        self.state = {level: encoders for level, encoders in state.items() if encoders}

    def lookups(self, store: IncidenceStore) -> Mapping[Level, Lookup]:
        hot = _HOT_UNDER_A_CLOCK if self.clock else 1.0
        return {level: _lookup(store.table(level), self.state[level], hot) for level in LEVELS if level in self.state}

    def _fit_column(self, column: Column, split: Split) -> Encoder:
        from ._categories import fit_categories

        if isinstance(column, Categorical):
            return fit_categories(column, split, self.max_categories)
        if kind_of(column) == "vectors":
            return fit_vectors(column, split)
        return fit_numbers(column, split, has_steps=self.clock is not None)


def _lookup(table: Table, encoders: list[Encoder], hot: float) -> Lookup:
    """The numbers, and then the categories. It is sparse if those are wide."""
    from scipy import sparse

    from ._categories import rows_by_code

    numeric, categorical = [], []
    for encoder in encoders:
        column = _column_for(table, encoder)
        if isinstance(column, Categorical):
            categorical.append((column.codes, hot * rows_by_code(column, encoder)))
        else:
            numeric.append((column, encode_vectors if encoder["kind"] == "vectors" else encode_numbers, encoder))
    is_dense = sum(by_code.shape[1] for _, by_code in categorical) <= _WIDEST_DENSE

    def look_up(rows: Indices) -> Matrix:
        dense = [encode(column[rows], encoder) for column, encode, encoder in numeric]
        places = [by_code[codes[rows]] for codes, by_code in categorical]
        if is_dense:
            return np.hstack([*dense, *(part.toarray() for part in places)], dtype=np.float32)
        return sparse.hstack([*map(sparse.csr_array, dense), *places], format="csr", dtype=np.float32)

    return look_up


def _column_for(table: Table, encoder: Encoder) -> Column:
    """A column that the table lacks is all blanks."""
    name, kind = encoder["name"], encoder["kind"]
    shape = (table.count, *np.shape(encoder.get("middle", 0)))
    if (column := table.columns.get(name)) is None:
        return Categorical.blanks(table.count, kind) if "common" in encoder else np.broadcast_to(np.nan, shape)
    if kind_of(column) != kind or (isinstance(column, np.ndarray) and column.shape != shape):
        raise HedgerowError(f"Column {name!r} held {kind} in training, but not such {kind} here.")
    return column
