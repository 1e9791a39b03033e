"""Reading lists of numbers of one length as vectors."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import scratch_array

from .._long_arrays import PURPOSE, pieces, release
from .cells import as_text
from .raw import blanks
from .reading import MISSING, MOST, OtherKindError, Request, UnreadableError, Values
from .streams import Cells

_NUMBER = r"(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|-?inf))"
_FRACTION = r"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?"
_BETWEEN = r"[\s,;|]+"
_NUMBERS = rf"\s*(?:{_NUMBER}(?:{_BETWEEN}{_NUMBER})*)?[\s,]*"
_LIST = rf"\s*(?:c?[\[({{]{_NUMBERS}[\])}}]|{_NUMBERS})\s*"
LOOKS_LIKE_VECTOR = (
    rf"\[{_NUMBERS}\]|c?[({{]\s*{_NUMBER}(?:{_BETWEEN}{_NUMBER})+\s*[)}}]"
    rf"|{_NUMBER}(?:\s*[;|]\s*{_NUMBER})+|{_FRACTION}(?:{_BETWEEN}{_NUMBER})+"
)
_LARGEST_EXACT = 2**24


def holds_numbers(cells: Cells) -> bool:
    """Whether the cells are real lists of numbers."""
    if not pa.types.is_nested(cells.type) or (item := getattr(cells.type, "value_type", None)) is None:
        return False
    return bool(pa.types.is_integer(item) or pa.types.is_floating(item) or pa.types.is_decimal(item))


def read_vectors(request: Request) -> Values | None:
    """None for lists of whole-number ids, which are tags."""
    cells = request.table.columns[request.name]
    if holds_numbers(cells):
        lists, is_whole = cells, pa.types.is_integer(cells.type.value_type)
    else:
        cells = cells.map(as_text)
        lists, is_whole = cells.map(_parsed), not cells.contains(r"\d\.|\.\d|\d[eE]")
    lengths = lists.to_numpy(lambda piece: pc.list_value_length(piece).fill_null(0), np.int32)
    counts = Counter(dict(zip(*np.unique(lengths[lengths > 0], return_counts=True), strict=True)))
    width = request.width or int(max(counts, key=counts.__getitem__, default=0))
    if not request.kind and (not width or counts[width] < MOST * counts.total()):
        if all((part % 1 == 0).all() for part in (_flat(piece, drop_nan=True) for piece in lists)):
            return None
        raise UnreadableError("its lists of numbers differ in length")
    vectors = _stacked(lists, lengths == width, width)
    if not request.kind and is_whole and _are_ids(vectors):
        return None
    is_filled = cells.to_numpy(_is_filled, bool)
    is_odd = is_filled & np.isnan(vectors[:, 0])
    try:
        return request.with_odd_cells(Values(vectors), is_odd, int(is_filled.sum()), f"{width} numbers")
    except OtherKindError as error:
        raise UnreadableError(str(error)) from None


def _is_filled(piece: Any) -> Any:
    if pa.types.is_nested(piece.type):
        return pc.greater(pc.list_value_length(piece).fill_null(0), 0)
    return ~blanks(piece) & ~np.asarray(pc.match_substring_regex(piece, rf"^({MISSING}|\[\s*\])$").fill_null(False))


def _parsed(texts: Any) -> Any:
    """Null where a text is not a list of numbers."""
    texts = pc.if_else(pc.match_substring_regex(texts, f"^{_LIST}$"), pc.utf8_trim(texts, "c[](){}, \t\r\n"), None)
    for mark in ",;|":
        texts = pc.replace_substring(texts, mark, " ")
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    return pc.ascii_split_whitespace(texts).cast(pa.list_(pa.float64()))


def _flat(lists: Any, drop_nan: bool = False) -> NDArray[np.float64]:
    numbers = np.asarray(pc.list_flatten(lists).cast(pa.float64(), safe=False))
    return numbers[np.isfinite(numbers)] if drop_nan else numbers


def _stacked(lists: Cells, fits: NDArray[np.bool_], width: int) -> NDArray[np.float32]:
    """A vector that lacks any of its numbers is blank throughout."""
    vectors = scratch_array((lists.count, width), np.float32, PURPOSE)
    for rows, piece in lists.with_rows():
        part = vectors[rows]
        with np.errstate(over="ignore"):
            part[fits[rows]] = _flat(piece.filter(fits[rows])).reshape(-1, width)
        part[~(fits[rows] & np.isfinite(part).all(1))] = np.nan
        release(vectors)
    return vectors


def _are_ids(vectors: NDArray[np.float32]) -> bool:
    """Counts and flags repeat within a list, or go below zero. Ids do not."""
    filled, unlike_ids = 0, 0
    for part in pieces(vectors):
        ordered = np.sort(part[~np.isnan(part[:, 0])])
        if (ordered >= _LARGEST_EXACT).any():
            return True
        filled += len(ordered)
        unlike_ids += int(np.count_nonzero((np.diff(ordered) == 0).any(1) | (ordered[:, 0] < 0)))
    return 10 * unlike_ids <= filled
