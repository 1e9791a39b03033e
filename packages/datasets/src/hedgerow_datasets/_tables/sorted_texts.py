"""A column's tidied texts in sorted order, so that nothing that follows depends on the order of the rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from hedgerow import chunks

from .._long_arrays import collect
from .._packed_texts import Utf8
from .cells import Texts, as_text, tidied
from .raw import is_text
from .streams import Cells

_LONG_BYTES = 24
_ROWS_AT_ONCE = 2**16


def sorted_texts(cells: Cells) -> Texts:
    """Both ways give the same. A hash table is quicker, but holds several copies of texts that seldom repeat."""
    first = next((piece for piece in cells if piece.null_count < len(piece)), None) if is_text(cells) else None
    if first is None or first.unique().nbytes < _LONG_BYTES * len(first):
        return Texts.of(cells).tidy().sorted()
    return _by_sorting(_packed(tidied(as_text(piece)).fill_null("") for piece in cells))


def _packed(pieces: Iterable[Any]) -> Any:
    """Arrow would hold all the pieces while it joins them."""
    content, offsets = bytearray(), [np.zeros(1, np.int64)]
    for piece in map(Utf8.of, pieces):
        offsets.append(piece.offsets[1:] - piece.offsets[0] + len(content))
        content += piece.utf8[piece.offsets[0] :].data
    return Utf8(np.concatenate(offsets), np.frombuffer(content, np.uint8)).to_arrow()


def _by_sorting(texts: Any) -> Texts:
    order = np.asarray(pc.sort_indices(texts)).view(np.int64)
    lengths = np.asarray(pc.binary_length(texts))[order]
    is_first = lengths > 0
    for chunk in chunks(len(order), _ROWS_AT_ONCE):
        ordered = texts.take(order[chunk.start : chunk.stop + 1])
        is_first[chunk.start + 1 : chunk.stop + 1] &= np.asarray(pc.not_equal(ordered[1:], ordered[:-1]), bool)
    codes = np.empty(len(order), np.int32)
    codes[order] = np.cumsum(is_first, dtype=np.int32) - 1
    order, offsets = order[is_first], np.append(0, np.cumsum(lengths[is_first]))
    parts = (Utf8.of(texts.take(order[chunk])).utf8 for chunk in chunks(len(order), _ROWS_AT_ONCE))
    return Texts(codes, Utf8(offsets, collect(parts, offsets[-1], np.uint8)).to_arrow())
