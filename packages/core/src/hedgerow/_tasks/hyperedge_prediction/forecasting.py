"""Hyperedge prediction under a clock: sets are told from negatives on the structure that came before them."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ..._data.clock import Clock
from ..._data.relations import Relations
from ..._data.store import SIDES, Hypergraph, IncidenceStore, Side
from ..._data.table import Level, Mask, Table
from ..query import Query
from .candidates import Candidates, RealSets
from .member_sets import owners_of
from .negatives import Method


def after_the_past(
    store: IncidenceStore, past: Mask, asked: Mask, methods: Sequence[Method], random: np.random.Generator
) -> Candidates | None:
    """Those `asked` hyperedges that the `past` does not hold already, against negatives."""
    if not (past & Relations(store).is_main("hyperedge")).any():
        return None
    real = RealSets(store, past | asked)
    is_past = past[real.rows]
    return real.against_negatives(is_past, ~np.isin(real.keys, real.keys[is_past]), methods, random)


@attrs.frozen(eq=False, slots=False)
class Periods(Query):
    """The candidates of several periods, end to end."""

    candidates: Sequence[Candidates] = attrs.field(kw_only=True)

    def parts(self) -> Sequence[Query]:
        return self.candidates

    def sizes(self, level: Level) -> Mapping[Side, NDArray[Any]]:
        return {side: np.concatenate([part.sizes(level)[side] for part in self.candidates]) for side in SIDES[::-1]}

    def as_hypergraph(self) -> Hypergraph:
        parts = self.candidates
        hyperedge = np.concatenate([np.asarray(part.items)[owners_of(part.sets)] for part in parts])
        ids = self.store.ids("node")
        known = pd.MultiIndex.from_arrays(list(ids.values()))
        members = (
            pd.MultiIndex.from_arrays(list(part.store.ids("node", part.sets.indices).values())) for part in parts
        )
        table = Table(len(self.targets), labels=np.where(self.targets[:, 0], "real", "drawn"))
        node = np.concatenate([known.get_indexer(keys) for keys in members])
        return Hypergraph(hyperedge, node, nodes=Table(len(known), ids=ids), hyperedges=table)


def by_period(
    store: IncidenceStore, clock: Clock, scored: Mask, methods: Sequence[Method], key: list[int]
) -> Query | None:
    """The `scored` hyperedges, each against all that came before its period. `key` fixes the negatives."""
    times, parts, periods, groups = clock.times(store), [], [], []
    starts, count = clock.periods(store), 0
    for number, start in enumerate(np.unique(starts[scored])):
        random = np.random.default_rng([*key, number])
        if part := after_the_past(store, times < start, scored & (starts == start), methods, random):
            parts.append(attrs.evolve(part, items=count + part.items))
            periods.append(np.full(len(part.items), start))
            groups.append(count + np.asarray(part.groups))
            count += len(part.items)
    if not parts:
        return None
    scoring: dict[str, Any] = {"groups": np.concatenate(groups), "periods": np.concatenate(periods)}
    return Periods(
        store, np.arange(count), targets=torch.cat([part.targets for part in parts]), candidates=parts, **scoring
    )
