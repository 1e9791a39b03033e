"""The one way from a fitted network, a store and the shown labels to outputs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext

import attrs
import numpy as np
import torch
from torch import Tensor

from .._base.errors import DivergedError
from .._data.chunks import chunks
from .._data.later_part import earlier_than
from .._data.splits import count_per_unit
from .._data.table import TEST, VALID, Indices, Mask, mask_of
from .._nn.batch import Batch, Outline
from .._nn.hardware import give_back_memory, reusing_memory
from .._sampling.neighbourhoods import Neighbourhoods, Request
from .._sampling.spill import in_order
from .._tasks.query import Answers, Query, RunData
from .._tasks.task import items_within
from .fitted import Fitted
from .inputs import Inputs

Pieces = Iterator[tuple[Indices, Tensor]]
# Below this many incidences, or above this share of the items, finding neighbourhoods costs more than it saves.
_LEAST_TO_NARROW, _FEW = 100_000, 0.01
_VALUES_IN_A_PIECE = 2**22


@torch.no_grad()
def outputs(fitted: Fitted, inputs: Inputs, query: Query) -> Pieces:
    """The query's items with their exact outputs, in pieces and in no order.

    They come from one batch if that fits, and otherwise layer by layer. A few items need only their neighbourhoods.
    """
    network, inputs = fitted.network.to(inputs.device).eval(), inputs.of(query.store)
    level, items = network.readout.level, np.asarray(query.items)
    if outline := _neighbourhoods(fitted, inputs, items):
        batch = inputs.parts_showing(query.shown)(outline)
        read: Iterable[tuple[Batch, Tensor]] = [(batch, network.read(batch)[0])]
    elif inputs.layerwise:
        model, batch_of = network.model, inputs.parts_showing(query.shown)
        parts = inputs.layerwise.run(model.steps(), level, model.width, batch_of)
        read = ((batch, network.readout(states, batch)) for states, batch in parts)
    else:
        batch = inputs.showing(query.shown)
        if type(query).run is Query.run:
            yield from _headed(fitted, batch, network.read(batch)[0], items, items)
        else:
            yield items, fitted.blend(query.run(network, batch, inputs.lookups)[0], batch, items).cpu()
        return
    wanted: Mask = mask_of(query.store.count(level), items)
    for batch, rows in read:
        kept = np.flatnonzero(wanted[batch.seed_items(level)])
        yield from _headed(fitted, batch, rows, kept, batch.seed_items(level)[kept])


def _headed(fitted: Fitted, batch: Batch, rows: Tensor, places: Indices, items: Indices) -> Pieces:
    """The outputs of the items at some places in a batch. With many classes, all at once would not fit."""
    for some in chunks(len(places), items_within(fitted.task, _VALUES_IN_A_PIECE)):
        if some.start:  # what callers keep of each piece splits the freed memory, which then is not used again
            give_back_memory()
        own = fitted.network.head(rows[torch.tensor(places[some], device=rows.device)])
        yield items[some], fitted.blend(own, batch, places[some]).cpu()


def _neighbourhoods(fitted: Fitted, inputs: Inputs, items: Indices) -> Outline | None:
    """All that can affect some items, if that fits and is a small part of a large hypergraph."""
    store, network = inputs.store, fitted.network
    whole, level = store.count("incidence"), network.readout.level
    is_worth_trying = whole >= _LEAST_TO_NARROW and len(items) < _FEW * store.count(level)
    if not is_worth_trying or inputs.is_on_device or earlier_than(store) or fitted.obstacle_to_sampling():
        return None
    seeds = np.flatnonzero(count_per_unit(store, level, mask_of(store.count(level), items)))
    sampler = Neighbourhoods(
        store, level, [0] * max(network.hops, fitted.blend.hops), network.model.virtual, features={}
    )
    most = min(whole / 2, inputs.layerwise.rows) if inputs.layerwise else whole / 2
    return sampler.outline_within(Request(seeds, [0]), most)


def finite_outputs(fitted: Fitted, inputs: Inputs, queries: Iterable[Query]) -> Pieces:
    """The outputs of several queries, in no order."""
    has_many_passes = fitted.transforms.per_step and not inputs.layerwise and not earlier_than(inputs.store)
    with reusing_memory() if has_many_passes else nullcontext():
        for query in (part for whole in queries for part in whole.parts()):
            for items, rows in outputs(fitted, inputs, query):
                if not rows.sum().isfinite() and not rows.isfinite().all():  # the sum is much quicker
                    raise DivergedError(
                        "The outputs are not finite. Check the features for huge values, or train with a lower lr."
                    )
                yield items, rows


def ordered_outputs(fitted: Fitted, inputs: Inputs, queries: Iterable[Query], count: int, width: int) -> Pieces:
    """The outputs of several queries about `count` items, a chunk of items at a time and in their order."""
    return in_order(finite_outputs(fitted, inputs, queries), count, torch.zeros(0, width))


def rows_of(chunks: Pieces, items: Indices | Tensor) -> Tensor:
    """From ordered chunks, the rows for `items`, which may be in any order and repeat."""
    found, rows = zip(*chunks, strict=True)
    return torch.cat(rows)[np.searchsorted(np.concatenate(found), items)]


def answers(fitted: Fitted, inputs: Inputs, *queries: Query, to_score: bool = False) -> list[Answers]:
    """Each query with its outputs, or `to_score` with its decisions. Those that differ only in items share a pass."""
    query, *others = queries
    if not all(differ_only_in_items(query, other) for other in others):
        return [answers(fitted, inputs, each, to_score=to_score)[0] for each in queries]
    items = np.sort(np.concatenate([each.items for each in queries]))
    together = attrs.evolve(query, items=items) if others else query
    kept: Callable[[Tensor], Tensor] = fitted.task.decisions if to_score else lambda rows: rows
    pieces = ((found, kept(rows)) for found, rows in finite_outputs(fitted, inputs, [together]))
    rows = rows_of(in_order(pieces, items[-1] + 1, kept(torch.zeros(0, fitted.task.outputs))), items)
    return [Answers(each, rows[np.searchsorted(items, each.items)]) for each in queries]


def differ_only_in_items(one: Query, other: Query) -> bool:
    shows_the_same = np.array_equal(np.asarray(one.shown), np.asarray(other.shown))
    return type(one) is type(other) is Query and one.store is other.store and shows_the_same


def held_out_answers(fitted: Fitted, inputs: Inputs, data: RunData, to_score: bool = False) -> dict[int, Answers]:
    """Those of validation and test, by part. An empty part is left out."""
    queries = {part: query for part in (VALID, TEST) if (query := fitted.task.held_out(data, part))}
    found = answers(fitted, inputs, *queries.values(), to_score=to_score) if queries else []
    return dict(zip(queries, found, strict=True))
