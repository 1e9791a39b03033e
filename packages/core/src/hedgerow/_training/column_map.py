"""Finding the columns of one fit among those of another, from their values on the same rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.chunks import chunks
from .._data.table import Indices
from .._nn.item_features import ItemFeatures

_ROWS_TO_REGRESS_ON, _MOST_TO_REGRESS, _RIDGE = 2**12, 512, 0.1
_VALUES_AT_ONCE = 2**18
View = Callable[[NDArray[np.float32]], NDArray[Any]]
Pairs = tuple[Indices, Indices]


@attrs.frozen(eq=False)
class ColumnMap:
    """How the columns of an old table stand in a new one.

    Attributes:
        widths: Those of the two tables.
        same: Old columns, and for each the new one that is the same.
        changed: Other old columns, and other new ones.
        mixture: `[new, old]`: each changed old column as a weighted sum of the changed new ones.
    """

    widths: tuple[int, int]
    same: Pairs
    changed: Pairs = (np.zeros(0, np.int64), np.zeros(0, np.int64))
    mixture: Tensor = attrs.field(default=torch.zeros(0, 0))

    @classmethod
    def by_names(cls, old: Sequence[object], new: Sequence[object]) -> ColumnMap:
        return cls((len(old), len(new)), _pairs(old, new))

    @classmethod
    def by_values(cls, old: ItemFeatures, new: ItemFeatures) -> ColumnMap:
        """Columns are the same if their values are, or else their signs, as where a word's weight has changed."""
        filled = old.filled(), new.filled()
        left = [np.arange(len(counts)) for counts in filled]
        found: list[list[Indices]] = []
        for view in (_bits, np.sign):
            places = _pairs(*(_hashes(x, view)[columns].tolist() for x, columns in zip((old, new), left, strict=True)))
            found.append([columns[some] for columns, some in zip(left, places, strict=True)])
            left = [np.delete(columns, some) for columns, some in zip(left, places, strict=True)]
        of_old, of_new = (
            np.sort(columns[np.argsort(-counts[columns], kind="stable")[:_MOST_TO_REGRESS]])
            for columns, counts in zip(left, filled, strict=True)
        )
        rows = np.arange(0, len(old), len(old) // _ROWS_TO_REGRESS_ON + 1)
        y, x = torch.from_numpy(old[rows].dense(of_old)).double(), torch.from_numpy(new[rows].dense(of_new)).double()
        mixture = torch.linalg.solve(x.T @ x + _RIDGE * torch.eye(len(of_new)), x.T @ y).float()
        same_old, same_new = map(np.concatenate, zip(*found, strict=True))
        return cls((len(filled[0]), len(filled[1])), (same_old, same_new), (of_old, of_new), mixture)

    def moved(self, old: Tensor, fresh: Tensor) -> Tensor:
        """`fresh`, with the rows of `old` in the places of the same columns. Any rows after the columns' go along."""
        result = fresh.clone()
        result[self.same[1]], result[self.widths[1] :] = old[self.same[0]], old[self.widths[0] :]
        return result

    def mixed(self, old: Tensor) -> Tensor:
        """Weights with a row for each column, that make of the new columns what `old` made of the old ones."""
        result = self.moved(old, old.new_zeros(len(old) - self.widths[0] + self.widths[1], *old.shape[1:]))
        result[self.changed[1]] = torch.tensordot(self.mixture.to(old), old[self.changed[0]], 1)
        return result


def _pairs(old: Sequence[object], new: Sequence[object]) -> Pairs:
    """The places of equal keys. A key that repeats is paired in order, if both have it equally often."""
    places: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, keys in enumerate((old, new)):
        for place, key in enumerate(keys):
            places[key][side].append(place)
    pairs = [pair for one, other in places.values() if len(one) == len(other) for pair in zip(one, other, strict=True)]
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
    return first, second


def _bits(values: NDArray[np.float32]) -> NDArray[np.int32]:
    return (values.astype(np.float32) + np.float32(0)).view(np.int32)  # the sum turns -0 into 0


def _hashes(table: ItemFeatures, view: View) -> NDArray[np.int64]:
    """One for each column, whether it is stored dense or sparse. Sums of integers wrap around, and are exact."""
    keys, hashes = np.random.default_rng(0).integers(2**63, size=len(table)), []
    for x in table.blocks:
        sums = np.zeros(x.shape[1], np.int64)
        if isinstance(x, np.ndarray):
            for rows in chunks(len(x), _VALUES_AT_ONCE // max(x.shape[1], 1) + 1):
                sums += np.einsum("r,rc->c", keys[rows], view(x[rows]).astype(np.int64))
        else:
            np.add.at(sums, x.indices, np.repeat(keys, np.diff(x.indptr)) * view(x.data).astype(np.int64))
        hashes.append(sums)
    return np.concatenate(hashes)
