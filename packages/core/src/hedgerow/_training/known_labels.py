"""Known labels as inputs (Shi et al. 2021): the per-step transform, and what each step may show."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.splits import Split, units_of
from .._data.store import IncidenceStore, Side
from .._data.structure import member_set_keys
from .._data.table import NO_SPLIT, TRAIN, Level
from .._nn.batch import Batch
from .._nn.segments import Segments


class StepTransform:
    """Makes features on the device in every step, from the labels that the step shows.

    With one in a run, each training step hides some training labels and takes its loss on those alone.
    The constructor's keyword parameters are settings, reached as `NAME.parameter`.
    """

    def features(self, batch: Batch, level: Level, labels: Tensor, shown: Tensor) -> Mapping[Level, Tensor]:
        """Columns to append, a row per real item.

        `labels` is `[items, outputs]` with zeros in the hidden rows, and `shown` is `[items, 1]`, one or zero.
        """
        raise NotImplementedError


class KnownLabels(StepTransform):
    """Each item's own label if it is shown, and for each incidence a tally of the shown labels around it."""

    def features(self, batch: Batch, level: Level, labels: Tensor, shown: Tensor) -> Mapping[Level, Tensor]:
        own = torch.cat([labels, shown], 1)
        if level != "incidence":
            across: Side = "hyperedge" if level == "node" else "node"
            around = batch.real(across)
            return {
                level: own,
                "incidence": around.broadcast(_tally(around.gather_sum(own, batch.real(level)))),
            }
        by_hyperedge = batch.real("hyperedge")
        groups = batch.real("node"), by_hyperedge.cached("same members", lambda: _by_members_and_node(batch))
        tallies = torch.cat([group.broadcast(_tally(group.sum(own))) for group in groups], 1)
        return {"incidence": torch.cat([own, tallies, tallies - by_hyperedge.broadcast(by_hyperedge.mean(tallies))], 1)}


def _tally(sums: Tensor) -> Tensor:
    """Log counts, and shares that shrink towards zero where labels are few."""
    return torch.cat([sums.sign() * sums.abs().log1p() / 2, 2 * sums[:, :-1] / (sums[:, -1:] + 1)], 1)


def _by_members_and_node(batch: Batch) -> Segments:
    """Groups a node's incidences by the members of their hyperedges: the same people, meeting again."""
    hyperedge, node = (batch.real(side).index.cpu().numpy() for side in ("hyperedge", "node"))
    keys = member_set_keys(hyperedge, node, batch.counts["hyperedge"])[hyperedge] + node.astype(np.uint64)
    return Segments(torch.tensor(np.unique(keys, return_inverse=True)[1], device=batch.device))


class Masker:
    """Draws the training labels that a step hides, so that they look like those to be predicted.

    Incidence labels are hidden a hyperedge at a time. Where the data's blanks sit beside known labels
    in their hyperedges, as large a share of the hidden hyperedges is hidden only in part.
    """

    def __init__(self, store: IncidenceStore, level: Level, split: Split, share: float, device: torch.device) -> None:
        _, unit = units_of(store, level)
        units, training_unit = np.unique(unit[split == TRAIN], return_inverse=True)
        self.unit = torch.tensor(training_unit, device=device)
        self.units = len(units)
        self.hidden_units = max(1, round(share * len(units)))
        self.partly, self.blank_share = _blanks_beside_labels(unit, split == NO_SPLIT)

    def draw(self) -> Tensor:
        """For each training item, whether it is hidden. At least one always is."""
        device = self.unit.device
        place = torch.randperm(self.units, device=device)[self.unit]
        hidden = place < self.hidden_units
        if self.partly:
            in_part = (torch.rand(self.units, device=device) < self.partly)[self.unit] & (place > 0)
            hidden &= ~in_part | (torch.rand(len(self.unit), device=device) < self.blank_share)
        return hidden


def _blanks_beside_labels(unit: NDArray[np.integer], blank: NDArray[np.bool_]) -> tuple[float, float]:
    """The share of units with blanks that also have labels, and the share of blanks within those."""
    sizes, blanks = np.bincount(unit), np.bincount(unit, blank)
    partial = (blanks > 0) & (blanks < sizes)
    if not partial.any():
        return 0.0, 1.0
    # Some are always hidden whole, because validation and new hyperedges come that way.
    return min(0.8, partial.sum() / (blanks > 0).sum()), blanks[partial].sum() / sizes[partial].sum()
