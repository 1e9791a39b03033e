"""Sets of classes as rows: of booleans, or for many classes of bytes that hold eight each."""

import numpy as np
import torch
from torch import Tensor


def packed(chosen: Tensor) -> Tensor:
    return torch.from_numpy(np.packbits(chosen.cpu().numpy(), 1, bitorder="little")).to(chosen.device)


def unpacked(sets: Tensor) -> Tensor:
    """Packed sets as ones and zeros. Unlike `members`, it does not wait for a GPU."""
    return (sets[:, :, None] >> torch.arange(8, dtype=torch.uint8, device=sets.device) & 1).flatten(1)


def members(sets: Tensor) -> tuple[Tensor, Tensor]:
    """The row and the class of each member of some packed sets."""
    rows, places = sets.nonzero(as_tuple=True)
    found, bit = (sets[rows, places, None] >> torch.arange(8, device=sets.device) & 1).nonzero(as_tuple=True)
    return rows[found], 8 * places[found] + bit


def class_counts(sets: Tensor) -> Tensor:
    """How many of the sets hold each class."""
    if sets.dtype == torch.bool:
        return sets.sum(0)
    return members(sets)[1].bincount(minlength=8 * sets.shape[1])
