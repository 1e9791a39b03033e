"""New data for a trained run, from its source to its place in the run's history."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from .._base.errors import HedgerowError
from .clock import Clock
from .conforming import check_side_tables, conformed
from .differences import refuse_to_rewrite, report_join
from .formats import load
from .join import join
from .matching import KnownHyperedges, Rows, match
from .new_relations import all_rows, check_none_is_forgotten, check_relations, with_marks
from .relations import Relations
from .store import Hypergraph, IncidenceStore
from .table import Indices, Level

log = logging.getLogger("hedgerow")


class Joined(NamedTuple):
    """Data as it was given, the `store` that holds it and the history, and at each level its items' `rows` there."""

    source: IncidenceStore
    store: IncidenceStore
    rows: Rows

    def main_rows(self, level: Level) -> Indices:
        """The rows of the items that the data asks about, which those of its other relations are not."""
        return self.rows[level][Relations(self.source).is_main(level)]


@attrs.frozen(eq=False)
class NewData:
    """Data for a trained run.

    Attributes:
        source: The data as it was given.
        ignored: The columns to leave blank.
        known_hyperedges: Whether those under known ids "extend" the old ones or are "new". None checks that they fit.
        kept: The columns to join though they are no features. A clock always is.
    """

    source: IncidenceStore
    ignored: Collection[str] = ()
    known_hyperedges: KnownHyperedges | None = None
    kept: Collection[str] = ()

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

    def joined_to(
        self,
        history: IncidenceStore,
        *,
        for_scoring: bool = False,
        for_keeping: bool = False,
        clock: Clock | None = None,
    ) -> Joined:
        """Match this data to a history, check it, say what was known, and join the two."""
        return self.matched_to(history, for_scoring=for_scoring, for_keeping=for_keeping, clock=clock).joined()

    def matched_to(
        self,
        history: IncidenceStore,
        *,
        for_scoring: bool = False,
        for_keeping: bool = False,
        clock: Clock | None = None,
    ) -> Matched:
        """All of that but the join. Where the data has ids and no relations, it costs what its own rows cost."""
        check_relations(history, self.source, clock)
        source = Relations(self.source).cut_by_time(clock.column) if clock else self.source
        kept = [*self.kept, *([clock.column] if clock else [])]
        new = with_marks(history, conformed(history, source, self.ignored, kept), source)
        old_main, new_main = Relations(history).main_part(), Relations(new).main_part()
        rows = match(old_main, new_main, self.known_hyperedges, for_scoring=for_scoring)
        check_side_tables(old_main, new_main, rows, self.ignored)
        if for_keeping and self.known_hyperedges is None:
            refuse_to_rewrite(old_main, new_main, rows)
        report_join(old_main, new_main, rows)
        rows = all_rows(history, new, rows, clock)
        if clock:
            _check_times(clock, history, new, rows, for_keeping or for_scoring)
        return Matched(self, history, new, rows)


class Matched(NamedTuple):
    """Some `data` as its `history` is written, which is `new`, and the `rows` that its items have or will get."""

    data: NewData
    history: IncidenceStore
    new: Hypergraph
    rows: Rows

    def joined(self) -> Joined:
        store, source = join(self.history, self.new, self.rows), self.data.source
        check_none_is_forgotten(self.history, self.new, store, self.data.ignored)
        return Joined(source, store, {level: items[: source.count(level)] for level, items in self.rows.items()})


def _check_times(clock: Clock, history: IncidenceStore, new: IncidenceStore, rows: Rows, needs_times: bool) -> None:
    times, is_main = clock.times(new), Relations(new).is_main("hyperedge")
    is_new = (rows["hyperedge"] >= history.count("hyperedge")) & (new.grouping("hyperedge").sizes > 0)
    if (timeless := np.count_nonzero(np.isposinf(times[is_new]))) and needs_times:
        raise HedgerowError(
            f"The run's clock is {clock.column!r}, which is blank for {timeless:,} new hyperedges, so they have no "
            "place among the others. Give each its time."
        )
    if timeless:
        log.info("%s new hyperedges have no %r, and count as later than all others.", f"{timeless:,}", clock.column)
    if late := np.count_nonzero(times[is_new & is_main] < clock.latest(history)):
        log.info(
            "%s new hyperedges are earlier than the history's last. Each sees only what came before it.", f"{late:,}"
        )
