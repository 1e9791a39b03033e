"""The network that scores sets of nodes."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..._nn.batch import Batch
from ..._nn.model import Model, Schema
from ..._nn.network import Network
from ..._nn.readouts import Readout
from ..._nn.segments import Segments
from .overlap import OVERLAP_WIDTH


class CandidateNetwork(Network):
    """Compares each member's row with the mean of the others' in its set, and pools the results into one logit.

    Args:
        overlap: It reads each member's overlap features.
        walk_lengths: After those, it reads the agreement of walks of these lengths.
    """

    def __init__(
        self, model: Model, schema: Schema, readout: Readout, overlap: bool, walk_lengths: Sequence[int]
    ) -> None:
        super().__init__(model, schema, 1, readout)
        self.overlap, self.walk_lengths = overlap, tuple(walk_lengths)
        width, member_features = readout.width, OVERLAP_WIDTH + len(walk_lengths) if overlap else 0
        self.norm = nn.LayerNorm(width)
        self.compare = nn.Linear(2 * width, width, bias=False)
        self.describe = nn.Linear(member_features + 2, width)
        self.pool = nn.Linear(2 * width, width)
        # Rows can be learned by heart, so they start with no say, and the summaries are learned first.
        nn.init.zeros_(self.compare.weight)

    def score(self, batch: Batch, sets: Segments, by_node: Segments, features: Tensor) -> tuple[Tensor, Tensor | None]:
        """A logit for each set, and the model's own loss or None. Each member has a row in the last three."""
        rows, own_loss = self.read(batch)
        own = by_node.broadcast(self.norm(rows))
        size = sets.sizes[sets.index, None].to(own.dtype)
        agreement = own * (sets.broadcast(sets.sum(own)) - own) / (size - 1).clamp(min=1)
        summary = torch.cat([features, agreement.mean(1, keepdim=True), size.log() / 2], 1)
        members = F.gelu(self.compare(torch.cat([own, agreement], 1)) + self.describe(summary))
        return self.head(F.gelu(self.pool(torch.cat([sets.mean(members), sets.max(members)], 1)))), own_loss
