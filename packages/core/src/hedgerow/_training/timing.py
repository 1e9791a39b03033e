"""Choosing a run's clock, and the settings that keep it to the past."""

import logging
from typing import Any

import numpy as np

from .._base.errors import HedgerowError
from .._base.plugins import find
from .._base.settings import NO_CLOCK, Training
from .._data.clock import Clock, check_clock, find_clock, times_of
from .._data.relations import Relations
from .._data.splits import Split, share_to_split_within, units_of
from .._data.store import IncidenceStore
from .._data.table import NO_SPLIT, TRAIN
from .._fitted.settings import Flat, Settings
from .._fitted.transforms import Transforms
from .._tasks.task import Task

log = logging.getLogger("hedgerow")
_TURN_OFF = "or pass --time none to learn from all rows at once"


def chosen_clock(store: IncidenceStore, task: Task, given: Flat) -> str:
    """The column that `time` or a split by time names, or else the hyperedges' first date."""
    time, split = str(given.get("time", "auto")), str(given.get("split", ""))
    if task.level == "node" or time.lower() == NO_CLOCK:
        return NO_CLOCK
    if time == "auto" and split.startswith("time:"):
        time = split.removeprefix("time:")
    if time != "auto":
        check_clock(store, time)
        return time
    fills_blanks = given.get("split_within", "auto") == "auto" and share_to_split_within(store, task.level, "random")
    return NO_CLOCK if fills_blanks else find_clock(store) or NO_CLOCK


def settings_for_a_clock(model: str) -> Flat:
    """Those that make the model look at the past alone."""
    model_class: Any = find("models", model)
    if model_class.with_clock is None:
        raise HedgerowError(
            f"The data has a clock, but the model {model!r} would see later rows. Use the default model, {_TURN_OFF}."
        )
    return dict(model_class.with_clock)


def transforms_for_a_clock(task: Task, settings: Settings) -> tuple[str, ...]:
    """Each one that would see later rows gives way to its substitute."""
    if task.shows_only_the_past:
        return settings.training.transforms
    made, names = Transforms.of(settings).all(), []
    for name in settings.training.transforms:
        if not made[name].past_only and made[name].with_clock is None:
            raise HedgerowError(
                f"The data has a clock, but the transform {name!r} would see later rows. Leave it out, {_TURN_OFF}."
            )
        names.append(made[name].with_clock or name)
    return tuple(dict.fromkeys(names))


def as_the_clock_sees(store: IncidenceStore, settings: Training) -> IncidenceStore:
    """Under a clock, each hyperedge of a relation has one time."""
    return store if settings.time == NO_CLOCK else Relations(store).cut_by_time(settings.time)


def without_timeless(store: IncidenceStore, task: Task, split: Split, time: str) -> Split:
    """The split without the items that have no time."""
    is_timeless = np.isinf(times_of(store, time))[units_of(store, task.level)[1]]
    if count := np.count_nonzero(is_timeless & (task.labels(store).codes >= 0)):
        log.warning("%s labelled %ss have no %r, so they are not used.", f"{count:,}", task.level, time)
    return np.where(is_timeless, np.int8(NO_SPLIT), split)


def clock_for(store: IncidenceStore, task: Task, split: Split, settings: Training) -> tuple[Clock, Split]:
    """The clock with its periods, and the split without the items that have no time."""
    split = without_timeless(store, task, split, settings.time)
    if not (split == TRAIN).any():
        raise HedgerowError(f"No training {task.level} has a {settings.time!r}. Fill it in, {_TURN_OFF}.")
    parts = np.full(store.count("hyperedge"), NO_SPLIT, np.int8)
    np.maximum.at(parts, units_of(store, task.level)[1], split)
    return Clock.fit(store, settings.time, settings.refresh, parts), split


def log_clock(store: IncidenceStore, task: Task, settings: Settings, pace: str) -> None:
    time, split = settings.training.time, settings.training.split
    if time != NO_CLOCK:
        log.info(
            "The clock is %r: each hyperedge sees only earlier ones, and labels arrive %s. "
            "--refresh sets that pace, and --time none turns the clock off.",
            time,
            pace,
        )
        _log_relations(Relations(store), time)
    elif task.level == "node" and (split.startswith("time:") or find_clock(store)):
        log.info(
            "Node labels have no clock: the scores are for unlabelled nodes of this hypergraph, with all its "
            "hyperedges in view, and do not say how well later nodes will be predicted."
        )
    elif found := find_clock(store):
        log.info("Rows see later ones too, so the scores are no forecast. --time %r would make them one.", found)


def _log_relations(relations: Relations, time: str) -> None:
    undated = relations.undated(time)
    for key in relations.keys:
        if key in undated:
            log.info("The relation %r has no column %r, so it is taken as known from the start.", key, time)
        else:
            log.info("The relation %r is dated by %r: the rows of one id and one time are a hyperedge.", key, time)
        if blank := np.count_nonzero(np.isnan(relations.times(time)[relations.holds(key, "incidence")])):
            log.warning("%s rows of the relation %r have no %r, so they are not used.", f"{blank:,}", key, time)
