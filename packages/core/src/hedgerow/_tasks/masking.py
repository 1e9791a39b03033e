"""Which training labels a step hides."""

import math

import torch
from torch import Tensor

from .._data.splits import blanks_beside_labels, units_holding
from .._data.table import NO_SPLIT, TRAIN, Level
from .query import RunData

# Some hyperedges are always hidden whole, because new ones come that way.
_MOST_DIVIDED, _MOST_PARTLY = 0.9, 0.8
_DEVIATIONS = 6


class Masker:
    """Draws the training labels to hide, so that they look like those to be predicted.

    Incidence labels are hidden a hyperedge at a time, but one by one in as many hyperedges as the split divides.
    Where it divides none though blanks sit beside known labels, some are hidden in part all the same.

    Attributes:
        units: The nodes or hyperedges that hold a training label.
        hidden_units: How many of them a draw hides, whole or in part.
    """

    def __init__(self, data: RunData, level: Level, device: torch.device) -> None:
        self.units, unit = units_holding(data.store, level, data.split == TRAIN)
        self.unit = torch.from_numpy(unit).to(device)
        share = data.settings.hidden_share if data.hides_labels else 1
        if data.settings.split_within:
            divided = _MOST_DIVIDED * data.settings.split_within
            touched = divided + (1 - divided) * share
            self.partly, self.blank_share = divided / touched, share
        else:
            beside, self.blank_share = blanks_beside_labels(data.store, level, data.split == NO_SPLIT)
            touched, self.partly = share, min(beside, _MOST_PARTLY)
        self.hidden_units = max(1, round(touched * len(self.units)))

    def padded_length(self) -> int:
        """A number of hidden items that no draw exceeds, or else one that is six standard deviations above the mean."""
        sizes, count = self.unit.bincount().float(), self.hidden_units
        likely = count * sizes.mean() + _DEVIATIONS * math.sqrt(count) * sizes.std(correction=0) + sizes.max()
        return min(int(sizes.topk(count).values.long().sum()), math.ceil(likely))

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
