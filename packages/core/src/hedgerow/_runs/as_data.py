"""A run's folder as data."""

from pathlib import Path
from typing import Any

import attrs

from .._data.formats import Format, load
from .._data.store import IncidenceStore
from .._data.table import LEVELS


class RunHistory(Format):
    """A run's whole history: the data that it was trained on, and all that has been appended."""

    def recognises(self, source: Any) -> bool:
        return isinstance(source, Path) and (source / "run.json").exists()

    def read(self, source: Path) -> IncidenceStore:
        from . import folder as files
        from .appended import Appended

        folder = files.RunFolder(source)
        folder.read_settings()
        trained_on = load(folder.file(files.DATA))
        history = Appended(folder, trained_on).history
        if history is trained_on or all(history.table(level).split is None for level in LEVELS):
            return history
        whole = history.in_memory()
        for level in LEVELS:
            whole = whole.replace(level, split=None)
        settings = {key: value for key, value in whole.metadata.get("settings", {}).items() if key != "split"}
        note = "The data's own split has no part for the appended rows, so it is not used."
        notes = [*whole.metadata.get("notes", ()), note]
        return attrs.evolve(whole, metadata={**whole.metadata, "settings": settings, "notes": notes})
