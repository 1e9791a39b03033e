"""Categories and tags as sparse features, from which a model learns an embedding of each."""

import json
from collections import Counter
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from hedgerow import Categorical, tally

from ._fitting_rows import Encoder, Split, fitting_chunks

# Beyond the commonest, a value needs this many rows, or its place could only memorise them.
_ALWAYS_PLACED, _LEAST_ROWS = 100, 3


def fit_categories(column: Categorical, split: Split, most: int) -> Encoder:
    counts = tally(fitting_chunks(column.codes, split), len(column.categories))
    common: Counter[str] = Counter()
    for text, count in zip(column.categories[counts > 0], counts[counts > 0].tolist(), strict=True):
        for value in json.loads(text) if column.kind == "tags" else [text]:
            common[value] += count
    ranked = sorted(common, key=lambda value: (-common[value], value))[:most]
    placed = [value for rank, value in enumerate(ranked) if rank < _ALWAYS_PLACED or common[value] >= _LEAST_ROWS]
    return {"kind": column.kind, "common": sorted(placed)}


def rows_by_code(column: Categorical, encoder: Encoder) -> csr_array:
    """A row of length 1 for each category or list of tags, and last, where the code -1 finds it, that of blanks.

    The places are the common values, one for the rare and the unseen, and one for blanks.
    """
    place = {value: number for number, value in enumerate(encoder["common"])}
    rare, blank = len(place), len(place) + 1
    if column.kind == "tags":
        places = [sorted({place.get(tag, rare) for tag in json.loads(text)}) for text in column.categories]
        indices, sizes = [*chain.from_iterable(places), blank], np.array([*map(len, places), 1])
    else:
        indices = [*(place.get(text, rare) for text in column.categories), blank]
        sizes = np.ones(len(indices), np.int64)
    values = np.repeat(sizes, sizes).astype(np.float32) ** -0.5
    return csr_array((values, indices, np.append(0, sizes.cumsum())), shape=(len(sizes), blank + 1))
