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
        is_kept = own.holding(for_seeds.needed(later_hops))
        if side == level:  # a seed may be empty
            is_kept[: batch.seeds] = True
        rows, items = is_kept[own.index].nonzero()[:, 0], is_kept.nonzero()[:, 0]
        renumbered = (is_kept.cumsum(0) - 1)[own.index[rows]]
        return cls(
            Segments(renumbered, len(items), true_sizes=own.true_sizes[items], backend=own.backend),
            Segments(across.index[rows], across.count, true_sizes=across.true_sizes, backend=own.backend),
            rows,
            items,
        )


def _seed_rows(batch: Batch, level: Level) -> range | Tensor:
    """The incidence rows of a sample's seeds. They are cached, since `Batch.needed` keys its own results by them."""
    seeds = batch.seeds or 0
    if level == "incidence":
        return range(seeds)
    return batch.by(level).cached(("seed rows", seeds), lambda: (batch.by(level).index < seeds).nonzero()[:, 0])


def taken(x: Tensor, chosen: Tensor | None) -> Tensor:
    return x if chosen is None else x.index_select(0, chosen)


def placed(x: Tensor, chosen: Tensor | None, count: int) -> Tensor:
    """The reverse of `taken`, with zeros in the other rows."""
    return x if chosen is None else x.new_zeros(count, x.shape[1]).index_copy_(0, chosen, x)
