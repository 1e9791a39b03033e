"""Which training labels a step hides."""

import torch
from torch import Tensor

from .._data.splits import Split, count_per_unit, unit_side, units_holding
from .._data.store import IncidenceStore
from .._data.table import NO_SPLIT, TRAIN, Level


class Masker:
    """Draws the training labels to hide, so that they look like those to be predicted.

    Incidence labels are hidden a hyperedge at a time. Where the data's blanks sit beside known labels
    in their hyperedges, as large a share of the hidden hyperedges is hidden only in part.

    Attributes:
        units: The nodes or hyperedges that hold a training label.
        hidden_units: How many of them a draw hides.
    """

    def __init__(self, store: IncidenceStore, level: Level, split: Split, share: float, device: torch.device) -> None:
        self.units, unit = units_holding(store, level, split == TRAIN)
        self.unit = torch.from_numpy(unit).to(device)
        self.hidden_units = max(1, round(share * len(self.units)))
        self.partly, self.blank_share = _blanks_beside_labels(store, level, split)

    def draw_places(self) -> Tensor:
        """Each unit's place in a random order. The first `hidden_units` are hidden."""
        return torch.randperm(len(self.units), device=self.unit.device)

    def draw(self) -> Tensor:
        """For each training item, whether it is hidden. At least one always is. It starts with `draw_places`."""
        place, device = self.draw_places(), self.unit.device
        hidden = (place < self.hidden_units).index_select(0, self.unit)
        if self.partly:
            in_part = ((torch.rand(len(place), device=device) < self.partly) & (place > 0)).index_select(0, self.unit)
            hidden &= ~in_part | (torch.rand(len(self.unit), device=device) < self.blank_share)
        return hidden


def _blanks_beside_labels(store: IncidenceStore, level: Level, split: Split) -> tuple[float, float]:
    """The share of units with blanks that also have labels, and the share of blanks within those."""
    sizes = store.grouping(unit_side(level)).sizes
    blanks = count_per_unit(store, level, split == NO_SPLIT)
    partial = (blanks > 0) & (blanks < sizes)
    if level != "incidence" or not partial.any():
        return 0.0, 1.0
    # Some are always hidden whole, because validation and new hyperedges come that way.
    return min(0.8, partial.sum() / (blanks > 0).sum()), blanks[partial].sum() / sizes[partial].sum()
