"""Hedgerow's own store."""

from pathlib import Path

from hedgerow import Format, IncidenceStore


class Hdf5(Format):
    """A Hedgerow store: everything in a hypergraph, indexed both ways and read lazily."""

    suffixes = (".h5", ".hdf5")

    def read(self, source: Path) -> IncidenceStore:
        from .._store import Hdf5Store

        return Hdf5Store(source)

    def write(self, store: IncidenceStore, path: Path) -> None:
        from .._store_layout import write_store

        write_store(store, path)
