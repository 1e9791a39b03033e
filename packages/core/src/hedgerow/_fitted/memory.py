"""About how much memory a network will take on a hypergraph, known before any is taken."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor

from .._data.store import IncidenceStore
from .._data.table import LEVELS
from .._data.transform import Lookups
from .._nn.batch import Batch
from .._nn.estimator import Estimator
from .._nn.hardware import total_bytes
from .fitted import Fitted
from .rehearsal import forward_bytes

# Of the machine's memory. What happens to be free would change the batches, and so the result of a seed.
_USUAL_SHARE = 0.75
_LIBRARIES = 2**29
# Bytes, fitted to the peaks that benchmarks/estimates.py measures.
_PER_ROW = 200  # the indices of both groupings, and the kernels' plans
_PER_SPARSE_ENTRY = 60
_PER_FEATURE = 14  # the matrix, and its copies with labels and with dropout
_PER_STATE_IN_A_PASS = 24
_PER_WEIGHT = 24  # with its gradient, two moments, its average and its best value
_PER_LOGIT = 16  # with its logarithm, and the gradients of both
_PER_FORWARD_BYTE = 1.6  # with the backward pass, and the gaps that the allocator leaves
_PER_STATE_RECOMPUTED = 16


def room_for(fitted: Fitted, device: torch.device) -> float:
    """The memory that a run may use."""
    return fitted.settings.training.memory_gb * 2**30 or _USUAL_SHARE * total_bytes(device)


def batch_bytes(batch: Batch) -> int:
    """What a batch holds by itself."""
    sizes = (
        x.nbytes if isinstance(x, Tensor) else x.dense.nbytes + _PER_SPARSE_ENTRY * len(x.values)
        for x in batch.features.values()
    )
    return _PER_ROW * len(batch.by_node.index) + sum(sizes)


class Estimate:
    """Bytes for the whole of a store, scaled up from its miniature.

    Attributes:
        room: The memory that may be used.
        predicting: For a forward pass without gradients.
    """

    def __init__(self, fitted: Fitted, store: IncidenceStore, lookups: Lookups, device: torch.device) -> None:
        self.fitted, self.store, self.lookups, self.device = fitted, store, lookups, device
        model = fitted.network.model
        batch = Batch.miniature(store, lookups, model.virtual)
        scale = sum(map(store.count, LEVELS)) / max(sum(batch.counts.values()), 1)
        rows = len(batch.by_node.index)

        data = _PER_ROW * rows
        for level, width in fitted.schema.features.items():
            x = batch.features.get(level)
            if x is not None and not isinstance(x, Tensor) and model.takes_sparse:
                data, width = data + _PER_SPARSE_ENTRY * len(x.values), width - x.shape[1]
            data += _PER_FEATURE * width * batch.counts[level]
        if "incidence" not in (*model.levels, fitted.schema.level):
            rows = batch.by_node.count + batch.by_hyperedge.count

        self._data, self._states = scale * data, scale * rows * model.width
        self.room = room_for(fitted, device)
        self.predicting = self._data + _PER_STATE_IN_A_PASS * self._states

    @cached_property
    def storing(self) -> float:
        """For a training step without `recompute`."""
        return self._step(recompute=False)

    @cached_property
    def recomputing(self) -> float:
        """For one with it, whose backward pass makes a layer's activations again."""
        return min(self.storing, self._step(recompute=True) + _PER_STATE_RECOMPUTED * self._states)

    def _step(self, recompute: bool) -> float:
        fitted, chosen = self.fitted, self.fitted.settings.training
        if isinstance(fitted.network.model, Estimator):
            return 2 * self._data + _PER_STATE_IN_A_PASS * self._states  # with its table of the items' features
        weights = _PER_WEIGHT * sum(weight.numel() for weight in fitted.network.parameters())
        share = chosen.hidden_share if fitted.transforms.per_step and not fitted.transforms.clock else 1
        items = share * chosen.shares[0] * self.store.count(fitted.task.level)
        forward = forward_bytes(fitted, self.store, self.lookups, self.device, recompute)
        return self._data + weights + _PER_LOGIT * items * fitted.task.outputs + _PER_FORWARD_BYTE * forward

    def fits(self, size: float) -> bool:
        """A share is left for the store and the error of the estimate. On a CPU the libraries take some more."""
        libraries = min(_LIBRARIES, 0.3 * self.room) if self.device.type == "cpu" else 0
        return size <= 0.8 * self.room - libraries

    def incidences_within(self, share: float, size: float) -> int:
        """How many incidences take that share of the room, where all of them take `size`."""
        return int(share * self.room / size * max(self.store.count("incidence"), 1))

    def labels_within(self, share: float) -> float:
        """How many items' outputs take that share of the room in a training step."""
        return share * self.room / (_PER_LOGIT * self.fitted.task.outputs)
