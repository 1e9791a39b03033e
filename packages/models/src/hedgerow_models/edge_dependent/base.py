"""What these models share: their common settings, and node features that can be fine-tuned."""

import attrs
import torch
from torch import nn

from hedgerow import SIDES, Batch, Features, Level, Model, Schema, Virtual, at_least, rate

from ..features import node_width


@attrs.frozen(kw_only=True)
class CommonSettings:
    """With `fine_tune`, a model learns an offset to each node's features, which ties it to one hypergraph."""

    layers: int = at_least(1, default=1)
    width: int = at_least(1, default=128)
    dropout: float = rate(default=0.7)
    fine_tune: bool = False


@attrs.frozen(kw_only=True)
class TwoStateSettings(CommonSettings):
    """The settings of HNN, which HAT and WHATsNet extend.

    For a state per node and hyperedge, which has `inner_width` columns between layers and `width` after the last.
    """

    inner_width: int = at_least(1, default=64)

    def widths(self) -> list[int]:
        """Of each layer's output."""
        return [*[self.inner_width] * (self.layers - 1), self.width]


class EdgeDependentModel(Model):
    """Starts from node features. For node labels it adds self-loops, or an isolated node would lose its features."""

    levels: tuple[Level, ...] = SIDES
    takes_sparse = True

    def __init__(self, schema: Schema, settings: CommonSettings) -> None:
        super().__init__()
        self.level, self.width, self.tied = schema.level, settings.width, settings.fine_tune
        self.virtual = Virtual(self_loops=schema.level == "node")
        self.feature_width = node_width(schema, type(self).__name__)
        self.offsets = nn.Parameter(torch.zeros(schema.counts["node"], self.feature_width)) if self.tied else None

    def node_features(self, batch: Batch) -> Features:
        if self.offsets is None:
            return batch.features["node"]
        if batch.items is None:
            return batch.dense("node") + self.offsets
        rows = torch.tensor(batch.items["node"], dtype=torch.long, device=batch.device)
        return batch.dense("node") + self.offsets.index_select(0, rows)
