"""Node features from the leading singular vectors of the incidence matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow import SIDES, FitContext, HedgerowError, IncidenceStore, Level, Matrix, Transform, id_hashes

from .._matrix import to_scipy
from ._known_nodes import node_keys, vectors_of

# As long as this many standardised numbers.
_LENGTH = 2
_ABOVE_CHANCE = 1.05
_WIDTHS = 16, 256


class Spectral(Transform):
    """U S of the regularised, normalised incidence matrix (Qin and Rohe 2013), with rows of one length.

    A vector is left as zeros unless it stands out from those of a shuffled hypergraph, or it would only identify nodes.
    A node that is new gets the weighted mean of its known neighbours, or under a clock zeros.

    Args:
        width: The number of features. With 0 it is that of the classes, from 16 up to 256.
    """

    past_only = True
    needs_history = False

    def __init__(self, width: int = 0) -> None:
        if width < 0:
            raise HedgerowError(f"spectral.width must be 0 or more, not {width}.")
        self.width = width

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        # In the order of the ids' hashes, so that the random start does not meet the order of the rows.
        nodes, hyperedges = (np.argsort(id_hashes(store, side, 0)) for side in SIDES)
        width = self.width or int(np.clip(context.outputs, *_WIDTHS))
        vectors = _embedding(to_scipy(store).sign()[nodes][:, hyperedges], width, context.seed)
        self.state = {"ids": node_keys(store)[nodes], "vectors": vectors}

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        return {"node": vectors_of(store, self.state, from_neighbours=self.clock is None)}


def _embedding(incidence: Any, width: int, seed: int) -> NDArray[np.float32]:
    from scipy.sparse import csr_array

    vectors = np.zeros((incidence.shape[0], width), np.float32)
    if not incidence.nnz:
        return vectors
    incidence = incidence.sorted_indices()
    by_chance = incidence.data, np.random.default_rng(seed).permutation(incidence.indices), incidence.indptr
    u, s = _singular_vectors(incidence, width, seed)
    _, noise = _singular_vectors(csr_array(by_chance, incidence.shape), 2, seed)
    stands_out = s > _ABOVE_CHANCE * noise[-1]
    stands_out[0] = stands_out[1:].any()  # the first is there by chance too
    vectors[:, : len(s)] = u * s * stands_out
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    # A node that the leading vectors all but miss stays short, or rounding errors would be its features.
    return np.asarray(_LENGTH * vectors / (lengths + 0.05 * lengths.mean() + 1e-12), np.float32)


def _singular_vectors(incidence: Any, count: int, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    from sklearn.utils.extmath import randomized_svd

    degrees, sizes = incidence.sum(1), incidence.sum(0)
    normalised = incidence * (degrees + degrees.mean())[:, None] ** -0.5 * (sizes + sizes.mean()) ** -0.5
    u, s, _ = randomized_svd(normalised.tocsr().astype(np.float32), count, n_iter=10, random_state=seed % 2**32)
    return u, s
