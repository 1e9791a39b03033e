"""Starting and resuming a run."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from .._candidates.pipeline import pipeline_for
from .._coerce import typed
from .._data.formats import load
from .._data.store import IncidenceStore
from .._errors import DivergedError, HedgerowError
from .._files import PathLike
from .._plugins import install_hint
from .._runs import folder as files
from .._runs.folder import RunFolder
from .._runs.run import Run, open_run, read_fitted
from .hardware import choose_device, core_count, explaining_memory_errors
from .job import Job, OnEpoch
from .pipeline import Pipeline
from .plan import fit_to_machine
from .processes import resume_in_processes
from .resolve import flatten, read_config, resolve, structure
from .team import Team, team_for

log = logging.getLogger("hedgerow")
_MOST_HELD = 2**22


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
        force: Replace a run that is already there, once the new one has finished.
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
    with _reserving(folder), explaining_memory_errors():
        if folder:
            folder.check_is_free(force)  # again, now that no other process can fill it
        store = _held(load(data))
        pipeline = pipeline_for(resolve(store, {**given, "devices": devices or team.size}))
        device = team.own(choose_device(pipeline.settings.training.device))
        _check_shares(team.size, pipeline)
        if launches := team.size == 1 < devices:
            _check_devices(devices, device)
        if team.leads:
            job = Job(pipeline, store, pipeline.split(store), device, team, folder, on_epoch)
            job.lookups = pipeline.fit(store, job.split)
            fit_to_machine(pipeline, store, job.split, job.lookups, device)
            team.from_leader((pipeline.settings.flat(), pipeline.state(), job.split))
        else:
            flat, state, split = team.from_leader(None)
            job = Job(pipeline_for(structure(flat)), store, split, device, team, None, None)
            job.pipeline.restore(state, None)
        return job.run_in_processes() if launches else job.run_here(is_new=True)


def resume(
    path: PathLike, *, device: str | None = None, devices: int | None = None, on_epoch: OnEpoch | None = None
) -> Run:
    """Continue a stopped run from its last checkpoint. On the same machine it ends as an unbroken run would.

    It takes as many `devices` as the run had, if this machine has them. Any other number takes the same steps.
    """
    folder, team = RunFolder(path), team_for(devices)
    folder.read_settings()
    is_finished = folder.in_training is folder and folder.has(files.METRICS)
    with _reserving(folder if team.leads and not is_finished else None):
        return resume_reserved(folder, team, device, devices, on_epoch)


def resume_reserved(
    folder: RunFolder, team: Team, device: str | None, devices: int | None, on_epoch: OnEpoch | None
) -> Run:
    """Resume in a folder that this process has reserved, or the one that launched it."""
    if team.leads:
        folder.finish_replacing()
    if team.from_leader(folder.in_training.has(files.METRICS)):
        log.info("%s has already finished.", folder.path)
        return open_run(folder.path)
    pipeline, store, split = read_fitted(folder.in_training, {"batch_size": 0, **folder.in_training.read_settings()})
    chosen = pipeline.settings.training
    place = team.own(choose_device(device or chosen.device))
    _check_shares(max(team.size, devices or 1), pipeline)
    if team.size == 1 < (processes := devices or min(chosen.devices, _device_count(place))):
        _check_devices(processes, place)
        resume_in_processes(folder.path, processes, place.type, on_epoch)
        return open_run(folder.path, device=str(place))
    pipeline.settings = pipeline.settings.with_training(device=str(place))
    with explaining_memory_errors():
        job = Job(pipeline, _held(store), split, place, team, folder if team.leads else None, on_epoch)
        return job.run_here(is_new=False)


@contextmanager
def _reserving(folder: RunFolder | None) -> Iterator[None]:
    with folder.reserved() if folder else nullcontext():
        try:
            yield
        except DivergedError:
            if folder:  # it would only diverge again
                folder.discard_replacement()
            raise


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
