"""The runs of a comparison or a reproduction: several seeds in each cell, and a small JSON file for each run."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import attrs
import filelock

from .._base.files import PathLike, writing
from .._data.store import Hypergraph
from .._runs.folder import RunFolder
from .._training.job import OnEpoch
from .measuring import Record, measured_run, rehearse

log = logging.getLogger("hedgerow")


@attrs.frozen
class PlannedRun:
    """A run that a grid should hold.

    Attributes:
        cell: From `cell_name`.
        title: What the log and errors call it.
        load: Gives the data, or None if that cannot be had, which leaves the run undone.
        is_rehearsed: A rehearsal measures memory, finds mistakes early, and keeps loading kernels out of the times.
        notes: JSON data to save beside the result.
    """

    cell: str
    seed: int
    title: str
    load: Callable[[], Hypergraph | None]
    settings: Mapping[str, Any]
    is_rehearsed: bool
    notes: Mapping[str, Any]


def cell_name(prefix: str, identity: Any) -> str:
    """The start of a cell's file names. Its `identity` is JSON data, which may hold any text."""
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return f"{prefix}_{digest[:8]}"


class Grid:
    """The folder `runs` in `out`. A process claims each run that it does, so several may fill one grid."""

    def __init__(self, out: PathLike) -> None:
        self.folder = RunFolder(RunFolder(out).path / "runs")

    def files(self, cell: str, seed: int | str = "*") -> list[Path]:
        return list(self.folder.path.glob(_file(cell, seed)))

    def records(self, cell: str) -> dict[int, Record]:
        """A cell's runs, by rising seed."""
        records = [self.folder.read_json(path.name) for path in self.files(cell)]
        return dict(sorted((record["seed"], record) for record in records))

    def has(self, cell: str, seed: int) -> bool:
        return self.folder.has(_file(cell, seed))

    def write(self, cell: str, seed: int, record: Record) -> None:
        self.folder.write_json(_file(cell, seed), {"seed": seed, **record})

    def discard(self, cell: str, seed: int | str = "*") -> None:
        for path in self.files(cell, seed):
            path.unlink()

    def fill(self, planned: Iterable[PlannedRun], on_epoch: OnEpoch | None) -> None:
        """Do the runs that are left. Every cell gets a run before any gets its next."""
        left = sorted((run for run in planned if not self.has(run.cell, run.seed)), key=lambda run: run.seed)
        memory: dict[str, float | None] = {}
        for run in left:
            if run.is_rehearsed and run.cell not in memory and (store := run.load()):
                memory[run.cell] = rehearse(run.title, store, {**run.settings, "seed": run.seed})
        for position, run in enumerate(left, 1):
            with self._claiming(run) as is_mine:
                if is_mine and (store := run.load()):
                    log.info("Run %d of %d: %s, seed %d.", position, len(left), run.title, run.seed)
                    result = measured_run(store, {**run.settings, "seed": run.seed}, memory.get(run.cell), on_epoch)
                    self.write(run.cell, run.seed, {**run.notes, **result})

    @contextmanager
    def _claiming(self, run: PlannedRun) -> Iterator[bool]:
        """Whether the run is still to do, and no other process is doing it."""
        lock = filelock.FileLock(self.folder.path / ".claims" / _file(run.cell, run.seed), blocking=False)
        with writing(self.folder.path), suppress(filelock.Timeout):
            lock.acquire()
        try:
            yield lock.is_locked and not self.has(run.cell, run.seed)
        finally:
            lock.release()


def _file(cell: str, seed: int | str) -> str:
    return f"{cell}_{seed}.json"
