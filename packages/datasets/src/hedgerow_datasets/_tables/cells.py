"""A column's cells as text. The work is done once for each distinct value."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import Categorical, Column, Indices, chunks, tally

from .._long_arrays import look_up, pieces
from .._packed_texts import PackedTexts, TextKind
from .distinct import encode
from .raw import blanks, is_text
from .streams import Cells

_SAMPLE_SIZE = 1000


class Texts(NamedTuple):
    """Row `i` holds `values[codes[i]]`, or is blank where the code is -1. Values come as they first appear."""

    codes: NDArray[np.int32]
    values: Any

    @classmethod
    def of(cls, *columns: Any) -> Texts:
        """Of some columns end to end, exactly as written."""
        parts = list(map(Cells.of, columns))
        # Whole numbers are quicker to tell apart before they are spelled.
        if not all(pa.types.is_integer(cells.type) and cells.type == parts[0].type for cells in parts):
            parts = [cells.map(as_text) for cells in parts]
        codes, values = encode(chain(*parts), sum(cells.count for cells in parts), parts[0].type)
        texts = cls(codes, as_text(values))
        return texts.without(blanks(texts.values))

    def without(self, dropped: NDArray[np.bool_]) -> Texts:
        """Make blanks of some of the values."""
        if not dropped.any():
            return self
        position = np.where(dropped, -1, np.cumsum(~dropped) - 1).astype(np.int32)
        return Texts(self.per_row(position, -1), self.values.filter(~dropped))

    def map(self, change: Callable[[Any], Any]) -> Texts:
        values = pa.concat_arrays([change(self.values[chunk]) for chunk in chunks(len(self.values))])
        if values.equals(self.values):
            return self
        merged = Texts.of(values)
        return Texts(self.per_row(merged.codes, -1), merged.values)

    def tidy(self) -> Texts:
        """Without outer spaces, and with one spelling of each accent."""
        return self.map(tidied)

    def per_row(self, per_value: NDArray[Any], blank: Any) -> NDArray[Any]:
        return look_up(per_value, self.codes, blank)

    def matching(self, pattern: str) -> NDArray[np.bool_]:
        return np.asarray(pc.match_substring_regex(self.values, f"^(?:{pattern})$"), bool)

    def first(self, chosen: NDArray[np.bool_]) -> tuple[int, str]:
        """The first row that holds one of the chosen values, and that value."""
        row = int(self.per_row(chosen, False).argmax())
        return row, self.values[int(self.codes[row])].as_py()

    def counts(self) -> NDArray[np.int64]:
        """How many rows hold each value."""
        return tally(pieces(self.codes), len(self.values))

    def sample(self, weights: NDArray[Any] | None = None) -> Any:
        """Evenly spaced values, as often as their weights say. If they are sorted, row order does not matter."""
        ends = np.arange(1, len(self.values) + 1) if weights is None else np.cumsum(weights)
        total = int(ends[-1]) if len(ends) else 0
        places = np.linspace(0, total, min(total, _SAMPLE_SIZE), endpoint=False)
        return self.values.take(np.searchsorted(ends, places, "right"))

    def sorted(self) -> Texts:
        order = np.asarray(pc.sort_indices(self.values), np.int64)
        position = np.empty(len(order), np.int32)
        position[order] = np.arange(len(order))
        return Texts(self.per_row(position, -1), self.values.take(order))

    def categorical(self, kind: TextKind = "categories") -> Categorical:
        codes, values = self.sorted()
        return Categorical(codes, PackedTexts.of(values), kind)


def as_text(cells: Any) -> Any:
    """Typed cells as a CSV file would spell them. A whole number has no point, though pandas made it a float."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if is_text(cells) or cells.type in (pa.null(), pa.string_view()) or pa.types.is_integer(cells.type):
        return cells.cast(pa.large_string())
    if cells.type in (pa.bool_(), pa.float32(), pa.float64()) or pa.types.is_temporal(cells.type):
        encoded = cells.dictionary_encode()
        return _spelled(encoded.dictionary).take(encoded.indices)
    return _spelled(cells)


def _spelled(cells: Any) -> Any:
    return pa.array([_spell(value) for value in cells.to_pylist()], pa.large_string())


def _spell(value: Any) -> str | None:
    if value is None or value != value:
        return None
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def without_empty_fraction(texts: Any) -> Any:
    """pandas writes 1 as 1.0 in a column with blanks, and it is the same value. But 12.000 may be thousands."""
    return pc.replace_substring_regex(texts, r"^(-?\d+)\.(00?|0{4,})$", r"\1")


def tidied(values: Any) -> Any:
    values = pc.utf8_trim_whitespace(values)
    # Arrow's own utf8_normalize leaves NFC uncomposed, so the few values with accents go through Python.
    accented = pc.invert(pc.string_is_ascii(values)).fill_null(False)
    composed = [unicodedata.normalize("NFC", value) for value in values.filter(accented).to_pylist()]
    return pc.replace_with_mask(values, accented, pa.array(composed, values.type)) if composed else values


def pick(column: Column, rows: Indices) -> Column:
    """The given rows of a column, and a blank wherever the row is -1."""
    if isinstance(column, Categorical):
        return Categorical(np.append(column.codes, -1)[rows], column.category_source, column.kind)
    blank = np.full((1, *column.shape[1:]), None, column.dtype if column.dtype.kind in "mMf" else float)
    return np.concatenate([column, blank])[rows]
