"""Node features from skip-gram on random walks (Hyper-SAGNN, Zhang et al. 2020)."""

import logging
from collections.abc import Iterator, Mapping
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from hedgerow import FitContext, HedgerowError, IncidenceStore, Level, Matrix, Transform

from .._cache import cached_features
from ._known_nodes import node_keys, vectors_of

log = logging.getLogger("hedgerow")
_WINDOW = 10


class RandomWalk(Transform):
    """Standardised skip-gram vectors of second-order walks, made once per hypergraph and cached.

    A node that is new gets the weighted mean of its known neighbours, or zeros if it has none.

    Args:
        width: The number of features.
        walks: Walks from each node.
        length: Nodes in a walk.
        seed: Seeds walks and skip-gram. It is not the run's seed: as in the papers, runs share the vectors.
    """

    def __init__(self, width: int = 44, walks: int = 10, length: int = 40, seed: int = 0) -> None:
        if min(width, walks, length) < 1 or seed < 0:
            raise HedgerowError("random-walk needs width, walks and length from 1 up, and a seed from 0 up.")
        self.width, self.walks, self.length, self.seed = width, walks, length, seed

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        settings = (self.width, self.walks, self.length, self.seed)
        vectors = cached_features("random-walk", store, settings, lambda: self._embed(store))
        self.state = {"ids": node_keys(store), "vectors": vectors}

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        return {"node": vectors_of(store, self.state, from_neighbours=True)}

    def _embed(self, store: IncidenceStore) -> NDArray[np.float32]:
        if not (find_spec("gensim") and find_spec("numba")):
            raise HedgerowError(
                "Random-walk features need the extra 'walks' of hedgerow-datasets: pip install gensim numba."
            )
        from gensim.models import Word2Vec

        from ._walks import random_walks

        log.info("Making random-walk features for %d nodes. They are cached for later runs.", store.count("node"))
        corpus = _Corpus(random_walks(store, self.walks, self.length, self.seed), store.count("node"))
        # With more than one worker, the same seed would not give the same vectors.
        model = Word2Vec(vector_size=self.width, window=_WINDOW, min_count=0, sg=1, workers=1, seed=self.seed)
        model.build_vocab_from_freq(dict(zip(corpus.words, np.bincount(corpus.walks.ravel()).tolist(), strict=True)))
        model.train(corpus, total_examples=len(corpus.walks), epochs=1)
        vectors = model.wv[corpus.words].astype(np.float64)
        spread = vectors.std(axis=0)
        return np.asarray((vectors - vectors.mean(axis=0)) / np.where(spread > 0, spread, 1), np.float32)


class _Corpus:
    """Walks as gensim's sentences, made one at a time."""

    def __init__(self, walks: NDArray[np.int32], nodes: int) -> None:
        self.walks = walks
        self.words = np.arange(nodes).astype(str).astype(object)

    def __iter__(self) -> Iterator[list[str]]:
        return (self.words[walk].tolist() for walk in self.walks)
