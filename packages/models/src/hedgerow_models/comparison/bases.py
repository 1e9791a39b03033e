"""The two shapes of comparison model, which settle how features come in and which states go out."""

from functools import partial

import torch
from torch import Tensor

from hedgerow import SIDES, Batch, Features, Level, Model, Schema, States, Step, Virtual

from ..alternation import alternating_steps, half_layers_for
from ..features import CarriedFeatures, node_width
from .settings import StackSettings

# The nodes' states, then anything of the same width that later layers read too.
Nodes = tuple[Tensor, ...]
_BESIDES_NODES: tuple[Level, ...] = ("hyperedge", "incidence")


class Alternating(Model):
    """`start`, then in each layer `to_hyperedges` and `to_nodes`, with self-loops. It can be sampled.

    Features of hyperedges and incidences are added to the first layer's results.
    For hyperedge labels it ends at the last `to_hyperedges`.
    """

    virtual = Virtual(self_loops=True)
    takes_sparse = True
    hops: int

    def __init__(self, schema: Schema, settings: StackSettings) -> None:
        super().__init__()
        self.width, self.in_width = settings.width, node_width(schema, type(self).__name__)
        self.hops, self.levels = half_layers_for(schema.level, settings.layers)
        carried = partial(CarriedFeatures, schema, width=settings.width, dropout=settings.input_dropout)
        self.onto_hyperedges = carried(_BESIDES_NODES, "hyperedge")
        self.onto_nodes = carried(("incidence",) if self.hops > 1 else (), "node")

    def start(self, x: Features) -> Nodes:
        raise NotImplementedError

    def to_hyperedges(self, x: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError

    def to_nodes(self, layer: int, y: Tensor, nodes: Nodes, batch: Batch) -> Nodes:
        raise NotImplementedError

    def forward(self, batch: Batch) -> States:
        """Unlike `steps`, this need not join the `Nodes` into one tensor."""
        nodes = self.start(batch.features["node"])
        for hop in range(self.hops):
            if hop % 2 == 0:
                y = self.recomputable(self._hyperedges, hop // 2, nodes[0], batch)
            else:
                nodes = self.recomputable(self._nodes, hop // 2, y, nodes, batch)
        return States(node=nodes[0] if "node" in self.levels else None, hyperedge=y)

    def steps(self) -> list[Step]:
        first = Step("node", lambda _, batch: States(node=torch.cat(self.start(batch.features["node"]), 1)))
        return [first, *alternating_steps(self._step, self.hops)]

    def _step(self, hop: int, states: States, batch: Batch) -> States:
        assert states.node is not None
        nodes, is_last = states.node.split(self.width, 1), hop == self.hops - 1
        if hop % 2 == 0:
            return States(node=None if is_last else states.node, hyperedge=self._hyperedges(hop // 2, nodes[0], batch))
        assert states.hyperedge is not None
        nodes = self._nodes(hop // 2, states.hyperedge, nodes, batch)
        return States(node=nodes[0], hyperedge=states.hyperedge) if is_last else States(node=torch.cat(nodes, 1))

    def _hyperedges(self, layer: int, x: Tensor, batch: Batch) -> Tensor:
        y = self.to_hyperedges(x, batch)
        return y if layer else self.onto_hyperedges(batch, onto=y)

    def _nodes(self, layer: int, y: Tensor, nodes: Nodes, batch: Batch) -> Nodes:
        x, *kept = self.to_nodes(layer, y, nodes, batch)
        return x if layer else self.onto_nodes(batch, onto=x), *kept


class NodesOnly(Model):
    """A model that has only `nodes`. Where a hyperedge's state is read, that is its members' mean plus its features.

    A subclass passes its first linear map's result through `onto_nodes`, which adds the other levels' features.
    """

    takes_sparse = True

    def __init__(self, schema: Schema, settings: StackSettings) -> None:
        super().__init__()
        self.width, self.in_width = settings.width, node_width(schema, type(self).__name__)
        self.levels = ("node",) if schema.level == "node" else SIDES
        carried = partial(CarriedFeatures, schema, width=settings.width, dropout=settings.input_dropout)
        self.onto_nodes = carried(_BESIDES_NODES, "node")
        self.onto_hyperedges = carried(_BESIDES_NODES if "hyperedge" in self.levels else (), "hyperedge")

    def nodes(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Batch) -> States:
        x = self.nodes(batch)
        if "hyperedge" not in self.levels:
            return States(node=x)
        means = batch.real("hyperedge").gather_mean(x, batch.real("node"))
        return States(node=x, hyperedge=self.onto_hyperedges(batch, onto=means))
