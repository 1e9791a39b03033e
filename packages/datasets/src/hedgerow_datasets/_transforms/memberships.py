"""Who belongs to what, as a bag of words."""

from collections.abc import Mapping

import numpy as np

from hedgerow import OPPOSITE, FitContext, HedgerowError, IncidenceStore, Level, Matrix, Side, Transform, id_hashes

from .._matrix import to_scipy


class Memberships(Transform):
    """TF-IDF of a node's hyperedges if nodes are labelled, and otherwise of a hyperedge's members. It is sparse.

    Args:
        most: How many of the largest hyperedges, or of the busiest nodes, get a place.
        least: How many incidences each needs. Smaller ones could only be learned by heart.
    """

    past_only = True
    needs_history = False

    def __init__(self, most: int = 16_384, least: int = 8) -> None:
        if most < 1:
            raise HedgerowError(f"memberships.most must be 1 or more, not {most}.")
        self.most, self.least = most, least

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        side: Side = "node" if context.level == "node" else "hyperedge"
        sizes, keys = store.grouping(OPPOSITE[side]).sizes, _keys(store, OPPOSITE[side])
        kept = np.lexsort((keys, -sizes))[: self.most]
        kept = kept[sizes[kept] >= self.least]
        idf = np.log1p(store.count(side) / sizes[kept]).astype(np.float32)
        self.state = {"side": side, "keys": keys[kept], "idf": idf}

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        import pandas as pd
        from scipy.sparse import csr_array
        from sklearn.preprocessing import normalize

        side, idf = self.state["side"], self.state["idf"]
        place = pd.Index(self.state["keys"]).get_indexer(pd.Index(_keys(store, OPPOSITE[side])))
        known = np.flatnonzero(place >= 0)
        weights = csr_array((idf[place[known]], (known, place[known])), shape=(len(place), max(len(idf), 1)))
        incidence = to_scipy(store).sign()
        bags = csr_array((incidence if side == "node" else incidence.T) @ weights, dtype=np.float32)
        return {side: normalize(bags) if bags.nnz else bags}


def _keys(store: IncidenceStore, side: Side) -> np.ndarray:
    return id_hashes(store, side, 0).view(np.int64)
