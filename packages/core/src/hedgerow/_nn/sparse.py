"""Features that stay sparse through dropout and the first linear map."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._data.table import Matrix
from .dropout import Dropout
from .segments import Segments
from .transfers import mirrored, sent

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@attrs.define(eq=False)
class SparseFeatures:
    """A sparse matrix as its values, grouped by row and by column, beside any dense trailing columns."""

    values: Tensor
    by_row: Segments
    by_column: Segments
    dense: Tensor

    @classmethod
    def of(cls, matrix: csr_array, device: torch.device) -> SparseFeatures:
        """From a SciPy matrix."""
        entries = matrix.tocoo()
        rows, columns = (
            Segments(mirrored(torch.tensor(index, dtype=torch.int64), device), count)
            for index, count in zip(entries.coords, matrix.shape, strict=True)
        )
        values = sent(torch.tensor(entries.data), device)
        return cls(values, rows, columns, values.new_zeros(rows.count, 0))

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns, the dense ones included."""
        return self.by_row.count, self.by_column.count + self.dense.shape[1]

    def to_dense(self) -> Tensor:
        """The same features as one tensor."""
        matrix = self.values.new_zeros(self.by_row.count, self.by_column.count)
        matrix.index_put_((self.by_row.index, self.by_column.index), self.values, accumulate=True)
        return torch.cat([matrix, self.dense], 1)


Features: TypeAlias = Tensor | SparseFeatures


def as_features(matrix: Matrix, device: torch.device, keep_sparse: bool) -> Features:
    if isinstance(matrix, np.ndarray):
        return sent(torch.tensor(matrix), device)
    return SparseFeatures.of(matrix, device) if keep_sparse else sent(torch.from_numpy(matrix.toarray()), device)


def append_columns(features: Features | None, *columns: Tensor) -> Features:
    if isinstance(features, SparseFeatures):
        return attrs.evolve(features, dense=torch.cat([features.dense, *columns], 1))
    parts = columns if features is None else (features, *columns)
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


def feature_linear(x: Features, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` for dense or sparse features."""
    if isinstance(x, Tensor):
        return F.linear(x, weight, bias)
    sparse_weight, dense_weight = weight.split([x.by_column.count, x.dense.shape[1]], 1)
    product = x.by_row.gather_sum(sparse_weight.T, x.by_column, x.values)
    if x.dense.shape[1]:
        product = product + F.linear(x.dense, dense_weight)
    return product if bias is None else product + bias


def drop_features(x: Features, dropout: nn.Module) -> Features:
    """Apply a dropout module to dense features, or to the stored values of sparse ones."""
    if isinstance(x, SparseFeatures):
        return attrs.evolve(x, values=dropout(x.values), dense=dropout(x.dense))
    dropped: Tensor = dropout(x)
    return dropped


class FeatureLinear(nn.Linear):
    """Lin(Drop(x)) for dense or sparse features."""

    def __init__(self, in_features: int, out_features: int, dropout: float = 0.0) -> None:
        super().__init__(in_features, out_features)
        self.dropout = Dropout(dropout)

    def forward(self, x: Features) -> Tensor:
        """Drop out, and then map."""
        return feature_linear(drop_features(x, self.dropout), self.weight, self.bias)
