"""Graph attention (Veličković et al. 2018), and the clique expansion that it needs as a list of pairs."""

from typing import NamedTuple

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hedgerow import Batch, Dropout, HedgerowError, Segments, at_least
from hedgerow_exchangers import functional

from .settings import StackSettings


@attrs.frozen(kw_only=True)
class AttentionSettings(StackSettings):
    """The settings of CEGAT. The `heads` divide the `width`. Data whose Σ|e|² exceeds `max_pairs` is refused."""

    heads: int = at_least(1, default=4)
    max_pairs: int = at_least(1, default=20_000_000)


class Edges(NamedTuple):
    """A graph's directed edges, grouped by either end."""

    by_source: Segments
    by_target: Segments


def clique_edges(batch: Batch, vertices: int, max_pairs: int) -> Edges:
    """An edge each way between nodes that share a hyperedge, and a self-loop on each of the `vertices`."""
    hyperedges = batch.by_hyperedge

    def expand() -> Edges:
        if (pairs := int(hyperedges.sizes.square().sum())) > max_pairs:
            raise HedgerowError(
                f"This model attends over all pairs of members in a hyperedge. The data has {pairs:,} of them, and "
                f"max_pairs is {max_pairs:,}. Raise that if memory allows, or use cegcn or allset-transformer."
            )
        members = batch.by_node.index[hyperedges.order]
        hyperedge = hyperedges.index[hyperedges.order]
        sizes = hyperedges.sizes[hyperedge]
        # Each member is repeated once for each member of its hyperedge, and the repeats run through those.
        shifts = hyperedges.offsets[hyperedge] - (sizes.cumsum(0) - sizes)
        partners = members[torch.arange(pairs, device=batch.device) + shifts.repeat_interleave(sizes)]
        loops = torch.arange(vertices, device=batch.device) * (vertices + 1)
        codes = torch.cat([members.repeat_interleave(sizes) * vertices + partners, loops]).unique()
        return Edges(Segments(codes % vertices, vertices), Segments(codes // vertices, vertices))

    return hyperedges.cached(("clique edges", vertices), expand)


class GraphAttention(nn.Module):
    """For each head, x_v = Σ_u Drop(softmax_u LeakyReLU(⟨a, x_u⟩ + ⟨a′, x_v⟩)) x_u, over the edges u → v."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.source = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, functional.width_per_head(width, heads))))
        self.target = nn.Parameter(nn.init.xavier_uniform_(torch.empty_like(self.source)))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, edges: Edges) -> Tensor:
        # As matrices of one block for each head, the scores are two narrow products.
        of_source, of_target = (F.linear(x, torch.block_diag(*a)).to(a.dtype) for a in (self.source, self.target))
        scores = F.leaky_relu(edges.by_source.broadcast(of_source) + edges.by_target.broadcast(of_target), 0.2)
        weights = self.dropout(edges.by_target.softmax(scores))
        return edges.by_target.gather_sum(x.unflatten(1, self.source.shape), edges.by_source, weights).flatten(1)
