"""About how much memory a network will take on a hypergraph, known before any is taken."""

from __future__ import annotations

import torch
from torch import Tensor

from .._data.store import IncidenceStore
from .._data.table import LEVELS
from .._data.transform import Lookups
from .._nn.batch import Batch
from .._nn.hardware import total_bytes
from .fitted import Fitted

# Of the machine's memory. What happens to be free would change the batches, and so the result of a seed.
_USUAL_SHARE = 0.75
# Bytes, fitted to the peaks that benchmarks/estimates.py measures.
_PER_ROW = 200  # the indices of both groupings, and the kernels' plans
_PER_SPARSE_ENTRY = 60
_PER_FEATURE = 14  # the matrix, and its copies with labels and with dropout
_PER_STATE_IN_A_PASS = 24
_PER_WEIGHT = 24  # with its gradient, two moments, its average and its best value


class Estimate:
    """Bytes for the whole of a store, scaled up from its miniature.

    Attributes:
        room: The memory that may be used.
        predicting: For a forward pass without gradients.
        recomputing: For a training step with `recompute`.
        storing: For a training step without it.
    """

    def __init__(self, fitted: Fitted, store: IncidenceStore, lookups: Lookups, device: torch.device) -> None:
        chosen, model = fitted.settings.training, fitted.network.model
        batch = Batch.miniature(store, lookups, model.virtual)
        self.incidences = max(store.count("incidence"), 1)
        scale = sum(map(store.count, LEVELS)) / max(sum(batch.counts.values()), 1)
        rows = {"incidence": len(batch.by_node.index), "node": batch.by_node.count}
        rows["hyperedge"] = batch.by_hyperedge.count

        data = _PER_ROW * rows["incidence"]
        for level, width in fitted.schema.features.items():
            x = batch.features.get(level)
            if x is not None and not isinstance(x, Tensor) and model.takes_sparse:
                data, width = data + _PER_SPARSE_ENTRY * len(x.values), width - x.shape[1]
            data += _PER_FEATURE * width * batch.counts[level]
        has_rows = "incidence" in (*model.levels, fitted.schema.level)
        states = model.width * (rows["incidence"] if has_rows else rows["node"] + rows["hyperedge"])
        depth = model.hops or 2
        stored = model.stored_bytes(batch, 2 if chosen.precision == "bfloat16" else 4) or 32 * depth * states
        weights = _PER_WEIGHT * sum(weight.numel() for weight in fitted.network.parameters())

        self.room = chosen.memory_gb * 2**30 or _USUAL_SHARE * total_bytes(device)
        self.predicting = scale * (data + _PER_STATE_IN_A_PASS * states)
        self.storing = self.predicting + weights + scale * (stored + 8 * states)
        self.recomputing = min(self.storing, self.predicting + weights + scale * 4 * (depth + 7) * states)

    def fits(self, size: float) -> bool:
        """A share is left for the libraries, the store and the error of the estimate."""
        return size <= 0.8 * self.room

    def incidences_within(self, share: float, size: float) -> int:
        """How many incidences take that share of the room, where all of them take `size`."""
        return int(share * self.room / size * self.incidences)
