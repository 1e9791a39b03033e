"""The Hypergraph Interchange Format."""

from pathlib import Path
from typing import Any

from hedgerow import Format, IncidenceStore


class Hif(Format):
    """HIF, checked against its schema. Weights, directions and attributes are columns."""

    suffixes = (".hif", ".json")

    def read(self, source: Path, *, like: IncidenceStore | None = None, **options: Any) -> IncidenceStore:
        from ._hif_records import read_hif

        return read_hif(source, like, options)

    def write(self, store: IncidenceStore, path: Path) -> None:
        from ._hif_records import write_hif

        write_hif(store, path)
