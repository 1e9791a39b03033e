"""Numbers, dates and vectors as dense features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow import as_numbers, chunks, is_blank

from ._fitting_rows import Encoder, Split, fitting_chunks

_SECONDS_IN = {"day": 86_400, "week": 604_800, "year": 31_556_952}
_NORMAL_IQR = 1.349
# Soft steps along a number, from which a short training can learn a sharp threshold.
_STEPS, _STEEPNESS = [-1.0, -0.6, -0.2, 0.2, 0.6, 1.0], 4
# A longer vector is scaled down to weigh as much as this many numbers.
_MOST_WEIGHT = 16


def fit_numbers(column: NDArray[Any], split: Split, has_steps: bool) -> Encoder:
    # Exact quartiles need this one copy, which they then reorder.
    known, count, has_blanks = np.empty(len(column)), 0, False
    for chunk in map(as_numbers, fitting_chunks(column, split)):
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
    elif has_steps:
        encoder["steps"] = _STEPS
    return encoder | {"flag_blanks": has_blanks}


def _phases_vary(seconds: NDArray[np.float64], period: int) -> bool:
    return any((seconds[rows] % period != seconds[0] % period).any() for rows in chunks(len(seconds)))


def encode_numbers(column: NDArray[Any], encoder: Encoder) -> NDArray[np.float32]:
    numbers = as_numbers(column)
    parts = [np.arcsinh((numbers - encoder["middle"]) / encoder["spread"])]
    parts += [np.tanh(_STEEPNESS * (parts[0] - step)) for step in encoder.get("steps", ())]
    parts += [wave(numbers % p * (2 * np.pi / p)) for p in encoder["periods"] for wave in (np.sin, np.cos)]
    return _with_blanks(np.column_stack(parts), np.isnan(numbers), encoder)


def fit_vectors(column: NDArray[Any], split: Split) -> Encoder:
    places = [fit_numbers(numbers, split, has_steps=False) for numbers in column.T]
    of_places = {key: [place[key] for place in places] for key in ("middle", "spread")}
    return {"kind": "vectors", **of_places, "flag_blanks": places[0]["flag_blanks"]}


def encode_vectors(column: NDArray[Any], encoder: Encoder) -> NDArray[np.float32]:
    scale = min(1, _MOST_WEIGHT / column.shape[1]) ** 0.5
    return _with_blanks(scale * np.arcsinh((column - encoder["middle"]) / encoder["spread"]), is_blank(column), encoder)


def _with_blanks(values: NDArray[Any], blank: NDArray[np.bool_], encoder: Encoder) -> NDArray[np.float32]:
    flags = [blank] if encoder["flag_blanks"] else []
    return np.column_stack([np.where(blank[:, None], 0, values), *flags]).astype(np.float32)
