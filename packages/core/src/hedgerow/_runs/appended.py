"""What has been appended to a run, on disk.

`appended.h5` holds the whole history as of some append, and each later one has a small file of its own.
"""

import secrets
import shutil
from collections.abc import Iterator

import attrs
import numpy as np

from .._base.files import atomic_write, writing
from .._data.formats import load, save
from .._data.join import join
from .._data.matching import Rows
from .._data.store import SIDES, Hypergraph, IncidenceStore
from .._data.table import LEVELS
from . import folder as files
from .folder import RunFolder

# The whole is written again after so many appends, and after each while that costs little.
_MOST_ADDITIONS, _FEW_INCIDENCES = 32, 2**13
_ROW, _NUMBER, _COUNTS = " hedgerow row", "appends", "counts_before"


class Appended:
    """A folder's `history`, which follows what other processes append."""

    history: IncidenceStore
    _number: int  # of the appends that the history holds
    _last: str  # the file of the last of them
    _stamp: int | None  # when `appended.h5` was written, as it was read

    def __init__(self, folder: RunFolder, trained_on: IncidenceStore) -> None:
        self.folder, self.trained_on = folder, trained_on
        self._read_anew()

    def follow(self) -> Iterator[tuple[Hypergraph, Rows] | None]:
        """Take on what has changed. Each addition is yielded before it is joined, and None if all is read anew."""
        names = self.folder.additions() if self.folder.has(files.APPENDED) else []
        has_first = bool(names) and self._stamp is None and _number_of(names[0]) == self._number + 1
        if self._last in names or (not self._last and (has_first or self._stamp == self._stamp_now())):
            yield from self._joining([name for name in names if name > self._last])
        else:
            yield None
            self._read_anew()

    def add(self, new: Hypergraph, rows: Rows, joined: Hypergraph) -> None:
        """Save one append, which has made the history into `joined`. The folder must be locked."""
        folder, number = self.folder, self._number + 1
        folder.mark_as_current()
        if not folder.has(files.APPENDED):
            with writing(folder.path), atomic_write(folder.path / files.APPENDED) as scratch:
                folder.discard_additions()
                shutil.copyfile(folder.file(files.DATA), scratch)
        for level in LEVELS:
            new = new.replace(level, attributes={**new.table(level).attributes, _ROW: rows[level].astype(np.float64)})
        metadata = {_COUNTS: list(map(self.history.count, LEVELS))}
        name = f"appended-{number:09d}-{secrets.token_hex(4)}.h5"
        save(attrs.evolve(new, metadata=metadata), folder.path / name)
        self.history, self._number, self._last = joined, number, name
        is_cheap = joined.count("incidence") <= max(_FEW_INCIDENCES, 4 * new.count("incidence"))
        if is_cheap or number % _MOST_ADDITIONS == 0:
            whole = attrs.evolve(joined, metadata={**joined.metadata, _NUMBER: number})
            save(whole, folder.path / files.APPENDED, force=True)
            for old in folder.additions()[:-_MOST_ADDITIONS]:  # other processes may not have read the latest yet
                (folder.path / old).unlink()

    def _read_anew(self) -> None:
        self.history, self._last, self._stamp = self.trained_on, "", self._stamp_now()
        self._number = self.trained_on.metadata.get(_NUMBER, 0)  # it may be another run's history
        if self._stamp is None:
            return
        whole, first = load(self.folder.file(files.APPENDED)), slice(min(self.trained_on.count("incidence"), 1000))
        is_as_long = all(whole.count(level) >= self.trained_on.count(level) for level in LEVELS)
        if not is_as_long or not all(
            np.array_equal(whole.index(s)[first], self.trained_on.index(s)[first]) for s in SIDES
        ):
            raise self.folder.damaged(files.APPENDED, f"it does not begin with the rows of {files.DATA}")
        self.history, self._number = whole, whole.metadata.get(_NUMBER, 0)
        for _ in self._joining(self.folder.additions()):
            pass

    def _joining(self, names: list[str]) -> Iterator[tuple[Hypergraph, Rows]]:
        for name in names:
            if (number := _number_of(name)) > self._number:
                new = load(self.folder.file(name)).in_memory()
                with self.folder.reading(name):
                    if number != self._number + 1 or new.metadata[_COUNTS] != list(map(self.history.count, LEVELS)):
                        raise ValueError("it does not follow on from the appends before it")
                    rows = {at: np.asarray(new.table(at).attributes[_ROW], np.int64) for at in LEVELS}
                yield new, rows
                self.history, self._number = join(self.history, new, rows), number
            self._last = name

    def _stamp_now(self) -> int | None:
        return self.folder.file(files.APPENDED).stat().st_mtime_ns if self.folder.has(files.APPENDED) else None


def _number_of(addition: str) -> int:
    return int(files.ADDITION.split(addition)[1])
