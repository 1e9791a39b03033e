"""Settling what was left to the machine: precision, and whether to store, recompute or sample."""

import logging
import math

import numpy as np

from .._base.errors import HedgerowError
from .._base.text import in_bytes
from .._data.splits import Split, count_per_unit, unit_side
from .._data.store import Hypergraph
from .._data.table import SPLITS, TEST, TRAIN, VALID
from .._fitted.fitted import Fitted
from .._fitted.inputs import Inputs
from .._fitted.memory import Estimate
from .._nn.batch import Batch
from .._nn.hardware import free_bytes, has_fast_bfloat16
from .._sampling.neighbourhoods import Neighbourhoods, Request
from .._tasks.query import RunData
from .batches import Batches

log = logging.getLogger("hedgerow")

# Automatic caps multiply to about this many incidences around each item.
_REACH = 1000
# A CPU gains nothing from more incidences in a batch, and a GPU needs many to be kept busy.
_BATCH_INCIDENCES = {"cpu": 150_000, "cuda": 2**21}
_MOST_SEEDS = {"cpu": 1024, "cuda": 8192}
_TRIAL_SEEDS = 256


def planned(inputs: Inputs, split: Split) -> Fitted:
    """The fitted value with every automatic setting replaced by what it comes to."""
    device = inputs.device
    fitted = inputs.fitted.with_training(device=str(device))
    if fitted.settings.training.precision == "auto":
        fitted = fitted.with_training(precision="bfloat16" if has_fast_bfloat16(device) else "float32")
    chosen, estimate = fitted.settings.training, Estimate(fitted, inputs.store, inputs.lookups, device)
    stores = chosen.recompute == "off" or (chosen.recompute == "auto" and estimate.fits(estimate.storing))
    need = estimate.storing if stores else estimate.recomputing
    obstacle = "batch_size is 0" if chosen.batch_size == 0 else fitted.obstacle_to_sampling()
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
        fanout = _fanout(chosen.fanout, fitted.network.hops)
        batch_size = chosen.batch_size or _batch_size(inputs, split, fanout, estimate)
        recompute = "on" if chosen.recompute == "on" else "off"
        return fitted.with_training(fanout=fanout, batch_size=batch_size, recompute=recompute)
    if chosen.fanout or chosen.steps_per_epoch:
        log.info("fanout and steps_per_epoch apply to sampled batches only, which --batch-size asks for.")
    if not is_too_large and need > (free := free_bytes(device)):
        log.warning("Only %s of memory is free. Free more, or say so with --set memory_gb=N.", in_bytes(free))
    return fitted.with_training(batch_size=0, recompute="off" if stores else "on")


def _fanout(given: tuple[int, ...], hops: int) -> tuple[int, ...]:
    """A cap for each hop. The last one given stands for those after it."""
    given = given or (min(16, max(2, round(_REACH ** (1 / max(hops, 1))))),)
    return (*given, *[given[-1]] * hops)[:hops]


def _batch_size(inputs: Inputs, split: Split, fanout: tuple[int, ...], estimate: Estimate) -> int:
    """The power of two whose neighbourhoods suit the device and take at most a fifth of the memory."""
    level = inputs.fitted.task.level
    units = np.flatnonzero(count_per_unit(inputs.store, level, split == TRAIN))
    seeds = np.random.default_rng(0).choice(units, min(len(units), _TRIAL_SEEDS), replace=False)
    outline = Neighbourhoods(inputs.store, level, fanout, features={}).outline(Request(seeds, [0]))
    per_seed = max(1, outline.counts["incidence"] / len(seeds))
    kind = "cuda" if inputs.device.type == "cuda" else "cpu"
    incidences = min(_BATCH_INCIDENCES[kind], estimate.incidences_within(0.2, estimate.storing))
    return int(2 ** math.floor(math.log2(np.clip(incidences / per_seed, 8, _MOST_SEEDS[kind]))))


def log_plan(inputs: Inputs, data: RunData, batches: Batches) -> None:
    chosen, level, network = data.settings, inputs.fitted.task.level, inputs.fitted.network
    sizes = ", ".join(f"{np.count_nonzero(data.split == part):,} {SPLITS[part]}" for part in (TRAIN, VALID, TEST))
    log.info("Task: %s, on %s %ss (%s split).", chosen.task, sizes, level, chosen.split)
    if chosen.split_within:
        log.info(
            "Blanks sit beside known labels, so held-out labels do too: the scores are for filling in such blanks. "
            "To score whole new hyperedges, pass --set split_within=0."
        )
    weights = f"{sum(parameter.numel() for parameter in network.parameters()):,}"
    transforms = ", ".join(chosen.transforms) or "none"
    log.info("Model: %s, preset %s, %s weights. Transforms: %s.", chosen.model, chosen.preset, weights, transforms)
    how = "the full batch"
    if chosen.batch_size:
        times = f"{batches.shards} × " if batches.shards > 1 else ""
        units = unit_side(level) if chosen.batch_size == 1 else f"{unit_side(level)}s"
        how = (
            f"sampled batches of up to {times}{chosen.batch_size:,} {units} "
            f"(fanout {','.join(map(str, chosen.fanout)) or 'none'}; steps per epoch: {batches.steps_per_epoch})"
        )
    log.info("Training on %s%s.", how, ", recomputing activations to save memory" if chosen.recompute == "on" else "")
    path = network.model.compute_path(Batch.of(Hypergraph([0], [0]), network.model.virtual, device=inputs.device))
    log.info("Running on %s in %s with %s.", chosen.device, chosen.precision, path)
    if not batches.has_validation:
        log.warning("There is nothing to validate on, so the last epoch's weights will be kept.")
