"""The classic score of link prediction, which a learned one has to beat."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..._data.chunks import chunks
from .member_sets import check_pairs, sizes_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ENTRIES_AT_ONCE = 2**24
_DIGITS, _PER_MEMBER = 6, 1e-11


def common_neighbours(candidates: csr_array, structure: csr_array) -> NDArray[np.float64]:
    """Each set's mean over the pairs of members that the structure knows. A node is its own neighbour too.

    There is a row for each form: the count, the cosine of the neighbourhoods, and the negative of each.
    Ties go to the set with fewer such members, since less has been found missing in it.
    """
    check_pairs(structure)
    neighbours = (structure.T @ structure).sign().astype(np.float64).tocsr()
    counts = sizes_of(neighbours)
    known = candidates @ (counts > 0).astype(np.float64)
    unit = (neighbours / np.sqrt(np.maximum(counts, 1))[:, None]).tocsr()
    sums = np.stack([_summed_products(candidates, rows) for rows in (neighbours, unit)])
    means = (sums / np.maximum(known * (known - 1), 1)).round(_DIGITS)
    return np.asarray(np.vstack([means, -means]) - _PER_MEMBER * known)


def _summed_products(candidates: csr_array, rows: csr_array) -> NDArray[np.float64]:
    """Over each set's ordered pairs, without listing them: |Σ x|² - Σ |x|²."""
    pieces = chunks(candidates.shape[0], max(_ENTRIES_AT_ONCE // rows.shape[1], 1))
    squares = np.concatenate([(candidates[some] @ rows).power(2).sum(axis=1) for some in pieces])
    return np.asarray(squares - candidates @ rows.power(2).sum(axis=1))
