"""Which of a study's workers are alive.

Optuna's own heartbeat serves only SQL databases, sees no worker between two trials, and waits out its grace
period even for a process that this machine knows to be dead.
"""

from __future__ import annotations

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import optuna
import psutil
from optuna.trial import TrialState

_SECONDS_BETWEEN_BEATS = 5.0
_SECONDS_OF_SILENCE = 60.0
_SECONDS_BETWEEN_LOOKS = 0.2
_PREFIX = "worker "


class Workers:
    """One worker's view of the others. Each keeps an entry in the study, and raises a count in it as it lives.

    Silence is timed by the observer, so the machines' clocks need not agree.
    """

    def __init__(self, study: optuna.Study) -> None:
        self.study, self.name = study, _PREFIX + uuid.uuid4().hex
        self._last_change: dict[object, tuple[object, float]] = {}

    @contextmanager
    def present(self) -> Iterator[None]:
        """Be one of the workers. A thread does the counting, since an epoch may take any time."""
        leaving = threading.Event()
        entry = {"machine": _machine(), "process": os.getpid(), "beats": 0}

        def beat() -> None:
            count = 0
            while not leaving.wait(_SECONDS_BETWEEN_BEATS):
                count += 1
                with suppress(Exception):  # if the storage stays away, the search itself will say so
                    self.study.set_user_attr(self.name, entry | {"beats": count})

        self.study.set_user_attr(self.name, entry)
        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            leaving.set()
            thread.join()
            self.study.set_user_attr(self.name, None)

    def fail_abandoned_trials(self) -> None:
        for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            if owner := trial.user_attrs.get("worker"):
                is_abandoned = owner != self.name and self._is_gone(owner)
            else:  # it was begun a moment ago, or else by a release that had no workers
                is_abandoned = bool(trial.user_attrs) or self._is_silent(trial.number, None)
            if is_abandoned:
                with self.unless_ended_by_another(trial.number):
                    self.study.tell(trial.number, state=TrialState.FAIL)

    @contextmanager
    def unless_ended_by_another(self, number: int) -> Iterator[None]:
        """Optuna refuses any change to a trial that has ended, with an error whose class varies."""
        try:
            yield
        except (RuntimeError, ValueError):
            if not self.study.get_trials(deepcopy=False)[number].state.is_finished():
                raise

    def any_alive(self) -> bool:
        """Watch until one has shown life, or all are gone."""
        before = {name: entry for name, entry in self.study.user_attrs.items() if name.startswith(_PREFIX)}
        while True:
            left = [name for name in before if not self._is_gone(name)]
            if not left:
                return False
            if any(self.study.user_attrs[name] not in (before[name], None) for name in left):
                return True
            self.pause()

    def pause(self, looks: int = 1) -> None:
        time.sleep(looks * _SECONDS_BETWEEN_LOOKS)

    def _is_gone(self, name: str) -> bool:
        entry = self.study.user_attrs.get(name)
        if entry is None or (entry["machine"] == _machine() and not _is_running(entry["process"])):
            return True
        return self._is_silent(name, entry["beats"])

    def _is_silent(self, who: object, sign: object) -> bool:
        if who not in self._last_change or self._last_change[who][0] != sign:
            self._last_change[who] = sign, time.monotonic()
        return time.monotonic() - self._last_change[who][1] > _SECONDS_OF_SILENCE


def _machine() -> str:
    """Equal only where process numbers mean the same. Containers may share a host's name, and not those."""
    name = socket.gethostname()
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        name += f" {boot} {Path('/proc/self/ns/pid').readlink()}"
    return name


def _is_running(process: int) -> bool:
    try:
        return bool(psutil.Process(process).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:  # it may be another user's, and hidden
        return bool(psutil.pid_exists(process))
