"""The part of a sample that a step must work on. Most of a sample matters to the first steps only."""

from __future__ import annotations

import attrs
from torch import Tensor

from hedgerow import OPPOSITE, Batch, Level, Segments, Side


@attrs.define(eq=False)
class Scope:
    """Some whole segments of one side, as a grouping of their own.

    Attributes:
        own: Their rows, grouped by them.
        across: The same rows, grouped by all segments of the other side.
        rows: Which incidences they hold, or None for all.
        items: Which segments they are, or None for all.
    """

    own: Segments
    across: Segments
    rows: Tensor | None = None
    items: Tensor | None = None

    @classmethod
    def of(cls, batch: Batch, side: Side, level: Level, later_hops: int) -> Scope:
        """The segments whose results can reach a seed of that level in so many more exchanges."""
        own, across = batch.by(side), batch.by(OPPOSITE[side])
        if batch.seeds is None:
            return cls(own, across)
        # `batch.read` is set only for readouts of incidence states, so the rows are worked out from the seeds.
        for_seeds = attrs.evolve(batch, read=_seed_rows(batch, level))
        # On the host, which would otherwise wait for a GPU to learn how many rows there are.
        index, other, true_sizes = map(own.on_host, (own.index, across.index, own.true_sizes))
        is_kept = own.on_host(own.holding(for_seeds.needed(later_hops))).clone()
        if side == level:  # a seed may be empty
            is_kept[: batch.seeds] = True
        rows, items = is_kept[index].nonzero()[:, 0], is_kept.nonzero()[:, 0]
        renumbered, sent = (is_kept.cumsum(0) - 1)[index[rows]], own.from_host
        return cls(
            Segments(sent(renumbered), len(items), true_sizes=sent(true_sizes[items]), backend=own.backend),
            Segments(sent(other[rows]), across.count, true_sizes=across.true_sizes, backend=own.backend),
            sent(rows),
            sent(items),
        )


def _seed_rows(batch: Batch, level: Level) -> range | Tensor:
    """The incidence rows of a sample's seeds. They are cached, since `Batch.needed` keys its own results by them."""
    seeds = batch.seeds or 0
    if level == "incidence":
        return range(seeds)
    own = batch.by(level)
    return own.cached(("seed rows", seeds), lambda: own.from_host((own.on_host(own.index) < seeds).nonzero()[:, 0]))


def taken(x: Tensor, chosen: Tensor | None) -> Tensor:
    return x if chosen is None else x.index_select(0, chosen)


def placed(x: Tensor, chosen: Tensor | None, count: int) -> Tensor:
    """The reverse of `taken`, with zeros in the other rows."""
    return x if chosen is None else x.new_zeros(count, x.shape[1]).index_copy_(0, chosen, x)
