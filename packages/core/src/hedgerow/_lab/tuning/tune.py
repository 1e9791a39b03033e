"""Searching for settings on validation scores."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd
import torch

from ..._base.errors import HedgerowError, from_extra
from ..._base.files import PathLike
from ..._base.launch import launched_size, local_rank
from ..._base.plugins import find
from ..._data.formats import load
from ..._data.store import Hypergraph
from ..._data.table import TEST, TRAIN, VALID, Categorical
from ..._fitted.settings import Settings
from ..._fitted.transforms import Transforms
from ..._runs.folder import RunFolder
from ..._tasks.scores import Scores
from ..._training.job import OnEpoch
from ..._training.resolve import flatten, given_settings, resolve
from ..._training.train import train
from ..._training.trainer import Progress
from ..experiment import OWN_STORAGE, claim, fingerprint, on_one_device, portable, quiet

if TYPE_CHECKING:
    from optuna.storages import BaseStorage

log = logging.getLogger("hedgerow")
_DEFINITION, _STUDY, _BEST = "search.json", OWN_STORAGE, "best.toml"
_FILES = (_DEFINITION, _STUDY, f"{_STUDY}-journal", _BEST)
_DEFAULT_MINUTES = 30
_DEFAULT_STUDY = "hedgerow"
_SECONDS_FOR_THE_FOLDER = 120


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
        scores: All the best trial's validation scores, with their intervals, if the study has them.
    """

    config: Path
    metric: str
    score: float
    starting_score: float | None
    values: dict[str, Any]
    trials: pd.DataFrame = attrs.field(repr=False)
    scores: Scores | None = attrs.field(default=None, repr=False)


def tune(
    data: Any,
    *,
    out: PathLike,
    minutes: float | None = None,
    trials: int | None = None,
    space: Mapping[str, Any] | None = None,
    storage: str | BaseStorage | None = None,
    study: str | None = None,
    force: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    on_epoch: OnEpoch | None = None,
    **overrides: Any,
) -> Tuning:
    """Search for the settings with the best validation score. The same call again carries on a stopped search.

    Processes that make the same call at the same time share the search and its budget.

    Args:
        data: A hypergraph, or anything that `load` reads without options.
        out: The folder for the study and for `best.toml`.
        minutes: The budget, earlier calls included. Without it and `trials`, 30.
        trials: The most trials, earlier calls included.
        space: In place of the model's own: for each setting a range, as "1..10" or "1e-4..1e-2 log", or a list.
        storage: A database's URL, or any Optuna storage, to hold the study in place of `out`.
        study: The study's name in `storage`. By default, "hedgerow".
        force: Discard a search that is already there.
        config: A TOML file of settings to start from.
        settings: As for `train`. These and the keywords are left out of the model's own space.
        on_epoch: Called with a `Progress` after every epoch of every trial.
        overrides: Settings such as `model`, `preset`, `seed` or `epochs`.
    """
    with from_extra("tune"):
        import tomli_w

        from .search import Search
        from .space import extremes, read_space
        from .storage import opening

    for name, limit in {"minutes": minutes, "trials": trials}.items():
        if limit is not None and not limit > 0:
            raise HedgerowError(f"{name} must be above 0, not {limit}.")
    if study and not storage:
        raise HedgerowError("--study names a study in --storage. Give both, or neither.")
    if force and launched_size() > 1:
        raise HedgerowError("With --force, the workers would discard each other's search. Choose another --out.")
    fixed = given_settings(None, settings, overrides)
    given = given_settings(config, settings, overrides)
    own_gpu = _own_gpu(on_one_device(given))
    store = load(data).in_memory()
    starting = resolve(store, given)
    metric = starting.new_task().selection
    start = portable(starting)
    dimensions = read_space(flatten(space or _own_space(starting, fixed)), start)
    for key, dimension in dimensions.items():
        for value in extremes(dimension):
            resolve(store, given | {key: value})
    blind = _without_test_labels(store, starting)
    # Written out in full, so that the config file does not change its meaning when a preset does.
    given |= {key: value for key, value in start.items() if value is not None and ("." not in key or key in given)}

    def objective(values: Mapping[str, Any], watch: Callable[[Progress], None]) -> tuple[float, Any]:
        def after_epoch(state: Progress) -> None:
            if on_epoch:
                on_epoch(state)
            watch(state)

        chosen = on_one_device({**given, **own_gpu, **values, "split": "given"})
        with quiet():
            run = train(blind, settings=chosen, on_epoch=after_epoch)
        scores = run.scores("valid")
        details = scores.count, scores.intervals, scores.constant, scores.pace, scores.periods, scores.wholly_right
        return scores[metric], [dict(scores), *details]

    definition = {"data": fingerprint(store), **start, "space": {key: str(d) for key, d in dimensions.items()}}
    seconds = 60 * (minutes or (math.inf if trials else _DEFAULT_MINUTES))
    folder, study = RunFolder(out), study or _DEFAULT_STUDY
    of_the_folder = definition | {"storage": f"the study {study} of --storage" if storage else _STUDY}

    def write_best() -> None:
        # Under the lock, so that each new best is written by one worker, and never replaced by an older one.
        with folder.locked(_SECONDS_FOR_THE_FOLDER):
            if best := search.best():
                chosen = given | best.user_attrs["values"]
                text = tomli_w.dumps({key: "none" if value is None else value for key, value in chosen.items()})
                if not folder.has(_BEST) or folder.read_text(_BEST) != text:
                    claim(folder, _FILES, of_the_folder, force=False)  # until it has a result, others can claim it
                    folder.write_text(_BEST, text)

    with ExitStack() as stack:
        with folder.locked(_SECONDS_FOR_THE_FOLDER):
            if force:
                _discard(folder, storage, study)
            claim(folder, _FILES, of_the_folder, force)
            opened = stack.enter_context(opening(storage or folder.path / _STUDY))
            search = Search(opened, study, dimensions, definition, objective, seconds, trials or math.inf)
            stack.enter_context(search.workers.present())
        if count := len(search.table()):
            log.info("Resuming after %d trials and %.0f s.", count, search.spent)
        search.run(write_best)
        write_best()
        best, table = search.best(), search.table()
        if best is None:
            raise HedgerowError(
                f"No trial finished: {', '.join(table['outcome'].unique()) or 'out of time'}. Run it again with "
                "a larger budget, or start afresh with fewer epochs, a smaller model or a lower lr."
            )
        values = best.user_attrs["values"]
        scores = Scores(*best.user_attrs["scores"]) if "scores" in best.user_attrs else None
        return Tuning(folder.path / _BEST, metric, best.values[0], search.starting_score(), values, table, scores)


def _own_gpu(given: Mapping[str, Any]) -> dict[str, str]:
    """Under torchrun, the workers of one machine spread over its GPUs."""
    rank = local_rank()
    if rank is not None and given.get("device", "auto") in ("auto", "cuda") and torch.cuda.is_available():
        return {"device": f"cuda:{rank % torch.cuda.device_count()}"}
    return {}


def _discard(folder: RunFolder, storage: str | BaseStorage | None, study: str) -> None:
    """Delete the study in `storage`, unless a worker is at work on it or on the folder's own."""
    from .storage import opening, study_in
    from .workers import Workers

    with ExitStack() as stack:
        studies = []
        if folder.has(_STUDY):
            with suppress(HedgerowError):  # a damaged file has no workers
                studies.append(study_in(stack.enter_context(opening(folder.path / _STUDY)), _DEFAULT_STUDY))
        shared = stack.enter_context(opening(storage)) if storage else None
        if shared:
            studies.append(study_in(shared, study))
        if any(Workers(found).any_alive() for found in studies):
            raise HedgerowError("Another process is at work on this search. Stop it, or leave out --force to join it.")
        if shared:
            shared.delete_study(shared.get_study_id_from_name(study))


def _own_space(settings: Settings, fixed: Mapping[str, Any]) -> dict[str, Any]:
    model: Any = find("models", settings.training.model)
    space = {key: values for key, values in model.search_space(settings.new_task().level).items() if key not in fixed}
    if not space:
        raise HedgerowError("Every setting of the model's search space is fixed. Name others with --search.")
    return space


def _without_test_labels(store: Hypergraph, settings: Settings) -> Hypergraph:
    """The data with the run's split as its own, and one training label in place of every test label.

    Mere blanks would count as unlabelled items, which changes how known labels are hidden in training.
    """
    task = settings.new_task()
    level, split = task.level, task.split(store, settings.training)
    if not (split == VALID).any():
        raise HedgerowError("The split has no validation labels to tune on. Give them a part with --set shares=.")
    store = store.replace(level, split=split)
    if (task.labels(store).codes < 0).all():
        return store
    for name, transform in Transforms.of(settings).static.items():
        if transform.reads_test_labels:
            log.info("By its protocol, %s makes features from all labels, those of the test items too.", name)
            return store
    labels = task.labels(store).texts()
    return store.replace(level, labels=Categorical.of(np.where(split == TEST, min(labels[split == TRAIN]), labels)))
