"""Whole numbers that name things, such as suppliers or postcodes, and so have no order or size."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import Categorical

from .._long_arrays import pieces
from .cells import Texts
from .streams import Cells

_THINGS = "user|customer|client|account|store|shop|branch|vendor|supplier|product|item|part|order|route|area|post|zip"
_CODE_NAME = re.compile(
    rf"\b(id|(?<!of )code|zip|postal|plz|fips|sku|isbn|({_THINGS}) ?(id|code|key|no|nr|num|number)) ?\d*$|^(id|zip) "
)


def is_named_as_code(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()
    return bool(_CODE_NAME.search(words))


def as_codes(numbers: NDArray[Any]) -> Categorical | None:
    """The numbers as categories, if they are whole and repeat."""
    if any(((part % 1 > 0) | (np.abs(part) >= 2**53)).any() for part in pieces(numbers)):
        return None

    def read() -> Any:
        return (pa.array(part, from_pandas=True).cast(pa.int64()) for part in pieces(numbers))

    texts = Texts.of(Cells(pa.int64(), len(numbers), read))
    return texts.categorical() if len(texts.values) < texts.counts().sum() else None
