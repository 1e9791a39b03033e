"""Reading new data for a run, and telling the user what is odd about it."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.conforming import check_side_tables, conformed
from .._data.differences import refuse_to_rewrite, report_join
from .._data.formats import load
from .._data.join import join
from .._data.matching import KnownHyperedges, Rows, match
from .._data.store import Hypergraph, IncidenceStore
from .._data.table import Categorical
from .._errors import HedgerowError
from .._tasks.task import Task

log = logging.getLogger("hedgerow")


class NewData(NamedTuple):
    """Data for a trained run, with the user's choices on how to join it."""

    source: IncidenceStore
    ignored: Collection[str]
    known_hyperedges: KnownHyperedges | None

    @classmethod
    def read(cls, data: Any, like: IncidenceStore, options: Mapping[str, Any]) -> NewData:
        """Load data with the training data's column roles, and pass on the reader's warnings about it."""
        source = load(data, like=like, **{key: value for key, value in options.items() if key != "known_hyperedges"})
        if source is not data:
            for note in source.metadata.get("warnings", ()):
                log.warning("%s", note)
        ignored = options.get("ignore") or ()
        names = [ignored] if isinstance(ignored, str | int) else ignored
        return cls(source, list(map(str, names)), options.get("known_hyperedges"))

    def joined_to(
        self, history: IncidenceStore, *, for_scoring: bool = False, for_keeping: bool = False
    ) -> tuple[Hypergraph, Rows]:
        """The history with this data in it, and where this data's items are."""
        new = conformed(history, self.source, self.ignored)
        rows = match(history, new, self.known_hyperedges, for_scoring=for_scoring)
        check_side_tables(history, new, rows, self.ignored)
        if for_keeping and self.known_hyperedges is None:
            refuse_to_rewrite(history, new, rows)
        report_join(history, new, rows)
        return join(history, new, rows), rows


def warn_of_unknown_classes(task: Task, labels: Categorical, whose: str) -> None:
    """They would otherwise just count as wrong answers."""
    if unknown := task.unknown_classes(labels):
        examples = ", ".join(map(repr, unknown[:5]))
        log.warning(
            "The run cannot predict %d of %s classes, such as %s: training had none.", len(unknown), whose, examples
        )


def not_learned_from(is_learned_from: NDArray[np.bool_], what: str) -> NDArray[np.bool_]:
    """Which of the items to evaluate are new to the run. Scoring the others would flatter it."""
    left_out = int(is_learned_from.sum())
    if left_out == len(is_learned_from):
        raise HedgerowError(f"The run was trained or validated on all of these {what}. Evaluate it on others.")
    if left_out:
        log.warning("Left out %s %s that the run was trained or validated on.", f"{left_out:,}", what)
    return ~is_learned_from
