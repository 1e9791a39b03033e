"""Searching for settings on validation scores."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from .._candidates.pipeline import pipeline_for
from .._data.formats import load
from .._data.store import Hypergraph
from .._data.table import TEST, TRAIN, VALID, Categorical
from .._errors import HedgerowError
from .._extras import from_extra
from .._files import PathLike
from .._plugins import find
from .._training.pipeline import Pipeline
from .._training.resolve import flatten, read_config, resolve
from .._training.train import OnEpoch, train
from .._training.trainer import Progress
from .experiment import experiment_folder, fingerprint, portable, quiet

log = logging.getLogger("hedgerow")
_DEFINITION, _STUDY, _BEST = "search.json", "study.db", "best.toml"
_DEFAULT_MINUTES = 30


@attrs.frozen(eq=False)
class Tuning:
    """What `tune` found.

    Attributes:
        config: The best trial's settings, as a file for `train`.
        metric: The name of the validation score.
        score: The best trial's.
        starting_score: That of the starting settings, or None if they diverged or ran out of memory.
        values: What the best trial changed. It is empty if none beat the starting settings.
        trials: A row per trial: its outcome, score, seconds and values.
    """

    config: Path
    metric: str
    score: float
    starting_score: float | None
    values: dict[str, Any]
    trials: pd.DataFrame = attrs.field(repr=False)


def tune(
    data: Any,
    *,
    out: PathLike,
    minutes: float | None = None,
    trials: int | None = None,
    space: Mapping[str, Any] | None = None,
    force: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    on_epoch: OnEpoch | None = None,
    **overrides: Any,
) -> Tuning:
    """Search for the settings with the best validation score. The same call again carries on a stopped search.

    Args:
        data: A hypergraph, or anything that `load` reads without options.
        out: The folder for the study and for `best.toml`.
        minutes: The budget, earlier calls included. Without it and `trials`, 30.
        trials: The most trials, earlier calls included.
        space: In place of the model's own: for each setting a range, as "1..10" or "1e-4..1e-2 log", or a list.
        force: Discard a search that is already there.
        config: A TOML file of settings to start from.
        settings: As for `train`. These and the keywords are left out of the model's own space.
        on_epoch: Called with a `Progress` after every epoch of every trial.
        overrides: Settings such as `model`, `preset`, `seed` or `epochs`.
    """
    with from_extra("tune"):
        import tomli_w

        from .search import Search, opening
        from .space import extremes, read_space

    for name, limit in {"minutes": minutes, "trials": trials}.items():
        if limit is not None and not limit > 0:
            raise HedgerowError(f"{name} must be above 0, not {limit}.")
    fixed = flatten(settings or {}) | {key: value for key, value in overrides.items() if value is not None}
    given = (read_config(config) if config else {}) | fixed
    store = load(data).in_memory()
    pipeline = pipeline_for(resolve(store, given))
    start = portable(pipeline.settings)
    dimensions = read_space(flatten(space or _own_space(pipeline, fixed)), start)
    for key, dimension in dimensions.items():
        for value in extremes(dimension):
            resolve(store, given | {key: value})
    blind = _without_test_labels(store, pipeline)
    # Written out in full, so that the config file does not change its meaning when a preset does.
    given |= {key: value for key, value in start.items() if value is not None and ("." not in key or key in given)}

    def objective(values: Mapping[str, Any], watch: Callable[[Progress], None]) -> float:
        def after_epoch(state: Progress) -> None:
            if on_epoch:
                on_epoch(state)
            watch(state)

        with quiet():
            run = train(blind, settings={**given, **values, "split": "given"}, on_epoch=after_epoch)
        return float(run.metrics["valid"][pipeline.task.selection])

    definition = {"data": fingerprint(store), **start, "space": {key: str(d) for key, d in dimensions.items()}}
    with (
        experiment_folder(out, (_DEFINITION, _STUDY, f"{_STUDY}-journal", _BEST), definition, force) as folder,
        opening(folder.path / _STUDY) as study,
    ):
        seconds = 60 * (minutes or (math.inf if trials else _DEFAULT_MINUTES))
        search = Search(study, dimensions, start, objective, seconds)
        if study.trials:
            log.info("Resuming after %d trials and %.0f s.", len(study.trials), search.spent)
        while True:
            finished = search.finished()
            if best := max(finished, key=lambda trial: trial.values, default=None):
                chosen = given | best.user_attrs["values"]
                folder.write_text(_BEST, tomli_w.dumps({k: "none" if v is None else v for k, v in chosen.items()}))
            if search.spent >= seconds or len(search.judged()) >= (trials or math.inf):
                break
            search.run_trial()
        table = search.table()
        if best is None:
            raise HedgerowError(
                f"No trial finished: {', '.join(table['outcome'].unique()) or 'out of time'}. Run it again with "
                "a larger budget, or start afresh with fewer epochs, a smaller model or a lower lr."
            )
        starting_score = None if finished[0].user_attrs["values"] else finished[0].value
        metric, values = pipeline.task.selection, best.user_attrs["values"]
        return Tuning(folder.path / _BEST, metric, best.values[0], starting_score, values, table)


def _own_space(pipeline: Pipeline, fixed: Mapping[str, Any]) -> dict[str, Any]:
    model: Any = find("models", pipeline.settings.training.model)
    space = {key: values for key, values in model.search_space(pipeline.task.level).items() if key not in fixed}
    if not space:
        raise HedgerowError("Every setting of the model's search space is fixed. Name others with --search.")
    return space


def _without_test_labels(store: Hypergraph, pipeline: Pipeline) -> Hypergraph:
    """The data with the run's split as its own, and one training label in place of every test label.

    Mere blanks would count as unlabelled items, which changes how known labels are hidden in training.
    """
    level, split = pipeline.task.level, pipeline.split(store)
    if not (split == VALID).any():
        raise HedgerowError("The split has no validation labels to tune on. Give them a part with --set shares=.")
    store = store.replace(level, split=split)
    if not pipeline.task.reads_labels:
        return store
    if leaking := [name for name, transform in pipeline.transforms.items() if transform.reads_test_labels]:
        log.info("By its protocol, %s makes features from all labels, those of the test items too.", leaking[0])
        return store
    labels = pipeline.labels(store).texts()
    return store.replace(level, labels=Categorical.of(np.where(split == TEST, min(labels[split == TRAIN]), labels)))
