"""The encoder of free text."""

from collections.abc import Mapping, Sequence, Sized
from functools import cached_property, partial

import numpy as np

from hedgerow import (
    LEVELS,
    Categorical,
    FitContext,
    HedgerowError,
    IncidenceStore,
    Indices,
    Level,
    Lookup,
    Matrix,
    Table,
    Transform,
    chunks,
    kind_of,
    tally,
)

from ._fitting_rows import Encoder, Split, fitting_chunks, split_at

_MOST_TO_FIT_ON, _TEXTS_AT_ONCE = 20_000, 2**16
# A column with more distinct texts is encoded anew for each batch.
_MOST_TO_KEEP = 100_000
# The length of a sentence vector, beside the 1 of a text's words and of its characters.
_SENTENCE_LENGTH = 2


class Text(Transform):
    """TF-IDF of each text column's words and character n-grams. Fitting reads no validation or test row.

    Args:
        max_ngrams: How many of the commonest words and pairs of words a column keeps, and as many character n-grams.
        model: A sentence-transformers model's name or folder. It adds a vector of each item's texts.
    """

    encodes = ("text",)
    past_only = True
    needs_history = False

    def __init__(self, max_ngrams: int = 4096, model: str = "") -> None:
        if max_ngrams < 1:
            raise HedgerowError(f"text.max_ngrams must be 1 or more, not {max_ngrams}.")
        self.max_ngrams, self.model = max_ngrams, model

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        from ._sentences import probe_of

        ngrams = {
            level: {
                name: self._fit_column(column, split_at(level, context))
                for name, column in sorted(store.table(level).columns.items())
                if isinstance(column, Categorical) and kind_of(column) in self.encodes
            }
            for level in LEVELS
        }
        self.state = {"ngrams": ngrams, "probe": probe_of(self.model) if self.model else None}
        vars(self).pop("_ngrams", None)

    def lookups(self, store: IncidenceStore) -> Mapping[Level, Lookup]:
        return {level: self._lookup(store.table(level), level) for level in LEVELS if self.state["ngrams"][level]}

    @cached_property
    def _ngrams(self) -> Mapping[Level, Mapping[str, "_NgramColumn"]]:
        return {level: {name: _NgramColumn(x) for name, x in self.state["ngrams"][level].items()} for level in LEVELS}

    def _fit_column(self, column: Categorical, split: Split) -> list[Encoder]:
        """Of many texts, those with the least hashes stand for all, whatever the order of the rows."""
        from pandas.util import hash_array

        from ._ngrams import fit_ngrams

        rows = tally(fitting_chunks(column.codes, split), column.codes.max(initial=-1) + 1)
        codes = np.flatnonzero(rows)
        if len(codes) > _MOST_TO_FIT_ON:
            pieces = (column.texts_of(codes[some]) for some in chunks(len(codes), _TEXTS_AT_ONCE))
            hashes = np.concatenate([hash_array(texts, categorize=False) for texts in pieces])
            codes = codes[np.argpartition(hashes, _MOST_TO_FIT_ON)[:_MOST_TO_FIT_ON]]
        return fit_ngrams(["", *column.texts_of(codes)], np.append(0, rows[codes]), self.max_ngrams)

    def _lookup(self, table: Table, level: Level) -> Lookup:
        from scipy import sparse

        columns = [_text_column(table, name) for name in self._ngrams[level]]
        pairs = zip(self._ngrams[level].values(), columns, strict=True)
        lookups: list[Lookup] = [partial(ngrams.features, column) for ngrams, column in pairs]
        if self.model:
            lookups.append(lambda rows: sparse.csr_array(self._sentences(columns, rows)))
        return lambda rows: sparse.hstack([look_up(rows) for look_up in lookups], format="csr")

    def _sentences(self, columns: Sequence[Categorical], rows: Indices) -> Matrix:
        """An item's texts are read as one. The shortest go first, since a model reads only so far."""
        from ._sentences import sentence_vectors

        cells = zip(*(_texts(column, column.codes[rows]) for column in columns), strict=True)
        texts = [". ".join(filter(None, sorted(row, key=len))) for row in cells]
        return _SENTENCE_LENGTH * sentence_vectors(self.model, self.state["probe"], texts)


def _text_column(table: Table, name: str) -> Categorical:
    column = table.columns.get(name, Categorical.blanks(table.count))
    if not isinstance(column, Categorical):
        raise HedgerowError(f"Column {name!r} held text in training, but not here.")
    return column


def _texts(column: Categorical, codes: Indices) -> list[str]:
    """A blank is an empty text."""
    texts = np.full(len(codes), "", object)
    texts[codes >= 0] = column.texts_of(codes[codes >= 0])
    return list(texts)


class _NgramColumn:
    """A column's n-grams. Parts of one store share its texts, so the last ones are kept with their features."""

    def __init__(self, encoders: list[Encoder]) -> None:
        self.encoders = encoders
        self._kept: tuple[object, Matrix] | None = None

    def features(self, column: Categorical, rows: Indices) -> Matrix:
        source, kept = column.category_source, self._kept
        count = len(source) if isinstance(source, Sized) else len(column.categories)
        if not len(rows) or count > _MOST_TO_KEEP:
            codes, of_rows = np.unique(column.codes[rows], return_inverse=True)
            return self._encoded(column, codes)[of_rows]
        if kept is None or kept[0] is not source:
            kept = self._kept = source, self._encoded(column, np.arange(-1, count))
        return kept[1][column.codes[rows] + 1]

    def _encoded(self, column: Categorical, codes: Indices) -> Matrix:
        from scipy import sparse

        from ._ngrams import encode_ngrams

        pieces = (_texts(column, codes[some]) for some in chunks(len(codes), _TEXTS_AT_ONCE))
        return sparse.vstack([encode_ngrams(texts, self.encoders) for texts in pieces], format="csr")
