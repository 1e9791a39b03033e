"""The table of `explain`."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._base.errors import HedgerowError
from ..._data.frames import frame_of, typed_labels
from ..._data.names import Id, row_named
from ..._data.new_data import Joined
from ..._data.relations import Relations
from ..._data.store import Side
from ..._data.table import Indices, mask_of
from ..._fitted.fitted import Fitted
from ..._fitted.inputs import Inputs
from ..._tasks.query import RunData
from ..tables import asked
from .measures import is_measurable, measured
from .reasons import Reason, Subject, within
from .trials import Trials

log = logging.getLogger("hedgerow")
# Each pass may read the whole hypergraph, so a large one gets fewer.
_FEWEST_PASSES, _MOST_PASSES, _ROWS_IN_ALL_PASSES = 30, 300, 30_000_000


def check_request(fitted: Fitted, passes: int | None) -> None:
    if not is_measurable(fitted.task):
        raise HedgerowError(
            f"The task {fitted.settings.training.task!r} cannot be explained. "
            "Use a run of classification, multi-label or regression."
        )
    if passes is not None and passes < 1:
        raise HedgerowError(f"passes must be 1 or more, not {passes}.")


def named_side(hyperedge_id: Id | None, node_id: Id | None) -> tuple[Side, Id]:
    if hyperedge_id is not None and node_id is None:
        return "hyperedge", hyperedge_id
    if node_id is not None and hyperedge_id is None:
        return "node", node_id
    raise HedgerowError("Name one thing to explain, with either --hyperedge-id or --node-id.")


def explanation(
    inputs: Inputs, data: RunData, joined: Joined | None, side: Side, name: Id, passes: int | None
) -> pd.DataFrame:
    """A row for each prediction of a node or hyperedge and each reason. `attrs["notes"]` says what was not tried."""
    fitted, store, level = inputs.fitted, inputs.store, inputs.fitted.task.level
    row = int(joined.rows[side][row_named(joined.source, side, name, "The new data")]) if joined else None
    row = row_named(store, side, name) if row is None else row
    own = store.incidences_of(side, [row]).order
    own = own[Relations(store).is_main("incidence")[own]]
    of_own = own if level == "incidence" else store.index(level)[own]
    wanted = asked(store, joined, level) & mask_of(store.count(level), np.array([row]) if side == level else of_own)
    if not wanted.any():
        raise HedgerowError(f"That {side} has no {level}s to predict. Choose another.")
    trials = Trials(inputs, list(fitted.task.queries(data, joined, wanted)))
    shown = np.zeros_like(wanted)
    for query in trials.queries if data.shows_labels else ():
        shown |= np.asarray(query.shown)
    own = own[wanted[of_own]] if side == "node" else own
    subject = Subject(data, trials.store, side, row, own, level, shown, not fitted.network.model.tied)
    passes = passes or int(np.clip(_ROWS_IN_ALL_PASSES // store.count("incidence"), _FEWEST_PASSES, _MOST_PASSES))
    reasons, left_out = within(passes // len(trials.queries), subject.candidates())
    frame = _table(trials, reasons, data, joined)
    frame.attrs["notes"] = _notes(fitted, passes, left_out)
    for note in frame.attrs["notes"]:
        log.warning("%s", note)
    return frame


def _notes(fitted: Fitted, passes: int, left_out: Sequence[str]) -> list[str]:
    notes = []
    if fitted.network.model.tied:
        notes.append(
            f"The model {fitted.settings.training.model!r} is tied to its hypergraph and cannot lose a member, "
            "so the explanation tries only columns and labels."
        )
    if left_out:
        notes.append(
            f"To keep within {passes:,} passes, the explanation leaves out {' and '.join(left_out)}. "
            "`explain --passes` allows more."
        )
    return notes


def _table(trials: Trials, reasons: Sequence[Reason], data: RunData, joined: Joined | None) -> pd.DataFrame:
    task, items = trials.task, trials.items
    without, values = np.zeros((len(items), len(reasons))), np.full((len(items), len(reasons)), None)
    for place, reason in enumerate(reasons):
        without[:, place] = sum(change.share * trials.measure(change) for change in reason.changes)
        if reason.column:
            values[:, place] = reason.column.texts(trials.store, task.level, items)
    effects = measured(task, trials.start, trials.start)[:, None] - without
    given, places = _as_given(items, joined, trials)
    # NaN sorts last, so the ranks of the rest have no gaps.
    order = np.argsort(-np.abs(effects[places]), axis=1, kind="stable")
    which, rank = np.nonzero(~np.isnan(np.take_along_axis(effects[places], order, 1)))
    item, reason_of = places[which], order[which, rank]
    predicted = task.predictions(trials.start)
    columns: Mapping[str, Any] = {
        **{name: column[item] for name, column in predicted.items()},
        "prediction": typed_labels(data.store, task.level, predicted["prediction"][item]),
        "rank": rank + 1,
        "kind": np.array([reason.kind for reason in reasons], object)[reason_of],
        "reason": np.array([reason.name for reason in reasons], object)[reason_of],
        "value": values[item, reason_of],
        "without": without[item, reason_of],
        "effect": effects[item, reason_of],
    }
    return frame_of(joined.source if joined else data.store, task.level, given[which], columns).reset_index(drop=True)


def _as_given(items: Indices, joined: Joined | None, trials: Trials) -> tuple[Indices, Indices]:
    """The items' rows in the data that was given, in its order, and the place of each among the items."""
    if joined is None:
        return items, np.arange(len(items))
    rows = joined.rows[trials.task.level]
    given = np.flatnonzero(np.isin(rows, items))
    return given, np.searchsorted(items, rows[given])
