"""Encoders that turn typed columns into features."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    as_numbers,
    chunks,
    tally,
)

_SECONDS_IN = {"day": 86_400, "week": 604_800, "year": 31_556_952}
_WIDEST_DENSE = 64
_NORMAL_IQR = 1.349
# What a category stands for drifts. A fainter one-hot makes a model turn to its recent labels first.
_HOT_UNDER_A_CLOCK = 0.2
# Soft steps along a number, from which a short training can learn a sharp threshold.
_STEPS, _STEEPNESS = [-1.0, -0.6, -0.2, 0.2, 0.6, 1.0], 4

Encoder = dict[str, Any]
Split = NDArray[np.int8] | None


class Columns(Transform):
    """Features from the tables' columns. Fitting reads no label, and no validation or test row.

    A number becomes asinh((x - median) / spread), which tames heavy tails, and a flag for blanks if
    there were any. A date adds its phase in the day, week and year. A category becomes a one-hot
    vector, with one place for blanks, and one for the rare and the unseen.

    Args:
        max_categories: How many of a column's commonest categories get a place of their own.
    """

    encodes_columns = past_only = True

    def __init__(self, max_categories: int = 100) -> None:
        if max_categories < 1:
            raise HedgerowError(f"columns.max_categories must be 1 or more, not {max_categories}.")
        self.max_categories = max_categories

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        state = {}
        for level in LEVELS:
            split = context.split if level == context.level else None
            columns = sorted(store.table(level).columns.items())
            state[level] = [{"name": name, **self._fit_column(column, split)} for name, column in columns]
        self.state = {level: encoders for level, encoders in state.items() if encoders}

    def lookups(self, store: IncidenceStore) -> Mapping[Level, Lookup]:
        hot = _HOT_UNDER_A_CLOCK if self.clock else 1.0
        return {level: _lookup(store.table(level), self.state[level], hot) for level in LEVELS if level in self.state}

    def _fit_column(self, column: Column, split: Split) -> Encoder:
        if not isinstance(column, Categorical):
            has_steps = self.clock and column.dtype.kind != "M"
            return _fit_numbers(column, split) | ({"steps": _STEPS} if has_steps else {})
        counts = tally(_training_chunks(column.codes, split), len(column.categories))
        common = np.argsort(-counts, kind="stable")[: self.max_categories]
        return {"kind": "categories", "common": sorted(column.categories[common[counts[common] > 0]])}


def _training_chunks(values: NDArray[Any], split: Split) -> Iterator[NDArray[Any]]:
    return (values[rows] if split is None else values[rows][split[rows] <= 0] for rows in chunks(len(values)))


def _fit_numbers(column: NDArray[Any], split: Split) -> Encoder:
    # Exact quartiles need this one copy, which they then reorder.
    known, count, has_blanks = np.empty(len(column)), 0, False
    for chunk in map(as_numbers, _training_chunks(column, split)):
        numbers = chunk[~np.isnan(chunk)]
        known[count : count + len(numbers)] = numbers
        count += len(numbers)
        has_blanks |= len(numbers) < len(chunk)
    known = known[:count] if count else np.zeros(1)
    least, most = known.min(), known.max()
    low, middle, high = np.percentile(known, [25, 50, 75], overwrite_input=True)
    spread = (high - low) / _NORMAL_IQR or max(most - middle, middle - least) or 1
    encoder = {"kind": "numbers", "middle": float(middle), "spread": float(spread), "periods": []}
    if column.dtype.kind == "M":
        # A cycle is of use only if training saw all of it, and at more than one phase.
        periods = [period for period in _SECONDS_IN.values() if most - least >= period and _phases_vary(known, period)]
        encoder |= {"kind": "dates", "periods": periods}
    return encoder | {"flag_blanks": has_blanks}


def _phases_vary(seconds: NDArray[np.float64], period: int) -> bool:
    return any((seconds[rows] % period != seconds[0] % period).any() for rows in chunks(len(seconds)))


def _lookup(table: Table, encoders: list[Encoder], hot: float) -> Lookup:
    """A column that the table lacks is all blanks."""
    numeric, categorical, width = [], [], 0
    for encoder in encoders:
        column = table.columns.get(encoder["name"])
        if column is not None and isinstance(column, Categorical) != (encoder["kind"] == "categories"):
            raise HedgerowError(f"Column {encoder['name']!r} held {encoder['kind']} in training, but not here.")
        if encoder["kind"] == "categories":
            if not isinstance(column, Categorical):
                column = Categorical(np.broadcast_to(np.int32(-1), table.count), [])
            categorical.append((column.codes, width + _places_by_code(column, encoder["common"])))
            width += len(encoder["common"]) + 2
        else:
            numbers = column if isinstance(column, np.ndarray) else np.broadcast_to(np.nan, table.count)
            numeric.append((numbers, encoder))

    def look_up(rows: Indices) -> Matrix:
        dense = [part for numbers, encoder in numeric for part in _encode_numbers(as_numbers(numbers[rows]), encoder)]
        return _join(len(rows), dense, [places[codes[rows]] for codes, places in categorical], width, hot)

    return look_up


def _places_by_code(column: Categorical, common: list[str]) -> NDArray[np.int32]:
    """Each category's place, and last, where the code -1 finds it, the place of blanks."""
    places = Categorical(np.arange(len(column.categories)), column.categories).codes_in(common)
    return np.append(np.where(places < 0, len(common), places), np.int32(len(common) + 1))


def _encode_numbers(numbers: NDArray[np.float64], encoder: Encoder) -> list[NDArray[np.float32]]:
    blank = np.isnan(numbers)
    parts = [np.arcsinh((numbers - encoder["middle"]) / encoder["spread"])]
    parts += [np.tanh(_STEEPNESS * (parts[0] - step)) for step in encoder.get("steps", ())]
    parts += [wave(numbers % p * (2 * np.pi / p)) for p in encoder["periods"] for wave in (np.sin, np.cos)]
    flags = [blank] if encoder["flag_blanks"] else []
    return [part.astype(np.float32) for part in (*(np.where(blank, 0, part) for part in parts), *flags)]


def _join(
    count: int, dense: list[NDArray[np.float32]], places: list[NDArray[np.int32]], width: int, hot: float
) -> Matrix:
    """The numbers, then the one-hot part, which is sparse if it is wide."""
    if width <= _WIDEST_DENSE:
        matrix = np.zeros((count, len(dense) + width), np.float32)
        for position, values in enumerate(dense):
            matrix[:, position] = values
        for place in places:
            matrix[np.arange(count), len(dense) + place] = hot
        return matrix
    from scipy.sparse import csr_array

    data = np.column_stack([*dense, *(np.full(count, hot, np.float32) for _ in places)])
    indices = np.column_stack([*(np.full(count, i) for i in range(len(dense))), *(len(dense) + p for p in places)])
    offsets = np.arange(count + 1) * data.shape[1]
    return csr_array((data.ravel(), indices.ravel(), offsets), shape=(count, len(dense) + width))
