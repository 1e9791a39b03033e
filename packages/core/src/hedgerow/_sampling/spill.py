"""Rows set aside on disk, written and read in sequence only."""

import itertools
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._base.scratch import scratch_folder
from .._data.chunks import chunks
from .._data.table import Indices


class SpillFiles:
    """A file for each key, to which rows are added until they are all taken at once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.numbers = folder, 0
        self.files: dict[Hashable, tuple[Path, NDArray[Any]]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self.files

    def add(self, key: Hashable, rows: NDArray[Any]) -> None:
        if key not in self.files:
            self.numbers += 1
            self.files[key] = self.folder / str(self.numbers), rows[:0].copy()
        with self.files[key][0].open("ab") as file:
            file.write(np.ascontiguousarray(rows).data)

    def take(self, key: Hashable) -> NDArray[Any]:
        path, like = self.files.pop(key)
        rows = np.fromfile(path, like.dtype).reshape(-1, *like.shape[1:])
        path.unlink()
        return rows


def in_order(pieces: Iterable[tuple[Indices, Tensor]], count: int, like: Tensor) -> Iterator[tuple[Indices, Tensor]]:
    """Rows for some of `count` items, which come in any order, sorted by item and a chunk at a time.

    `like` has no rows, but their width and type.
    """
    pieces = itertools.chain([(np.zeros(0, np.int64), like)], pieces)
    bounds = [chunk.stop for chunk in chunks(count)]
    if len(bounds) == 1:
        items, rows = zip(*pieces, strict=True)
        yield _sorted(np.concatenate(items), torch.cat(rows))
        return
    with scratch_folder(count * (8 + like.itemsize * like.shape[1]), "Putting the results in order") as folder:
        spilled = SpillFiles(folder)
        for numbers, values in itertools.starmap(_sorted, pieces):
            cuts = np.searchsorted(numbers, bounds[:-1])
            for kind, whole in (("items", numbers.astype(np.int64)), ("rows", values.numpy())):
                for chunk, part in enumerate(np.split(whole, cuts)):
                    spilled.add((kind, chunk), part)
        for chunk in range(len(bounds)):
            yield _sorted(spilled.take(("items", chunk)), torch.from_numpy(spilled.take(("rows", chunk))))


def _sorted(items: Indices, rows: Tensor) -> tuple[Indices, Tensor]:
    order = np.argsort(items)
    return items[order], rows[torch.from_numpy(order)]
