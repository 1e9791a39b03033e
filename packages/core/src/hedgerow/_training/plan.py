"""Settling what was left to the machine: precision, and whether to store, recompute or sample."""

import logging
import math
from functools import cached_property

import numpy as np

from .._base.errors import HedgerowError
from .._base.text import in_bytes
from .._data.hashing import id_hashes
from .._data.splits import Split, count_per_unit, unit_side
from .._data.store import Hypergraph
from .._data.table import SPLITS, TEST, TRAIN, VALID, Indices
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
# Up to here, a step's time goes to its overhead.
_FEW_INCIDENCES = 5000
# A step learns too little from fewer labels, and a sample of more of the incidences is no quicker than all of them.
_LEAST_LABELS, _MOST_SAMPLED = 256, 0.4


def planned(inputs: Inputs, split: Split) -> Fitted:
    """The fitted value with every automatic setting replaced by what it comes to."""
    device, chosen = inputs.device, inputs.fitted.settings.training
    obstacle = "batch_size is 0" if chosen.batch_size == 0 else inputs.fitted.obstacle_to_sampling()
    if chosen.devices > 1 and obstacle:
        raise HedgerowError(f"Several devices need sampled batches, but {obstacle}. Use one.")
    if chosen.batch_size and obstacle:
        raise HedgerowError(f"Cannot train on sampled batches: {obstacle}. Leave out --batch-size.")
    samples = _Samples(inputs, split)
    small_batch = None if obstacle else samples.small_batch()
    fitted = inputs.fitted.with_training(device=str(device))
    if chosen.precision == "auto":
        # On a CPU, bfloat16 makes a plan for each new shape, which costs a small batch more than it saves.
        fitted = fitted.with_training(
            precision="bfloat16" if has_fast_bfloat16(device) and not small_batch else "float32"
        )

    estimate = Estimate(fitted, inputs.store, inputs.lookups, device)
    stores = chosen.recompute == "off" or (chosen.recompute == "auto" and estimate.fits(estimate.storing))
    need = estimate.storing if stores else estimate.recomputing
    sizes = f"A full batch needs about {in_bytes(need)} of the {in_bytes(estimate.room)} of memory"
    is_too_large = not chosen.batch_size and not estimate.fits(need)
    if is_too_large and obstacle:
        log.warning("%s, so it may not fit. It cannot be sampled: %s.", sizes, obstacle)
    else:
        log.info("%s.", sizes)

    if small_batch or chosen.batch_size or chosen.devices > 1 or (is_too_large and not obstacle):
        fitted = fitted.with_training(fanout=samples.fanout, recompute="on" if chosen.recompute == "on" else "off")
        if small_batch and small_batch <= samples.most_seeds(estimate):
            return fitted.with_training(batch_size=small_batch, steps_per_epoch=chosen.steps_per_epoch or 1)
        return fitted.with_training(batch_size=chosen.batch_size or samples.large_batch(estimate))
    if (chosen.fanout and not chosen.batch_share) or chosen.steps_per_epoch:
        log.info("fanout and steps_per_epoch apply to sampled batches only, which --batch-size asks for.")
    if not is_too_large and need > (free := free_bytes(device)):
        log.warning("Only %s of memory is free. Free more, or say so with --set memory_gb=N.", in_bytes(free))
    return fitted.with_training(batch_size=0, recompute="off" if stores else "on")


class _Samples:
    """How large samples around the training labels are, by a trial, and so how many seeds a batch should have."""

    def __init__(self, inputs: Inputs, split: Split) -> None:
        self.inputs, self.is_training = inputs, split == TRAIN
        self.chosen, self.level = inputs.fitted.settings.training, inputs.fitted.task.level
        self.kind = "cuda" if inputs.device.type == "cuda" else "cpu"

    @cached_property
    def fanout(self) -> tuple[int, ...]:
        """A cap for each hop. The last one given stands for those after it."""
        hops = self.inputs.fitted.network.hops
        given = self.chosen.fanout or (min(16, max(2, round(_REACH ** (1 / max(hops, 1))))),)
        return (*given, *[given[-1]] * hops)[:hops]

    @cached_property
    def _units(self) -> Indices:
        return np.flatnonzero(count_per_unit(self.inputs.store, self.level, self.is_training))

    @cached_property
    def _labels_per_seed(self) -> float:
        return np.count_nonzero(self.is_training) / len(self._units)

    @cached_property
    def _incidences_per_seed(self) -> float:
        store, units = self.inputs.store, self._units
        seeds = units[np.argsort(id_hashes(store, unit_side(self.level), 0)[units])[:_TRIAL_SEEDS]]
        outline = Neighbourhoods(store, self.level, self.fanout, features={}).outline(Request(seeds, [0]))
        return max(1, outline.counts["incidence"] / len(seeds))

    def small_batch(self) -> int | None:
        """The seeds that `batch_share` asks for, if it applies and saves enough."""
        chosen, whole = self.chosen, self.inputs.store.count("incidence")
        is_open = chosen.batch_share and not chosen.batch_size and chosen.devices <= 1
        if not is_open or self.inputs.device.type != "cpu" or whole <= _FEW_INCIDENCES:
            return None
        seeds = math.ceil(max(chosen.batch_share * len(self._units), _LEAST_LABELS / self._labels_per_seed))
        return seeds if min(seeds, len(self._units)) * self._incidences_per_seed < _MOST_SAMPLED * whole else None

    def most_seeds(self, estimate: Estimate) -> float:
        """As many as suit the device, with a fifth of the memory for their neighbourhoods and as much for outputs."""
        incidences = min(_BATCH_INCIDENCES[self.kind], estimate.incidences_within(0.2, estimate.storing))
        return min(incidences / self._incidences_per_seed, estimate.labels_within(0.2) / self._labels_per_seed)

    def large_batch(self, estimate: Estimate) -> int:
        """The power of two below that."""
        return int(2 ** math.floor(math.log2(np.clip(self.most_seeds(estimate), 8, _MOST_SEEDS[self.kind]))))


def log_task(inputs: Inputs, data: RunData) -> None:
    chosen, level, network = data.settings, inputs.fitted.task.level, inputs.fitted.network
    sizes = ", ".join(f"{np.count_nonzero(data.split == part):,} {SPLITS[part]}" for part in (TRAIN, VALID, TEST))
    log.info("Task: %s, on %s %ss (%s split).", chosen.task, sizes, level, chosen.split)
    if chosen.split_within:
        log.info(
            "Blanks sit beside known labels, so held-out labels do too: the scores are for filling in such blanks. "
            "To score whole new hyperedges, pass --set split_within=0."
        )
    weights = sum(parameter.numel() for parameter in network.parameters())
    size, transforms = f", {weights:,} weights" if weights else "", ", ".join(chosen.transforms) or "none"
    log.info("Model: %s, preset %s%s. Transforms: %s.", chosen.model, chosen.preset, size, transforms)


def log_plan(inputs: Inputs, data: RunData, batches: Batches) -> None:
    chosen, level, network = data.settings, inputs.fitted.task.level, inputs.fitted.network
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
    if not batches.has_validation and not inputs.fitted.is_refit:
        log.warning("There is nothing to validate on, so the last epoch's weights will be kept.")
