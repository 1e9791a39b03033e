"""Starting and resuming a run."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from .._base.coerce import typed
from .._base.errors import DivergedError, HedgerowError
from .._base.files import PathLike
from .._base.plugins import install_hint
from .._base.scratch import scratch_folder
from .._base.settings import NO_CLOCK, Training
from .._data.formats import load
from .._data.splits import Split
from .._data.store import IncidenceStore
from .._fitted.fitted import Fitted
from .._fitted.inputs import Inputs
from .._fitted.settings import Settings
from .._nn.hardware import choose_device, core_count, explaining_memory_errors
from .._runs import folder as files
from .._runs import saved
from .._runs.folder import RunFolder
from .._runs.run import Run, open_run
from .._tasks.query import RunData
from .group import ProcessGroup, group_for
from .job import Job, OnEpoch
from .plan import planned
from .processes import resume_in_processes
from .resolve import given_settings, resolve
from .timing import as_the_clock_sees, clock_for

log = logging.getLogger("hedgerow")
_MOST_IN_MEMORY = 2**22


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
    given = given_settings(config, settings, overrides)
    devices = typed("devices", given.get("devices", 0), int)
    group = group_for(devices)
    folder = RunFolder(out) if out is not None and group.is_main else None
    with taking(folder, force), explaining_memory_errors():
        store = in_memory_if_small(load(data))
        chosen = resolve(store, {**given, "devices": devices or group.size})
        store = as_the_clock_sees(store, chosen.training)
        device = group.own(choose_device(chosen.training.device))
        _check_processes(chosen.training, group, devices, device)
        inputs, split = _fitted_by_the_main_process(chosen, store, device, group)
        fitted, run_data = inputs.fitted, inputs.fitted.data(store, split)
        if group.size == 1 and devices > 1:
            del inputs  # each process makes its own
            return _train_in_processes(fitted, run_data, folder, device, on_epoch)
        if folder:
            saved.write_start(folder, fitted, run_data)
        return Job(inputs, run_data, group, folder, on_epoch).run()


def _fitted_by_the_main_process(
    settings: Settings, store: IncidenceStore, device: torch.device, group: ProcessGroup
) -> tuple[Inputs, Split]:
    if not group.is_main:
        flat, state, split = group.broadcast(None)
        return Inputs(Fitted.restore(Settings.of(flat), state), store, device), split
    task = settings.new_task()
    split = task.split(store, settings.training)
    clock = None
    if settings.training.time != NO_CLOCK:
        clock, split = clock_for(store, task, split, settings.training)
    fitting_store, fitting_split = task.fitting_data(RunData(store, split, settings.training, False, clock))
    fitted, lookups = Fitted.fit(settings, fitting_store, fitting_split, clock)
    inputs = Inputs(fitted, fitting_store, device, lookups)
    if fitted.schema.has_clock:  # validation then runs on more rows than training does
        inputs, fitting_split = inputs.of(store), split
    fitted = planned(inputs, fitting_split)
    group.broadcast((fitted.settings.flat(), fitted.state(), split))
    return Inputs(fitted, inputs.store, device, inputs.lookups).of(store), split


def _train_in_processes(
    fitted: Fitted, data: RunData, folder: RunFolder | None, device: torch.device, on_epoch: OnEpoch | None
) -> Run:
    """They find all they need in the run's folder, so a run without one borrows one."""
    with nullcontext(folder.path) if folder else scratch_folder(0, "Sharing the data") as path:
        saved.write_start(RunFolder(path), fitted, data)
        resume_in_processes(path, data.settings.devices, device.type, on_epoch)
        fitted, finished = saved.read_start(RunFolder(path), fitted.settings.flat())
        data = fitted.data(data.store, finished.split)  # a refit leaves another split
        return Run(fitted, data, *saved.read_results(RunFolder(path), fitted), folder, device)


def resume(
    path: PathLike, *, device: str | None = None, devices: int | None = None, on_epoch: OnEpoch | None = None
) -> Run:
    """Continue a stopped run from its last checkpoint. On the same machine it ends as an unbroken run would.

    It takes as many `devices` as the run had, if this machine has them. Any other number takes the same steps.
    """
    folder, group = RunFolder(path), group_for(devices)
    folder.read_settings()
    is_finished = folder.in_training is folder and folder.has(files.METRICS)
    with _reserving(folder if group.is_main and not is_finished else None):
        return resume_reserved(folder, group, device, devices, on_epoch)


def resume_reserved(
    folder: RunFolder, group: ProcessGroup, device: str | None, devices: int | None, on_epoch: OnEpoch | None
) -> Run:
    """Resume in a folder that this process has reserved, or the one that launched it."""
    if group.is_main:
        folder.finish_replacing()
    if group.broadcast(folder.in_training.has(files.METRICS)):
        log.info("%s has already finished.", folder.path)
        return open_run(folder.path)
    fitted, data = saved.read_start(folder.in_training, {"batch_size": 0, **folder.in_training.read_settings()})
    place = group.own(choose_device(device or data.settings.device))
    processes = devices or min(data.settings.devices, _device_count(place))
    _check_processes(data.settings, group, processes, place)
    if group.size == 1 and processes > 1:
        resume_in_processes(folder.path, processes, place.type, on_epoch)
        return open_run(folder.path, device=str(place))
    fitted = fitted.with_training(device=str(place))
    data = fitted.data(in_memory_if_small(data.store), data.split)
    with explaining_memory_errors():
        return Job(Inputs(fitted, data.store, place), data, group, folder if group.is_main else None, on_epoch).run()


@contextmanager
def taking(folder: RunFolder | None, force: bool) -> Iterator[None]:
    """Hold a new run's folder, if it has one."""
    if folder:
        folder.check_is_free(force)
        _require_formats("A run folder holds its data as HDF5.", "`out`")
    with _reserving(folder):
        if folder:
            folder.check_is_free(force)  # again, now that no other process can fill it
        yield


@contextmanager
def _reserving(folder: RunFolder | None) -> Iterator[None]:
    with folder.reserved() if folder else nullcontext():
        try:
            yield
        except DivergedError:
            if folder:  # it would only diverge again
                folder.discard_replacement()
            raise


def in_memory_if_small(store: IncidenceStore) -> IncidenceStore:
    return store.in_memory() if store.count("incidence") <= _MOST_IN_MEMORY else store


def _require_formats(reason: str, option: str) -> None:
    if hint := install_hint("formats"):
        raise HedgerowError(f"{reason} {hint} Install it, or leave out {option}.")


def _device_count(device: torch.device) -> int:
    return torch.cuda.device_count() if device.type == "cuda" else core_count()


def _check_processes(settings: Training, group: ProcessGroup, wanted: int, device: torch.device) -> None:
    """`wanted` processes are launched, unless a `group` of several is there already."""
    processes, shards = max(group.size, wanted), max(settings.devices, 1)
    if processes > shards:
        raise HedgerowError(f"The run has devices = {shards}, so {processes} processes cannot share its steps.")
    if group.size == 1 and wanted > 1:
        _require_formats("Processes share their data as HDF5.", "`devices`")
        if device.type == "cuda" and wanted > _device_count(device):
            raise HedgerowError(f"Cannot use {wanted} devices: this machine has {_device_count(device)} GPUs.")
