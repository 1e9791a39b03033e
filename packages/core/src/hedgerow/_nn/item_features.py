"""A batch's features as a table with a row for each item of one level."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from .._data.store import OPPOSITE, Grouping
from .._data.table import LEVELS, Indices, Level, Matrix
from .batch import Batch
from .sparse import Features


@attrs.frozen(eq=False)
class ItemFeatures:
    """A matrix as dense and sparse `blocks` that stand side by side."""

    blocks: Sequence[Matrix]

    @classmethod
    def of(cls, batch: Batch, level: Level, items: Indices) -> ItemFeatures:
        """An incidence has its own features, its node's and its hyperedge's.

        A node or hyperedge has its own, the mean of its incidences', and the mean of the items' across them.
        """
        index = {side: batch.real(side).index.cpu().numpy() for side in OPPOSITE}
        blocks: list[Matrix] = []
        for source in (source for source in LEVELS if source in batch.features):
            matrices = _matrices(batch.features[source])
            if source == level:
                blocks += (x[items] for x in matrices)
            elif level == "incidence":
                blocks += (x[index[source][items]] for x in matrices)  # type: ignore[index]
            else:
                segments = batch.real(level)
                rows, offsets = Grouping(segments.order.cpu().numpy(), segments.offsets.cpu().numpy()).take(items)
                blocks += (_means(x, rows if source == "incidence" else index[source][rows], offsets) for x in matrices)
        return cls(blocks)

    @classmethod
    def stack(cls, parts: Sequence[ItemFeatures]) -> ItemFeatures:
        """The rows of several, end to end."""
        alike = zip(*(part.blocks for part in parts), strict=True)
        return cls([np.vstack(x) if isinstance(x[0], np.ndarray) else sparse.vstack(x, format="csr") for x in alike])

    def __len__(self) -> int:
        return int(self.blocks[0].shape[0])

    def __getitem__(self, rows: Indices) -> ItemFeatures:
        return ItemFeatures([x[rows] for x in self.blocks])

    def __matmul__(self, weights: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(sum(x @ weights[start : start + x.shape[1]] for start, x in self._placed()))

    def filled(self) -> Indices:
        """For each column, how many of its values are not zero."""
        return np.concatenate([(x != 0).sum(0) for x in self.blocks])

    def dense(self, columns: Indices) -> NDArray[np.float32]:
        """Some columns, in rising order."""
        return np.hstack([x if isinstance(x, np.ndarray) else x.toarray() for x in self._taken(columns)])

    def sparse(self, columns: Indices) -> Matrix:
        """Likewise, as a sparse matrix."""
        return sparse.hstack([sparse.csr_array(x) for x in self._taken(columns)], format="csr")

    def _taken(self, columns: Indices) -> Iterator[Matrix]:
        for start, x in self._placed():
            yield x[:, columns[(columns >= start) & (columns < start + x.shape[1])] - start]

    def _placed(self) -> Iterator[tuple[int, Matrix]]:
        return zip(np.cumsum([0, *(x.shape[1] for x in self.blocks)]).tolist(), self.blocks, strict=False)


def _matrices(features: Features) -> list[Matrix]:
    if isinstance(features, Tensor):
        return [features.float().cpu().numpy()]
    by_row, by_column = features.by_row, features.by_column

    def as_scipy() -> Matrix:
        parts = features.values[by_row.order], by_column.index[by_row.order].int(), by_row.offsets.int()
        return sparse.csr_array(tuple(x.cpu().numpy() for x in parts), shape=(by_row.count, by_column.count))

    return [by_row.cached("scipy", as_scipy), features.dense.float().cpu().numpy()]


def _means(x: Matrix, rows: Indices, offsets: Indices) -> Matrix:
    """Bags of words that have little in common would fade in a mean, so it is given their mean length."""
    sizes = np.diff(offsets)
    weights = 1 / np.repeat(sizes, sizes).astype(np.float32)
    averaging = sparse.csr_array((weights, rows.astype(np.int32), offsets.astype(np.int32)), (len(sizes), x.shape[0]))
    means = averaging @ x
    if not isinstance(x, np.ndarray):
        means.data *= np.repeat(averaging @ _lengths(x) / _lengths(means).clip(min=1e-12), np.diff(means.indptr))
    return means


def _lengths(x: Any) -> NDArray[np.float32]:
    squares = sparse.csr_array((x.data**2, x.indices, x.indptr), x.shape)
    return np.asarray(np.sqrt(squares @ np.ones(x.shape[1], np.float32)))
