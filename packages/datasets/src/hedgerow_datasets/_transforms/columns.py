"""Encoders that turn typed columns into features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow import LEVELS, Categorical, Column, FitContext, HedgerowError, IncidenceStore, Level, Matrix, Transform

_SECONDS_IN = {"day": 86_400, "week": 604_800, "year": 31_556_952}
_WIDEST_DENSE = 64
_NORMAL_IQR = 1.349

Encoder = dict[str, Any]


class Columns(Transform):
    """Features from the tables' columns. Fitting reads no label, and no validation or test row.

    A number becomes asinh((x - median) / spread), which tames heavy tails, and a flag for blanks if
    there were any. A date adds its phase in the day, week and year. A category becomes a one-hot
    vector, with one place for blanks, and one for the rare and the unseen.

    Args:
        max_categories: How many of a column's commonest categories get a place of their own.
    """

    def __init__(self, max_categories: int = 100) -> None:
        if max_categories < 1:
            raise HedgerowError(f"columns.max_categories must be 1 or more, not {max_categories}.")
        self.max_categories = max_categories

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        state = {}
        for level in LEVELS:
            rows = np.flatnonzero(context.split <= 0) if level == context.level else np.arange(store.count(level))
            columns = sorted(store.table(level).columns.items())
            state[level] = [{"name": name, **self._fit_column(column[rows])} for name, column in columns]
        self.state = {level: encoders for level, encoders in state.items() if encoders}

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        return {level: _encode_level(store, level, self.state[level]) for level in LEVELS if level in self.state}

    def _fit_column(self, column: Column) -> Encoder:
        if isinstance(column, Categorical):
            counts = np.bincount(column.codes + 1, minlength=len(column.categories) + 1)[1:]
            common = np.argsort(-counts, kind="stable")[: self.max_categories]
            return {"kind": "categories", "common": sorted(column.categories[common[counts[common] > 0]])}
        numbers = _as_numbers(column)
        known = numbers[~np.isnan(numbers)]
        low, middle, high = np.percentile(known, [25, 50, 75]) if len(known) else (0, 0, 0)
        spread = (high - low) / _NORMAL_IQR or np.abs(known - middle).max(initial=0) or 1
        encoder = {"kind": "numbers", "middle": float(middle), "spread": float(spread), "periods": []}
        if column.dtype.kind == "M":
            # A cycle is of use only if training saw all of it, and at more than one phase.
            span = np.ptp(known) if len(known) else 0
            periods = [period for period in _SECONDS_IN.values() if span >= period and np.ptp(known % period)]
            encoder |= {"kind": "dates", "periods": periods}
        return encoder | {"flag_blanks": len(known) < len(numbers)}


def _as_numbers(column: NDArray[Any]) -> NDArray[np.float64]:
    if column.dtype.kind == "M":
        return np.asarray((column - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return column.astype(np.float64)


def _encode_level(store: IncidenceStore, level: Level, encoders: list[Encoder]) -> Matrix:
    table = store.table(level)
    dense, places, width = [], [], 0
    for encoder in encoders:
        column = table.columns.get(encoder["name"])
        if column is not None and isinstance(column, Categorical) != (encoder["kind"] == "categories"):
            raise HedgerowError(f"Column {encoder['name']!r} held {encoder['kind']} in training, but not here.")
        if encoder["kind"] == "categories":
            column = column if isinstance(column, Categorical) else Categorical(np.full(table.count, -1), [])
            places.append(width + _category_places(column, encoder["common"]))
            width += len(encoder["common"]) + 2
        else:
            numbers = _as_numbers(column) if isinstance(column, np.ndarray) else np.full(table.count, np.nan)
            dense += _encode_numbers(numbers, encoder)
    return _join(table.count, dense, places, width)


def _category_places(column: Categorical, common: list[str]) -> NDArray[np.int32]:
    places = column.codes_in(common)
    return np.where(column.codes < 0, len(common) + 1, np.where(places < 0, len(common), places))


def _encode_numbers(numbers: NDArray[np.float64], encoder: Encoder) -> list[NDArray[np.float32]]:
    blank = np.isnan(numbers)
    parts = [np.arcsinh((numbers - encoder["middle"]) / encoder["spread"])]
    parts += [wave(numbers % p * (2 * np.pi / p)) for p in encoder["periods"] for wave in (np.sin, np.cos)]
    flags = [blank] if encoder["flag_blanks"] else []
    return [part.astype(np.float32) for part in (*(np.where(blank, 0, part) for part in parts), *flags)]


def _join(count: int, dense: list[NDArray[np.float32]], places: list[NDArray[np.int32]], width: int) -> Matrix:
    """The numbers, then the one-hot part, which is sparse if it is wide."""
    if width <= _WIDEST_DENSE:
        matrix = np.zeros((count, len(dense) + width), np.float32)
        for position, values in enumerate(dense):
            matrix[:, position] = values
        for place in places:
            matrix[np.arange(count), len(dense) + place] = 1
        return matrix
    from scipy.sparse import csr_array

    data = np.column_stack([*dense, *(np.ones(count, np.float32) for _ in places)])
    indices = np.column_stack([*(np.full(count, i) for i in range(len(dense))), *(len(dense) + p for p in places)])
    offsets = np.arange(count + 1) * data.shape[1]
    return csr_array((data.ravel(), indices.ravel(), offsets), shape=(count, len(dense) + width))
