"""The fixed linear maps that the comparison models propagate with. Their weights are worked out in float64."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from hedgerow import Batch, Segments, at_least_float32

T = TypeVar("T")


def widest(x: Tensor) -> Tensor:
    """In float64, but in float32 on Apple's GPUs, which have nothing wider."""
    return x.float() if x.is_mps else x.double()


def size_power(segments: Segments, power: float) -> Tensor:
    """Each segment's size in the whole hypergraph, to a power. An empty one counts as 1."""
    return widest(segments.true_sizes.clamp(min=1)) ** power


def scaled_sum(x: Tensor, source: Segments, target: Segments, source_power: float, target_power: float) -> Tensor:
    """|t|^target_power · Σ_{s ∈ t} |s|^source_power · x_s, for each target t."""

    def weights() -> Tensor:
        of_targets = target.at_true_size(size_power(target, target_power))
        return source.broadcast(size_power(source, source_power)) * target.broadcast(of_targets)

    return target.gather_sum(x, source, target.cached(("scaled sum", source_power, target_power), weights))


def weighted_mean(x: Tensor, source: Segments, target: Segments, power: float) -> Tensor:
    """For each target, the mean of x_s with the weights |s|^power."""

    def weights() -> Tensor:
        unscaled = source.broadcast(size_power(source, power))
        return unscaled / target.broadcast(target.sum(unscaled))

    return target.gather_sum(x, source, target.cached(("weighted mean", power), weights))


class Cliques(NamedTuple):
    """Joins the `vertices` of any two rows i and j in one of the `groups`, with the weight receives[i] · sends[j]."""

    vertices: Segments
    groups: Segments
    receives: Tensor
    sends: Tensor

    @classmethod
    def of(cls, vertices: Segments, groups: Segments, weights: Tensor | None = None) -> Cliques:
        """With one weight for each group, by default 1. A row is joined to itself too."""
        ones = widest(torch.ones_like(groups.index))
        return cls(vertices, groups, ones if weights is None else groups.broadcast(weights), ones)


class Adjacency:
    """A graph's matrix as diag(own) + Σ cliques. A product costs a pass over the rows, not over their pairs."""

    def __init__(self, own: Tensor, *cliques: Cliques) -> None:
        self.own, self.cliques = own, cliques

    def __add__(self, other: Adjacency) -> Adjacency:
        return Adjacency(self.own + other.own, *self.cliques, *other.cliques)

    def __matmul__(self, x: Tensor) -> Tensor:
        x = at_least_float32(x)  # `own` may cancel most of the rest
        (senders, sent_to, sends), (receivers, received_from, receives) = self._factors
        through_groups = receivers.gather_sum(sent_to.gather_sum(x, senders, sends), received_from, receives)
        return through_groups.addcmul_(self.own.to(x.dtype)[:, None], x)

    @cached_property
    def row_sums(self) -> Tensor:
        sums = (c.vertices.sum(c.receives * c.groups.broadcast(c.groups.sum(c.sends))) for c in self.cliques)
        with torch.inference_mode(False):  # they may be saved for a later backward pass
            return sum(sums, self.own)

    def scaled(self, rows: Tensor, columns: Tensor | None = None) -> Adjacency:
        """diag(rows) · A · diag(columns)."""
        columns = torch.ones_like(rows) if columns is None else columns
        cliques = (
            c._replace(receives=c.receives * c.vertices.broadcast(rows), sends=c.sends * c.vertices.broadcast(columns))
            for c in self.cliques
        )
        return Adjacency(self.own * rows * columns, *cliques)

    def normalised(self) -> Adjacency:
        """D^-½ A D^-½, where D holds the row sums."""
        return self.scaled(self.row_sums.rsqrt(), self.row_sums.rsqrt())

    @cached_property
    def _factors(self) -> list[tuple[Segments, Segments, Tensor]]:
        """All cliques as one sparse matrix into the groups and one out of them, without their zeros."""
        with torch.inference_mode(False):
            vertices = torch.cat([c.vertices.index for c in self.cliques])
            counts = [c.groups.count for c in self.cliques]
            groups = torch.cat([c.groups.index + sum(counts[:k]) for k, c in enumerate(self.cliques)])
            sends, receives = torch.cat([c.sends for c in self.cliques]), torch.cat([c.receives for c in self.cliques])
            return [
                (Segments(vertices[w != 0], len(self.own)), Segments(groups[w != 0], sum(counts)), w[w != 0])
                for w in (sends, receives)
            ]


def cached_for(batch: Batch, key: Hashable, inputs: Sequence[Tensor], compute: Callable[[], T]) -> T:
    """`Segments.cached` for what depends on some tensors too. It is made again once they are replaced or changed."""
    if any(x.requires_grad for x in inputs):
        return compute()
    slot: dict[str, Any] = batch.by_node.cached(key, dict)
    stamp = [(id(x), 0 if x.is_inference() else x._version) for x in inputs]
    if slot.get("stamp") != stamp:
        with torch.inference_mode(False):
            slot.update(result=compute(), stamp=stamp, inputs=inputs)  # kept, so that their ids are not reused
    result: T = slot["result"]
    return result
