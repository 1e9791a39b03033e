"""Starting and resuming a run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._candidates.pipeline import pipeline_for
from .._data.formats import load, save
from .._data.splits import Split
from .._data.store import IncidenceStore
from .._data.table import SPLITS, TEST, TRAIN, VALID
from .._errors import DivergedError, HedgerowError
from .._files import PathLike
from .._nn.batch import Batch
from .._plugins import install_hint
from .._runs import folder as files
from .._runs.folder import RunFolder
from .._runs.run import Run, open_run
from .examples import Examples
from .hardware import (
    choose_device,
    explaining_memory_errors,
    free_bytes,
    has_fast_bfloat16,
    peak_memory_mb,
    reusing_memory,
)
from .pipeline import Pipeline
from .resolve import flatten, read_config, resolve, structure
from .trainer import Progress, Trainer

log = logging.getLogger("hedgerow")
OnEpoch = Callable[[Progress], None]
# Stored activations may take this much of the free memory. The rest is for gradients and work in progress.
_STORED_SHARE = 0.6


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

    Args:
        data: A hypergraph, or anything that `load` reads without options.
        out: The run's folder. Without one, the run lives in memory only.
        force: Replace a run that is already there.
        config: A TOML file of settings.
        settings: Settings as a mapping, which suits dotted keys such as "exchanger.pooling".
        on_epoch: Called with a `Progress` after every epoch.
        overrides: Settings such as `model`, `preset`, `seed`, `epochs` or `dropout`.
    """
    folder = None if out is None else RunFolder(out)
    if folder:
        folder.check_is_free(force)
        if hint := install_hint("formats"):
            raise HedgerowError(f"A run folder holds its data as HDF5. {hint} Install it, or leave out `out`.")
    given = {**(read_config(config) if config else {}), **flatten(settings or {})}
    given |= {key: value for key, value in overrides.items() if value is not None}
    store = load(data).in_memory()
    pipeline = pipeline_for(resolve(store, given))
    device = choose_device(pipeline.settings.training.device)
    split = pipeline.split(store)
    with explaining_memory_errors():
        examples = pipeline.examples(store, split, device, pipeline.fit(store, split))
        _fit_to_machine(pipeline, examples.batch)
        if folder:
            with folder.starting() as fresh:
                save(store, fresh.path / files.DATA)
                fresh.write_state(files.FITTED, {**pipeline.state(), "split": split})
                fresh.write_settings(pipeline.settings.flat())
        return _train_to_end(pipeline, store, split, examples, folder, on_epoch)


def resume(path: PathLike, *, device: str | None = None, on_epoch: OnEpoch | None = None) -> Run:
    """Continue a stopped run from its last checkpoint. On the same machine it ends as an unbroken run would."""
    folder = RunFolder(path)
    pipeline = pipeline_for(structure(folder.read_settings()))
    if folder.has(files.METRICS):
        log.info("%s has already finished.", folder.path)
        return open_run(path)
    folder.remove_partial_files()
    fitted = folder.read_state(files.FITTED)
    pipeline.restore(fitted, None)
    store = load(folder.path / files.DATA).in_memory()
    with explaining_memory_errors():
        split = fitted["split"]
        examples = pipeline.examples(store, split, choose_device(device or pipeline.settings.training.device))
        _fit_to_machine(pipeline, examples.batch)
        return _train_to_end(pipeline, store, split, examples, folder, on_epoch)


def _fit_to_machine(pipeline: Pipeline, batch: Batch) -> None:
    """Settle the settings that were left to the machine."""
    chosen, model, device = pipeline.settings.training, pipeline.network.model, batch.device
    precision, recompute = chosen.precision, chosen.recompute
    if precision == "auto":
        precision = "bfloat16" if has_fast_bfloat16(device) else "float32"
    if recompute == "auto":
        stored = model.stored_bytes(batch, getattr(torch, precision).itemsize)
        recompute = "on" if stored > _STORED_SHARE * (chosen.memory_gb * 2**30 or free_bytes(device)) else "off"
    model.recompute = recompute == "on"
    pipeline.settings = pipeline.settings.with_training(device=str(device), precision=precision, recompute=recompute)


def _train_to_end(
    pipeline: Pipeline,
    store: IncidenceStore,
    split: Split,
    examples: Examples,
    folder: RunFolder | None,
    on_epoch: OnEpoch | None,
) -> Run:
    _log_plan(pipeline, split, examples)
    device, task = examples.batch.device, pipeline.task
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    trainer = Trainer(pipeline, examples)
    if folder and folder.has(files.CHECKPOINT):
        trainer.restore(folder.read_state(files.CHECKPOINT))
        log.info("Resuming after epoch %d.", len(trainer.history))
    with reusing_memory():
        trainer.fit(on_epoch, lambda t: folder.write_state(files.CHECKPOINT, t.state()) if folder else None)

    answers = examples.answers()
    if not all(outputs.isfinite().all() for outputs, _ in answers.values()):
        raise DivergedError(f"Training diverged: the outputs are not finite. Set lr below {trainer.settings.lr:g}.")
    metrics: dict[str, Any] = {
        SPLITS[part]: task.metrics(*answers[part]) if part in answers else {} for part in (VALID, TEST)
    }
    if VALID in answers:
        task.calibrate(*answers[VALID])
    metrics |= {
        "best_epoch": trainer.best_epoch,
        "epochs": len(trainer.history),
        "seconds_per_step": trainer.seconds_per_step,
        "peak_memory_mb": peak_memory_mb(device),
    }
    run = Run(pipeline, store, split, metrics, trainer.history, folder, device)
    run.save_results()
    return run


def _log_plan(pipeline: Pipeline, split: Split, examples: Examples) -> None:
    chosen, level = pipeline.settings.training, pipeline.task.level
    sizes = ", ".join(f"{(split == part).sum():,} {SPLITS[part]}" for part in (TRAIN, VALID, TEST))
    weights = sum(parameter.numel() for parameter in pipeline.network.parameters())
    log.info("Task: %s, on %s %ss (%s split).", chosen.task, sizes, level, chosen.split)
    transforms = ", ".join(chosen.transforms) or "none"
    log.info(
        "Model: %s, preset %s, %s weights. Transforms: %s.",
        chosen.model,
        chosen.preset,
        f"{weights:,}",
        transforms,
    )
    recomputing = ", recomputing activations to save memory" if chosen.recompute == "on" else ""
    path = pipeline.network.model.compute_path(examples.batch)
    log.info("Running on %s in %s with %s%s.", chosen.device, chosen.precision, path, recomputing)
    if not examples.validation:
        log.warning("There is nothing to validate on, so the last epoch's weights will be kept.")
