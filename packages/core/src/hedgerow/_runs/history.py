"""A run's history as it grows, for any number of threads."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import attrs
import torch

from .._base.errors import HedgerowError
from .._data.new_data import Joined, NewData
from .._data.store import IncidenceStore
from .._fitted.fitted import Fitted
from .._fitted.stored_states import StoredStates
from .._tasks.query import RunData
from . import folder as files
from .appended import Appended
from .folder import RunFolder


class History:
    """`data.history` is the run's hypergraph with all that has been appended, as far as this process has looked."""

    def __init__(self, fitted: Fitted, data: RunData, folder: RunFolder | None, device: torch.device) -> None:
        self.data, self._fitted, self._folder, self._device = data, fitted, folder, device
        self._lock, self._states = threading.RLock(), self._new_states()
        self._appended = Appended(folder, data.store) if folder else None
        if self._appended:
            self.data = attrs.evolve(data, history=self._appended.history)
        self.note_saved()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_lock", "_states")}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        self._lock, self._states = threading.RLock(), self._new_states()

    def note_saved(self) -> None:
        """The folder's results are this run's."""
        self._metrics = self._saved_metrics()

    def latest(self) -> RunData:
        """`data` with what other processes have appended meanwhile, unless the folder is no longer this run's."""
        with self._lock:
            if self._saved_metrics() == self._metrics:
                self._follow()
            return self.data

    @contextmanager
    def joined(self, new: Any, options: Mapping[str, Any], stores: bool) -> Iterator[Joined]:
        """New data to predict. If it is a later part on stored states, those stay as they are within the block."""
        if not self._states or not stores:
            yield self._fitted.task.joined(self.latest(), new, options)
            return
        read = NewData.read(new, self.data.store, options)
        with self._lock:
            matched = read.matched_to(self.latest().history, clock=self.data.clock)
            if part := self._states.joined(matched):
                yield part
                return
        yield matched.joined()

    def append(self, new: NewData, check: Callable[[Joined], None]) -> tuple[IncidenceStore, IncidenceStore]:
        """Keep new data that passes a check. Returns the history before and after."""
        folder, clock = self._folder, self.data.clock
        new = attrs.evolve(new, kept=[self.data.settings.split.partition(":")[2]])  # to split the history again
        with folder.locked(patience=-1) if folder else nullcontext(), self._lock:
            if folder and self._saved_metrics() != self._metrics:
                raise HedgerowError(f"{folder.path} has been trained anew since it was opened. Open it again.")
            self._follow()
            matched = new.matched_to(self.data.history, for_keeping=True, clock=clock)
            joined = matched.joined()
            check(joined)
            if self._states:
                self._states.expect(matched.history, (matched.new, matched.rows))
            if self._appended:
                self._appended.add(matched.new, matched.rows, joined.store.in_memory())
            self.data = attrs.evolve(self.data, history=joined.store)
            if self._states:
                self._states.keep_up(joined.store)
        return matched.history, joined.store

    def _follow(self) -> None:
        if self._appended:
            for change in self._appended.follow():
                if self._states:
                    self._states.expect(self._appended.history, change)
            self.data = attrs.evolve(self.data, history=self._appended.history)

    def _saved_metrics(self) -> str | None:
        return self._folder.read_text(files.METRICS) if self._folder and self._folder.has(files.METRICS) else None

    def _new_states(self) -> StoredStates | None:
        if self.data.clock and StoredStates.can_serve(self._fitted, self.data.store):
            return StoredStates(self._fitted, self.data.clock, self._device)
        return None
