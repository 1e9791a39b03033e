"""The one way from a fitted network, a store and the shown labels to outputs."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import attrs
import numpy as np
import torch
from torch import Tensor

from .._base.errors import DivergedError
from .._data.splits import count_per_unit
from .._data.table import TEST, VALID, Indices, Mask, mask_of
from .._nn.batch import Outline
from .._nn.hardware import reusing_memory
from .._sampling.neighbourhoods import Neighbourhoods, Request
from .._sampling.spill import in_order
from .._tasks.query import Answers, Query, RunData
from .fitted import Fitted
from .inputs import Inputs

Pieces = Iterator[tuple[Indices, Tensor]]
# Below this many incidences, or above this share of the items, finding neighbourhoods costs more than it saves.
_LEAST_TO_NARROW, _FEW = 100_000, 0.01


@torch.no_grad()
def outputs(fitted: Fitted, inputs: Inputs, query: Query) -> Pieces:
    """The query's items with their exact outputs, in pieces and in no order.

    They come from one batch if that fits, and otherwise layer by layer. A few items need only their neighbourhoods.
    """
    network, inputs = fitted.network.to(inputs.device).eval(), inputs.of(query.store)
    level, items = network.readout.level, np.asarray(query.items)
    outline = None if inputs.layerwise else _neighbourhoods(fitted, inputs, items)
    if inputs.layerwise:
        model, batch_of = network.model, inputs.parts_showing(query.shown)
        parts = inputs.layerwise.run(model.steps(), level, model.width, batch_of)
        read: Iterable[tuple[Indices, Tensor]] = (
            (batch.seed_items(level), network.readout(states, batch)) for states, batch in parts
        )
    elif outline:
        batch = inputs.parts_showing(query.shown)(outline)
        read = [(batch.seed_items(level), network.read(batch)[0])]
    else:
        yield items, query.run(network, inputs.showing(query.shown), inputs.lookups)[0].cpu()
        return
    wanted: Mask = mask_of(query.store.count(level), items)
    for found, rows in read:
        kept = wanted[found]
        yield found[kept], network.head(rows[torch.from_numpy(kept).to(rows.device)]).cpu()


def _neighbourhoods(fitted: Fitted, inputs: Inputs, items: Indices) -> Outline | None:
    """All that can affect some items, if that is a small part of a large hypergraph."""
    store, network = inputs.store, fitted.network
    whole, level = store.count("incidence"), network.readout.level
    is_worth_trying = whole >= _LEAST_TO_NARROW and len(items) < _FEW * store.count(level)
    if not is_worth_trying or inputs.is_on_device or fitted.obstacle_to_sampling():
        return None
    seeds = np.flatnonzero(count_per_unit(store, level, mask_of(store.count(level), items)))
    sampler = Neighbourhoods(store, level, [0] * network.hops, network.model.virtual, features={})
    outline = sampler.outline(Request(seeds, [0]))
    return outline if outline.counts["incidence"] < whole / 2 else None


def ordered_outputs(fitted: Fitted, inputs: Inputs, queries: Iterable[Query], count: int, width: int) -> Pieces:
    """The outputs of several queries about `count` items, a chunk of items at a time and in their order."""

    def pieces() -> Pieces:
        has_many_passes = fitted.transforms.per_step and not inputs.layerwise
        with reusing_memory() if has_many_passes else nullcontext():
            for query in (part for whole in queries for part in whole.parts()):
                for items, rows in outputs(fitted, inputs, query):
                    if not rows.isfinite().all():
                        raise DivergedError(
                            "The outputs are not finite. Check the features for huge values, or train with a lower lr."
                        )
                    yield items, rows

    return in_order(pieces(), count, width)


def rows_of(chunks: Pieces, items: Indices | Tensor) -> Tensor:
    """From ordered chunks, the rows for `items`, which may be in any order and repeat."""
    found, rows = zip(*chunks, strict=True)
    return torch.cat(rows)[np.searchsorted(np.concatenate(found), items)]


def answers(fitted: Fitted, inputs: Inputs, *queries: Query) -> list[Answers]:
    """Each query with all its outputs. Those that differ only in their items share a pass."""
    query, *others = queries
    if not all(_differ_only_in_items(query, other) for other in others):
        return [answers(fitted, inputs, each)[0] for each in queries]
    items = np.sort(np.concatenate([each.items for each in queries]))
    together = attrs.evolve(query, items=items) if others else query
    rows = rows_of(ordered_outputs(fitted, inputs, [together], items[-1] + 1, fitted.task.outputs), items)
    return [Answers(each, rows[np.searchsorted(items, each.items)]) for each in queries]


def _differ_only_in_items(one: Query, other: Query) -> bool:
    shows_the_same = np.array_equal(np.asarray(one.shown), np.asarray(other.shown))
    return type(one) is type(other) is Query and one.store is other.store and shows_the_same


def held_out_answers(fitted: Fitted, inputs: Inputs, data: RunData) -> dict[int, Answers]:
    """Those of validation and test, by part. An empty part is left out."""
    queries = {part: query for part in (VALID, TEST) if (query := fitted.task.held_out(data, part))}
    return dict(zip(queries, answers(fitted, inputs, *queries.values()), strict=True)) if queries else {}
