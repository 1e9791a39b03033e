"""Starting and resuming a run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from typing import Any

import torch

from .._candidates.pipeline import pipeline_for
from .._coerce import typed
from .._data.formats import load, save
from .._data.splits import Split
from .._data.store import IncidenceStore
from .._data.table import SPLITS, TEST, VALID
from .._errors import DivergedError, HedgerowError
from .._files import PathLike
from .._plugins import install_hint
from .._runs import folder as files
from .._runs.folder import RunFolder
from .._runs.run import Run, open_run
from .._scratch import scratch_folder
from .examples import Examples
from .hardware import (
    choose_device,
    core_count,
    explaining_memory_errors,
    give_back_memory,
    peak_memory_mb,
    reusing_memory,
)
from .local_job import run_job
from .pipeline import Lookups, Pipeline
from .plan import fit_to_machine, log_plan
from .resolve import flatten, read_config, resolve, structure
from .team import Team, team_for
from .trainer import Progress, Trainer

log = logging.getLogger("hedgerow")
OnEpoch = Callable[[Progress], None]
_MOST_HELD = 2**22
_MOST_TO_CALIBRATE_ON = 2**18


def train(
    data: Any,
    *,
    out: PathLike | None = None,
    force: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    on_epoch: OnEpoch | None = None,
    **overrides: Any,
) -> Run:
    """Train a model and return its run.

    Settings come from the preset, then `config`, then `settings`, then the keywords.
    Processes that torchrun launched train one run together, unless `devices` is 1. The first writes and reports.

    Args:
        data: A hypergraph, or anything that `load` reads without options.
        out: The run's folder. Without one, the run lives in memory only.
        force: Replace a run that is already there.
        config: A TOML file of settings.
        settings: Settings as a mapping, which suits dotted keys such as "exchanger.pooling".
        on_epoch: Called with a `Progress` after every epoch.
        overrides: Settings such as `model`, `preset`, `seed`, `epochs` or `dropout`.
    """
    given = {**(read_config(config) if config else {}), **flatten(settings or {})}
    given |= {key: value for key, value in overrides.items() if value is not None}
    devices = typed("devices", given.get("devices", 0), int)
    team = team_for(devices)
    folder = RunFolder(out) if out is not None and team.leads else None
    if folder:
        folder.check_is_free(force)
        _require_formats("A run folder holds its data as HDF5.", "`out`")
    with explaining_memory_errors():
        store, lookups, fitted = _held(load(data)), None, None
        pipeline = pipeline_for(resolve(store, {**given, "devices": devices or team.size}))
        device = team.own(choose_device(pipeline.settings.training.device))
        _check_shares(team.size, pipeline)
        launches = team.size == 1 < pipeline.settings.training.devices
        if launches:
            _check_devices(pipeline.settings.training.devices, device)
        if team.leads:
            split = pipeline.split(store)
            lookups = pipeline.fit(store, split)
            fit_to_machine(pipeline, store, split, lookups, device)
            fitted = {**pipeline.state(), "split": split}
        flat, fitted = team.from_leader((pipeline.settings.flat(), fitted))
        assert fitted is not None
        if not team.leads:
            pipeline = pipeline_for(structure(flat))
            pipeline.restore(fitted, None)
        if launches:
            del lookups
            return _train_in_a_job(pipeline, store, fitted, folder, device, on_epoch)
        return _train_to_end(pipeline, store, fitted, lookups, device, team, folder, on_epoch, is_new=True)


def resume(
    path: PathLike, *, device: str | None = None, devices: int | None = None, on_epoch: OnEpoch | None = None
) -> Run:
    """Continue a stopped run from its last checkpoint. On the same machine it ends as an unbroken run would.

    It takes as many `devices` as the run had, if this machine has them. Any other number takes the same steps.
    """
    folder, team = RunFolder(path), team_for(devices)
    pipeline = pipeline_for(structure({"batch_size": 0, **folder.read_settings()}))
    if team.from_leader(folder.has(files.METRICS)):
        log.info("%s has already finished.", folder.path)
        return open_run(path)
    chosen = pipeline.settings.training
    place = team.own(choose_device(device or chosen.device))
    _check_shares(max(team.size, devices or 1), pipeline)
    if team.size == 1 < (processes := devices or min(chosen.devices, _device_count(place))):
        _check_devices(processes, place)
        run_job(folder.path, processes, place.type, on_epoch)
        return open_run(path, device=str(place))
    if team.leads:
        folder.remove_partial_files()
    fitted = folder.read_state(files.FITTED)
    pipeline.restore(fitted, None)
    pipeline.settings = pipeline.settings.with_training(device=str(place))
    with explaining_memory_errors():
        store = _held(load(folder.path / files.DATA))
        return _train_to_end(pipeline, store, fitted, None, place, team, folder if team.leads else None, on_epoch)


def _held(store: IncidenceStore) -> IncidenceStore:
    """In memory, unless it is large."""
    return store.in_memory() if store.count("incidence") <= _MOST_HELD else store


def _require_formats(reason: str, option: str) -> None:
    if hint := install_hint("formats"):
        raise HedgerowError(f"{reason} {hint} Install it, or leave out {option}.")


def _device_count(device: torch.device) -> int:
    return torch.cuda.device_count() if device.type == "cuda" else core_count()


def _check_shares(processes: int, pipeline: Pipeline) -> None:
    if processes > (shares := max(pipeline.settings.training.devices, 1)):
        raise HedgerowError(f"The run has devices = {shares}, so {processes} processes cannot share its steps.")


def _check_devices(wanted: int, device: torch.device) -> None:
    _require_formats("Processes share their data as HDF5.", "`devices`")
    if device.type == "cuda" and wanted > _device_count(device):
        raise HedgerowError(f"Cannot use {wanted} devices: this machine has {_device_count(device)} GPUs.")


def _start(folder: RunFolder, pipeline: Pipeline, store: IncidenceStore, fitted: Mapping[str, Any]) -> None:
    with folder.starting() as fresh:
        save(store, fresh.path / files.DATA)
        fresh.write_state(files.FITTED, fitted)
        fresh.write_settings(pipeline.settings.flat())


def _train_in_a_job(
    pipeline: Pipeline,
    store: IncidenceStore,
    fitted: Mapping[str, Any],
    folder: RunFolder | None,
    device: torch.device,
    on_epoch: OnEpoch | None,
) -> Run:
    """The processes find all they need in the run's folder, so a run without one borrows one."""
    with nullcontext(folder.path) if folder else scratch_folder(0, "Training on several devices") as path:
        _start(RunFolder(path), pipeline, store, fitted)
        run_job(path, pipeline.settings.training.devices, device.type, on_epoch)
        run = open_run(path, device=str(device))
    return run if folder else Run(run._pipeline, store, run.split, run.metrics, run.history, None, device)


def _train_to_end(
    pipeline: Pipeline,
    store: IncidenceStore,
    fitted: Mapping[str, Any],
    lookups: Lookups | None,
    device: torch.device,
    team: Team,
    folder: RunFolder | None,
    on_epoch: OnEpoch | None,
    is_new: bool = False,
) -> Run:
    """Only the leader has a `folder`."""
    split: Split = fitted["split"]
    pipeline.network.model.recompute = pipeline.settings.training.recompute == "on"
    examples = pipeline.examples(store, split, device, lookups, team)
    del lookups
    if folder and is_new:
        _start(folder, pipeline, store, fitted)
    has_validation = examples.validation is not None  # every process takes part in making it
    if team.leads:
        log_plan(pipeline, split, examples, has_validation)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    trainer = Trainer(pipeline, examples, team)
    checkpoint = folder.read_state(files.CHECKPOINT) if folder and folder.has(files.CHECKPOINT) else None
    if checkpoint:
        log.info("Resuming after epoch %d.", len(checkpoint["history"]))
    if checkpoint := team.from_leader(checkpoint):
        trainer.restore(checkpoint)
    give_back_memory()
    with reusing_memory(), closing(examples):
        trainer.fit(
            on_epoch if team.leads else None,
            lambda t: folder.write_state(files.CHECKPOINT, t.state()) if folder else None,
        )

    metrics = _final_metrics(pipeline, trainer, examples) if team.leads else {}
    run = Run(pipeline, store, split, metrics, trainer.history, folder, device)
    run.save_results()
    run.metrics, pipeline.task.state = team.from_leader((metrics, pipeline.task.state))
    return run


def _final_metrics(pipeline: Pipeline, trainer: Trainer, examples: Examples) -> dict[str, Any]:
    """Also calibrates the task."""
    task, answers = pipeline.task, examples.answers()
    if not all(outputs.isfinite().all() for outputs, _ in answers.values()):
        raise DivergedError(f"Training diverged: the outputs are not finite. Set lr below {trainer.settings.lr:g}.")
    scores = {SPLITS[part]: task.metrics(*answers[part]) if part in answers else {} for part in (VALID, TEST)}
    if VALID in answers:
        stride = -(-len(answers[VALID][0]) // _MOST_TO_CALIBRATE_ON)
        task.calibrate(*(rows[::stride] for rows in answers[VALID]))
    return scores | {
        "best_epoch": trainer.best_epoch,
        "epochs": len(trainer.history),
        "seconds_per_step": trainer.seconds_per_step,
        "peak_memory_mb": peak_memory_mb(trainer.device),
    }
