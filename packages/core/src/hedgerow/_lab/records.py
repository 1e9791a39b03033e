"""The folder of finished runs: a small JSON file for each, which any table with the same cell shares."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import filelock

from .._base.errors import HedgerowError
from .._base.files import PathLike
from .._runs.folder import RunFolder
from .study import Cell

Record = dict[str, Any]


class Records:
    def __init__(self, out: PathLike) -> None:
        self.folder = RunFolder(RunFolder(out).path / "runs")

    def of(self, cell: Cell) -> list[Record]:
        records = [self.folder.read_json(path.name) for path in self.folder.path.glob(_name(cell, "*"))]
        return sorted(records, key=lambda record: record["seed"])

    def has(self, cell: Cell, seed: int) -> bool:
        return self.folder.has(_name(cell, seed))

    def write(self, cell: Cell, seed: int, changes: Mapping[str, Any], result: Mapping[str, Any]) -> None:
        self.folder.write_json(_name(cell, seed), {**_identity(cell), "seed": seed, "changes": changes, **result})

    def discard(self, cell: Cell) -> None:
        for path in self.folder.path.glob(_name(cell, "*")):
            path.unlink()

    @contextmanager
    def claiming(self, cell: Cell, seed: int) -> Iterator[bool]:
        """Whether the run is still to do, and no other process is doing it."""
        try:
            claim = filelock.FileLock(self.folder.path / ".claims" / _name(cell, seed), blocking=False).acquire()
        except filelock.Timeout:
            yield False
            return
        except OSError as error:
            raise HedgerowError(f"Cannot write {self.folder.path}: {error.strerror or error}.") from error
        with claim:
            yield not self.has(cell, seed)


def _identity(cell: Cell) -> dict[str, Any]:
    return {"dataset": cell.dataset, "options": cell.options, "model": cell.model, "cell_settings": cell.settings}


def _name(cell: Cell, seed: int | str) -> str:
    digest = hashlib.sha256(json.dumps(_identity(cell), sort_keys=True).encode()).hexdigest()[:8]
    return f"{cell.dataset}_{cell.model}_{digest}_{seed}.json"
