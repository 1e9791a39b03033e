"""New data for a trained run, from its source to its place in the run's history."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import attrs

from .conforming import check_side_tables, conformed
from .differences import refuse_to_rewrite, report_join
from .formats import load
from .join import join
from .matching import KnownHyperedges, Rows, match
from .store import IncidenceStore

log = logging.getLogger("hedgerow")


class Joined(NamedTuple):
    """Data as it was given, the `store` that holds it and the history, and at each level its items' `rows` there."""

    source: IncidenceStore
    store: IncidenceStore
    rows: Rows


@attrs.frozen(eq=False)
class NewData:
    """Data for a trained run.

    Attributes:
        source: The data as it was given.
        ignored: The columns to leave blank.
        known_hyperedges: Whether those under known ids "extend" the old ones or are "new". None checks that they fit.
    """

    source: IncidenceStore
    ignored: Collection[str] = ()
    known_hyperedges: KnownHyperedges | None = None

    @classmethod
    def read(cls, data: Any, like: IncidenceStore, options: Mapping[str, Any]) -> NewData:
        """Load data with the column roles of `like`, and pass on the reader's warnings about it."""
        source = load(data, like=like, **{key: value for key, value in options.items() if key != "known_hyperedges"})
        if source is not data:
            for note in source.metadata.get("warnings", ()):
                log.warning("%s", note)
        ignored = options.get("ignore") or ()
        names = [ignored] if isinstance(ignored, str | int) else ignored
        return cls(source, list(map(str, names)), options.get("known_hyperedges"))

    def joined_to(self, history: IncidenceStore, *, for_scoring: bool = False, for_keeping: bool = False) -> Joined:
        """Match this data to a history, check it, say what was known, and join the two."""
        new = conformed(history, self.source, self.ignored)
        rows = match(history, new, self.known_hyperedges, for_scoring=for_scoring)
        check_side_tables(history, new, rows, self.ignored)
        if for_keeping and self.known_hyperedges is None:
            refuse_to_rewrite(history, new, rows)
        report_join(history, new, rows)
        return Joined(self.source, join(history, new, rows), rows)
