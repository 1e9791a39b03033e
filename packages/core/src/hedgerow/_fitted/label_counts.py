"""Known labels counted by pair of members and by category."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor

from .._data.chunks import chunks
from .._data.past import combined
from .._data.splits import divides_hyperedges
from .._data.store import SIDES, IncidenceStore
from .._data.table import LEVELS, Categorical, Indices, Level
from .._data.transform import FitContext
from .._nn.step_transform import Known, StepTransform, TensorLookup
from .known_labels import softmax_weights, tally_features

# Larger hyperedges count no pairs, which keeps the work linear in the rows.
_LARGEST_WITH_PAIRS = 16
_MOST_COLUMNS, _GROUPS_AT_ONCE = 192, 2**14


class LabelCounts(StepTransform):
    """For each item, a tally of the shown labels in each group that it belongs to.

    The groups are those of a category. An incidence also has those of its node with each other member, whose tallies
    are averaged, and of its node within its hyperedge's categories. Where the split divides hyperedges, it has those
    of its hyperedge, and of its hyperedge within its node's categories. Its shares by node and by pair are also given
    as a softmax over its hyperedge.
    """

    with_clock = "past-labels"

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        """Categories with more values go first, since a model can learn those with few from their one-hots."""
        levels = LEVELS if context.level == "incidence" else [context.level]
        found = [
            (-values, level, name)
            for level in levels
            for name, column in store.table(level).columns.items()
            if isinstance(column, Categorical) and column.kind == "categories"
            if 2 * (values := len(np.unique(column.codes))) <= store.count(context.level)
        ]
        is_divided = divides_hyperedges(store, context.level, context.split)
        self.state = {"categories": [[level, name] for _, level, name in sorted(found)], "is_divided": is_divided}

    def lookups(self, store: IncidenceStore, level: Level, known: Known) -> Mapping[Level, TensorLookup]:
        own = torch.cat(known(np.arange(store.count(level))), 1).numpy()
        key = repr((level, own.shape[1], self.state))
        # A store's groups are the same in every step. The last ones are kept, with what they were made for.
        if (kept := store.derived.get("label groups")) is None or kept[0] != key:
            most = max(1, _MOST_COLUMNS // (2 * own.shape[1]))
            kept = store.derived["label groups"] = key, list(islice(self._memberships(store, level), most))
        tallies = [_mean_tallies(groups, own) for groups in kept[1]]
        if level == "incidence":
            by_node, by_hyperedge = (_one_each(store.index(side)) for side in SIDES)
            shares = [x[:, own.shape[1] :] for x in (_mean_tallies(by_node, own), tallies[0])]
            weights = softmax_weights(torch.cat(shares, 1)).numpy()
            tallies.append(torch.from_numpy(weights / (by_hyperedge @ (by_hyperedge.T @ weights))))
        if not tallies:
            return {}
        table = torch.cat(tallies, 1)
        return {level: lambda rows: table.index_select(0, torch.from_numpy(rows))}

    def _memberships(self, store: IncidenceStore, level: Level) -> Iterator[csr_array]:
        """For each kind of group, a matrix of items by groups."""
        hyperedge, node = store.index("hyperedge"), store.index("node")
        if level == "incidence":
            yield _pairs(store)
        if self.state["is_divided"]:
            yield _one_each(hyperedge)
        for at, name in self.state["categories"]:
            column = store.table(at).columns.get(name)
            codes = column.codes + 1 if isinstance(column, Categorical) else np.zeros(store.count(at), np.int32)
            codes = codes if at == level else codes[store.index(at)]
            if at == "hyperedge" != level:
                yield _one_for_each_pair(node, codes)
            elif self.state["is_divided"]:
                yield _one_for_each_pair(hyperedge, codes)
            yield _one_each(codes)


def _one_each(group: Indices) -> csr_array:
    return csr_array(
        (np.ones(len(group), np.float32), group, np.arange(len(group) + 1)), (len(group), group.max(initial=0) + 1)
    )


def _one_for_each_pair(first: Indices, second: Indices) -> csr_array:
    return _one_each(pd.factorize(combined(first, second))[0])


def _pairs(store: IncidenceStore) -> csr_array:
    """An incidence is in a group for its node with each other member."""
    hyperedge, node = store.index("hyperedge"), store.index("node")
    sizes = store.grouping("hyperedge").sizes[hyperedge]
    others = np.where(sizes <= _LARGEST_WITH_PAIRS, sizes - 1, 0)
    rows = np.flatnonzero(others)
    members = store.incidences_of("hyperedge", hyperedge[rows]).order
    partner = members[members != np.repeat(rows, sizes[rows])]
    group, pairs = pd.factorize(np.repeat(node.astype(np.int64), others) * store.count("node") + node[partner])
    return csr_array((np.ones(len(group), np.float32), group, np.append(0, others.cumsum())), (len(node), len(pairs)))


def _mean_tallies(groups: csr_array, own: np.ndarray) -> Tensor:
    sums, tallies = torch.from_numpy(groups.T @ own), np.empty((groups.shape[1], 2 * own.shape[1] - 1), np.float32)
    for some in chunks(len(sums), _GROUPS_AT_ONCE):
        tallies[some] = tally_features(sums[some]).numpy()
    return torch.from_numpy(groups @ tallies / np.diff(groups.indptr).clip(min=1).astype(np.float32)[:, None])
