"""Whether random walks from a set's members end in the same places, as they do within a group that seldom meets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import NDArray

from ..._data.hashing import scramble
from .member_sets import Keys, keys_of, owners_of, sets_from, sizes_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

WALK_LENGTHS = 4, 8, 16
_PROBE_WORDS = 2  # of 64 probes each
_REFINEMENTS = 4
# A walk that has mixed completely leaves only rounding errors, which must not be scaled up.
_SHORTEST = 1e-5


def walk_features(candidates: csr_array, structure: csr_array, lengths: Sequence[int]) -> NDArray[np.float32]:
    """For each member of each candidate, and each length of walk: its mean cosine with the other members.

    A walk of length t weights the structure's spectrum by λ^t, so it acts as a truncated SVD that needs no rank.
    """
    features = np.zeros((candidates.nnz, len(lengths)), np.float32)
    if not (lengths and candidates.nnz and structure.nnz):
        return features
    node, owner = candidates.indices, owners_of(candidates)
    # No walk leads from one component to another, though two of one shape get the same probes.
    piece = np.unique(owner * structure.shape[1] + _components(structure)[node], return_inverse=True)[1]
    pieces = sets_from(piece, node, (piece.max() + 1, structure.shape[1]))
    for column, ends in enumerate(_walk_ends(structure, lengths)):
        unit = ends / (np.linalg.norm(ends, axis=1, keepdims=True) + _SHORTEST)
        own = unit[node]
        features[:, column] = (own * ((pieces @ unit)[piece] - own)).sum(axis=1)
    features /= np.maximum(sizes_of(candidates) - 1, 1)[owner, None]
    return features


def _walk_ends(structure: csr_array, lengths: Sequence[int]) -> Iterator[NDArray[np.float32]]:
    """Random projections of where each node's walk ends, less where all walks do. The lengths must rise."""
    degree = np.maximum(structure.sum(axis=0), 1)
    to_hyperedges = (structure / np.maximum(structure.sum(axis=1), 1)[:, None]).tocsr()
    to_nodes = (structure / degree).T.tocsr()
    stationary = structure.sum(axis=0) / structure.nnz
    ends = _probes(structure) / np.sqrt(degree)[:, None]
    for steps in np.diff([0, *lengths]):
        for _ in range(steps):
            ends = to_nodes @ (to_hyperedges @ ends)
        ends -= stationary @ ends
        yield ends


def _probes(structure: csr_array) -> NDArray[np.float32]:
    """Random signs for each node."""
    colours = _colours(structure)
    words = np.column_stack([scramble(colours, word) for word in range(_PROBE_WORDS)])
    return np.asarray(np.unpackbits(words.astype("<u8").view(np.uint8), axis=1), np.float32) * 2 - 1


def _colours(structure: csr_array) -> Keys:
    """A key for each node from the shape around it (Weisfeiler and Leman), so that neither ids nor order matter."""
    by_node, colours = structure.T.tocsr(), np.ones(structure.shape[1], np.uint64)
    for number in range(_REFINEMENTS):
        of_hyperedges = scramble(keys_of(structure, colours), number)
        colours = scramble(colours + keys_of(by_node, of_hyperedges), number)
    return colours


def _components(structure: csr_array) -> NDArray[np.int32]:
    """For each node, a number below the count of nodes."""
    first_member = structure.indices[structure.indptr[owners_of(structure)]]
    links = sets_from(first_member, structure.indices, (structure.shape[1], structure.shape[1]))
    return np.asarray(scipy.sparse.csgraph.connected_components(links, directed=False)[1])
