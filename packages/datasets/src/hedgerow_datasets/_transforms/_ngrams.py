"""TF-IDF of word and character n-grams. An n-gram goes by its hash, so a run holds no vocabulary."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from ._fitting_rows import Encoder

MOST_CHARACTERS = 10_000
_HASHING: dict[str, Any] = {"n_features": 2**22, "alternate_sign": False, "norm": None, "dtype": np.float32}
_WORDS = HashingVectorizer(token_pattern=r"[^\W_]+", ngram_range=(1, 2), **_HASHING)
_CHARACTERS = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), **_HASHING)


def fit_ngrams(texts: Iterable[str], rows: NDArray[Any], most: int) -> list[Encoder]:
    """The `most` commonest words and character n-grams that stand in two rows. Each text stands in so many `rows`."""
    encoders = []
    for counts in _counts(texts, (None, None)):
        hashes, ngram = np.unique(counts.indices, return_inverse=True)
        frequency = np.bincount(ngram, np.repeat(rows, np.diff(counts.indptr)), len(hashes))
        kept = np.sort(np.argsort(-frequency, kind="stable")[:most])
        kept = kept[frequency[kept] >= 2]
        idf = 1 + np.log((1 + rows.sum()) / (1 + frequency[kept]))
        encoders.append({"hashes": hashes[kept].astype(np.int32), "idf": idf.astype(np.float32)})
    return encoders


def encode_ngrams(texts: Sequence[str], encoders: Sequence[Encoder]) -> sparse.csr_array:
    """Words and characters side by side, each part of length 1."""
    if not len(texts):
        return sparse.csr_array((0, sum(len(encoder["idf"]) for encoder in encoders)), dtype=np.float32)
    parts = []
    for x, encoder in zip(_counts(texts, [encoder["hashes"] for encoder in encoders]), encoders, strict=True):
        x.data = (1 + np.log(x.data)) * encoder["idf"][x.indices]
        x.data /= np.repeat(np.sqrt((x * x).sum(1)), np.diff(x.indptr))
        parts.append(x)
    return sparse.hstack(parts, format="csr", dtype=np.float32)


def _counts(texts: Iterable[str], kept: Sequence[Any]) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Of words and of character n-grams, each of all hashes or of some that are `kept`.

    Character n-grams lie within words, so those of each distinct word are found once.
    """
    plain = [unicodedata.normalize("NFKC", text[:MOST_CHARACTERS]).casefold() for text in texts]
    pieces = [text.split() for text in plain]
    codes, words = pd.factorize(np.array(["", *chain.from_iterable(pieces)], object))
    entries = np.ones(len(codes) - 1, np.float32), codes[1:], np.cumsum([0, *map(len, pieces)])
    holds_word = sparse.csr_array(entries, shape=(len(plain), len(words)))
    return _columns(_WORDS.transform(plain), kept[0]), holds_word @ _columns(_CHARACTERS.transform(words), kept[1])


def _columns(counts: Any, hashes: NDArray[np.int32] | None) -> sparse.csr_array:
    """Indexing would take time for each of the millions of hashes, however short the texts."""
    if hashes is None:
        return sparse.csr_array(counts)
    places = hashes.searchsorted(counts.indices)
    is_kept = np.append(hashes, -1)[places] == counts.indices
    entries = counts.data[is_kept], places[is_kept], np.append(0, is_kept.cumsum())[counts.indptr]
    return sparse.csr_array(entries, shape=(counts.shape[0], len(hashes)))
