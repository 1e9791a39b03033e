"""The most that the forward pass of a training step holds, measured on miniatures of the store."""

import attrs
import numpy as np
import torch
from torch import Tensor

from .._data.past import Timeline
from .._data.store import IncidenceStore
from .._data.table import LEVELS
from .._data.transform import Lookups
from .._nn.batch import Batch
from .._nn.coded_head import CodedHead
from .._nn.meter import Meter
from .._nn.seeding import seeded
from .fitted import Fitted

_MOST_ITEMS, _LEAST_ITEMS, _MOST_DENSE_VALUES = 2**12, 2**7, 2**23


def forward_bytes(
    fitted: Fitted, store: IncidenceStore, lookups: Lookups, device: torch.device, recompute: bool
) -> float:
    """Along the line through two sizes, since copies of the weights are kept too, and those do not grow."""
    widest = 1 if fitted.network.model.takes_sparse else max(fitted.schema.features.values(), default=1)
    items = max(_LEAST_ITEMS, min(_MOST_ITEMS, _MOST_DENSE_VALUES // widest))
    whole, large = sum(map(store.count, LEVELS)), _miniature(fitted, store, lookups, device, items)
    size, peak = sum(large.counts.values()), _peak(fitted, large, recompute)
    if 2 * size > whole:
        return peak * whole / max(size, 1)
    small = _miniature(fitted, store, lookups, device, items // 4)
    slope = (peak - _peak(fitted, small, recompute)) / (size - sum(small.counts.values()))
    return peak + max(slope, 0) * (whole - size)


def _miniature(fitted: Fitted, store: IncidenceStore, lookups: Lookups, device: torch.device, items: int) -> Batch:
    """With blank labels, and under a clock with the hyperedges' numbers as their times."""
    model, schema, backend = fitted.network.model, fitted.schema, fitted.settings.training.backend
    batch = Batch.miniature(
        store, lookups, model.virtual, items, device=device, keep_sparse=model.takes_sparse, backend=backend
    )
    made = {level: x.shape[1] for level, x in batch.features.items()}
    lacking = {level: width - made.get(level, 0) for level, width in schema.features.items()}
    batch = batch.with_columns({at: torch.zeros(batch.counts[at], n, device=device) for at, n in lacking.items() if n})
    if not schema.has_clock:
        return batch
    times = batch.real("hyperedge").index.cpu().numpy()
    timeline, labels = Timeline(times, times, np.ones(len(times), bool)), torch.zeros(len(times), schema.label_width)
    return attrs.evolve(batch, by_node=batch.by_node.with_past(timeline, labels))


def _peak(fitted: Fitted, batch: Batch, recompute: bool) -> int:
    """A new network takes the step: it may be tied to the batch's size, and a step may change its buffers."""
    network = fitted.rebuilt_for(attrs.evolve(fitted.schema, counts=batch.counts)).network.to(batch.device).train()
    network.model.recompute = recompute
    meter = Meter()

    def note(x: Tensor) -> Tensor:
        meter.note(x)
        return x.detach()

    is_halved = fitted.settings.training.precision == "bfloat16"
    with (
        seeded(0, 0, batch.device),
        torch.enable_grad(),
        torch.autocast(batch.device.type, torch.bfloat16, enabled=is_halved),
        torch.autograd.graph.saved_tensors_hooks(note, lambda x: x),
        meter,
    ):
        rows, _ = network.read(batch)
        # The outputs of many classes are made for the items in the loss alone, and are counted apart.
        (network.head.narrow if isinstance(network.head, CodedHead) else network.head)(rows)
    return meter.peak
