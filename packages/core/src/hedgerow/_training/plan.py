"""Settling what was left to the machine: precision, and whether to store, recompute or sample."""

from __future__ import annotations

import logging
import math

import numpy as np
import torch

from .._data.splits import Split, count_per_unit, unit_side
from .._data.store import IncidenceStore
from .._data.table import SPLITS, TEST, TRAIN, VALID
from .._errors import HedgerowError
from .._sampling.neighbourhoods import Neighbourhoods, Request
from .._text import in_bytes
from .examples import Examples
from .hardware import free_bytes, has_fast_bfloat16
from .memory import Estimate
from .pipeline import Lookups, Pipeline

log = logging.getLogger("hedgerow")

# Automatic caps multiply to about this many incidences around each item.
_REACH = 1000
# A CPU gains nothing from more incidences in a batch, and a GPU needs many to be kept busy.
_BATCH_INCIDENCES = {"cpu": 150_000, "cuda": 2**21}
_MOST_SEEDS = {"cpu": 1024, "cuda": 8192}
_TRIAL_SEEDS = 256


def fit_to_machine(
    pipeline: Pipeline, store: IncidenceStore, split: Split, lookups: Lookups, device: torch.device
) -> None:
    """Replace every automatic setting by what it comes to, and say what that is."""

    def settle(**changes: object) -> None:
        pipeline.settings = pipeline.settings.with_training(**changes)

    if pipeline.settings.training.precision == "auto":
        settle(precision="bfloat16" if has_fast_bfloat16(device) else "float32")
    chosen, estimate = pipeline.settings.training, Estimate(pipeline, store, lookups, device)
    stores = chosen.recompute == "off" or (chosen.recompute == "auto" and estimate.fits(estimate.storing))
    need = estimate.storing if stores else estimate.recomputing
    obstacle = "batch_size is 0" if chosen.batch_size == 0 else pipeline.obstacle_to_sampling()
    if chosen.devices > 1 and obstacle:
        raise HedgerowError(f"Several devices need sampled batches, but {obstacle}. Use one.")
    if chosen.batch_size and obstacle:
        raise HedgerowError(f"Cannot train on sampled batches: {obstacle}. Leave out --batch-size.")
    sizes = f"A full batch needs about {in_bytes(need)} of the {in_bytes(estimate.room)} of memory"
    is_too_large = not chosen.batch_size and not estimate.fits(need)
    if is_too_large and obstacle:
        log.warning("%s, so it may not fit. It cannot be sampled: %s.", sizes, obstacle)
    else:
        log.info("%s.", sizes)

    if chosen.batch_size or chosen.devices > 1 or (is_too_large and not obstacle):
        settle(fanout=_fanout(pipeline))
        settle(batch_size=chosen.batch_size or _batch_size(pipeline, store, split, estimate, device))
        stores = chosen.recompute != "on"
    else:
        if chosen.fanout or chosen.steps_per_epoch:
            log.info("fanout and steps_per_epoch apply to sampled batches only, which --batch-size asks for.")
        if not is_too_large and need > (free := free_bytes(device)):
            log.warning("Only %s of memory is free. Free more, or say so with --set memory_gb=N.", in_bytes(free))
        settle(batch_size=0)
    settle(device=str(device), recompute="off" if stores else "on")


def _fanout(pipeline: Pipeline) -> tuple[int, ...]:
    """A cap for each hop. The last one given stands for those after it."""
    hops = pipeline.network.hops
    given = pipeline.settings.training.fanout or (min(16, max(2, round(_REACH ** (1 / max(hops, 1))))),)
    return (*given, *given[-1:] * hops)[:hops]


def _batch_size(
    pipeline: Pipeline, store: IncidenceStore, split: Split, estimate: Estimate, device: torch.device
) -> int:
    """The power of two whose neighbourhoods suit the device and take at most a fifth of the memory."""
    level = pipeline.task.level
    units = np.flatnonzero(count_per_unit(store, level, split == TRAIN))
    seeds = np.random.default_rng(0).choice(units, min(len(units), _TRIAL_SEEDS), replace=False)
    sampler = Neighbourhoods(store, level, pipeline.settings.training.fanout)
    per_seed = max(1, sampler.outline(Request(seeds, [0])).counts["incidence"] / len(seeds))
    kind = "cuda" if device.type == "cuda" else "cpu"
    incidences = min(_BATCH_INCIDENCES[kind], estimate.incidences_within(0.2, estimate.storing))
    return int(2 ** math.floor(math.log2(np.clip(incidences / per_seed, 8, _MOST_SEEDS[kind]))))


def log_plan(pipeline: Pipeline, split: Split, examples: Examples, has_validation: bool) -> None:
    chosen, level = pipeline.settings.training, pipeline.task.level
    sizes = ", ".join(f"{np.count_nonzero(split == part):,} {SPLITS[part]}" for part in (TRAIN, VALID, TEST))
    weights = sum(parameter.numel() for parameter in pipeline.network.parameters())
    log.info("Task: %s, on %s %ss (%s split).", chosen.task, sizes, level, chosen.split)
    if chosen.split_within:
        log.info(
            "Blanks sit beside known labels, so held-out labels do too: the scores are for filling in such blanks. "
            "To score whole new hyperedges, pass --set split_within=0."
        )
    transforms = ", ".join(chosen.transforms) or "none"
    log.info(
        "Model: %s, preset %s, %s weights. Transforms: %s.", chosen.model, chosen.preset, f"{weights:,}", transforms
    )
    batches = "the full batch"
    if chosen.batch_size:
        times = f"{examples.shares} × " if examples.shares > 1 else ""
        batches = (
            f"sampled batches of up to {times}{chosen.batch_size:,} {unit_side(level)}{'s' * (chosen.batch_size > 1)} "
            f"(fanout {','.join(map(str, chosen.fanout)) or 'none'}; steps per epoch: {examples.steps_per_epoch})"
        )
    log.info("Training on %s%s.", batches, ", recomputing activations to save memory" * (chosen.recompute == "on"))
    path = pipeline.network.model.compute_path(examples.batch)
    log.info("Running on %s in %s with %s.", chosen.device, chosen.precision, path)
    if not has_validation:
        log.warning("There is nothing to validate on, so the last epoch's weights will be kept.")
