"""HyperGCN in its fast form, with mediators (Yadati et al. 2019)."""

import attrs
import torch
from torch import Tensor

from hedgerow import Batch, Schema, Segments, feature_linear

from .gcn import GCN
from .operators import Adjacency, Cliques, cached_for, widest
from .settings import StackSettings

# Positions this close, relative to the hyperedge's largest, differ by rounding alone.
_TIE = 1e-6


class HyperGCN(GCN):
    """A GCN on a graph with mediators.

    A hyperedge joins its two extreme members to each other and to the rest, with the weight 1 / (2|e| − 3).
    The extremes are those of the features along one random direction. Where members tie for one,
    A is the mean over all ways to break the tie.
    """

    direction: Tensor

    def __init__(self, schema: Schema, settings: StackSettings | None = None) -> None:
        super().__init__(schema, settings)
        self.register_buffer("direction", torch.rand(1, self.in_width))

    def adjacency(self, batch: Batch) -> Adjacency:
        x = batch.features["node"]
        inputs = [self.direction, *([x] if isinstance(x, Tensor) else [x.values, x.dense])]
        return cached_for(batch, "hypergcn", inputs, lambda: _with_mediators(batch, self._positions(batch)))

    @torch.no_grad()
    def _positions(self, batch: Batch) -> Tensor:
        """Each incidence's place along the direction."""
        x = batch.features["node"]
        x = widest(x) if isinstance(x, Tensor) else attrs.evolve(x, dense=widest(x.dense))
        return batch.by_node.broadcast(feature_linear(x, widest(self.direction))[:, 0])


def _with_mediators(batch: Batch, positions: Tensor) -> Adjacency:
    """Two members are joined as often as either is an extreme: u_i + u_j less the chance that both are."""
    nodes, hyperedges = batch.by_node, batch.by_hyperedge
    top, bottom, all_tie = _extremes(positions, hyperedges)
    size = hyperedges.broadcast(widest(hyperedges.sizes))
    weight = (size > 1) / (2 * size - 3)
    # Where all tie, the two extremes are drawn from the same members, and without replacement.
    overlap = torch.where(all_tie, size / (size - 1).clamp(min=1), 1)
    terms = (top + bottom, torch.ones_like(top)), (1 - overlap * bottom, top), (1 - overlap * top, bottom)
    with_itself = nodes.sum(weight * sum(receives * sends for receives, sends in terms))
    cliques = (Cliques(nodes, hyperedges, weight * receives, sends) for receives, sends in terms)
    return Adjacency(1 - with_itself, *cliques).normalised()


def _extremes(positions: Tensor, hyperedges: Segments) -> tuple[Tensor, Tensor, Tensor]:
    """For each incidence, its chances of being the largest and the smallest, and whether all members tie."""
    below_top, above_bottom = (hyperedges.broadcast(hyperedges.max(p)) - p for p in (positions, -positions))
    rounding = _TIE * hyperedges.broadcast(hyperedges.max(positions.abs()))
    all_tie = hyperedges.broadcast(hyperedges.max(below_top)) <= 2 * rounding
    tied = widest(torch.stack([(gap <= rounding) | all_tie for gap in (below_top, above_bottom)], 1))
    top, bottom = (tied / hyperedges.broadcast(hyperedges.sum(tied))).unbind(1)
    return top, bottom, all_tie
