"""What the structure and the features say outright about the pairs within a candidate set."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..._data.table import Matrix
from .member_sets import fellow_members, owners_of, shared_counts, sizes_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

OVERLAP_WIDTH = 7


def overlap_features(candidates: csr_array, structure: csr_array, features: Matrix | None) -> NDArray[np.float32]:
    """A row for each member of each candidate: its degree, and means over its pairs with the other members."""
    node, others = candidates.indices, np.maximum(sizes_of(candidates) - 1, 1)[owners_of(candidates)]
    if not len(node):
        return np.zeros((0, OVERLAP_WIDTH), np.float32)
    fellows, degree = fellow_members(candidates), structure.sum(axis=0)
    one, other = np.repeat(node, fellows.sizes), fellows.order
    shared = shared_counts(structure)[one, other]
    product = degree[one] * degree[other] * (one != other)
    lift = (shared + 0.5) / (product / max(structure.shape[0], 1) + 0.5)
    pairs = np.sign(shared), np.log1p(shared), shared / np.sqrt(np.maximum(product, 1)), np.log(lift)
    sums = [*(np.add.reduceat(x, fellows.offsets[:-1]) for x in pairs), _summed_cosines(candidates, features)]
    return np.column_stack([*(x / others for x in sums), np.log1p(degree[node]) / 2, degree[node] == 0]).astype("f4")


def _summed_cosines(candidates: csr_array, features: Matrix | None) -> NDArray[np.float32]:
    """Between a member's features and those of the others."""
    if features is None:
        return np.zeros(candidates.nnz, np.float32)
    unit = features * (1 / np.sqrt((features * features).sum(axis=1)).clip(min=1e-12))[:, None]
    unit = unit if isinstance(unit, np.ndarray) else unit.tocsr()
    own = unit[candidates.indices]
    return np.asarray((own * ((candidates @ unit)[owners_of(candidates)] - own)).sum(axis=1))
