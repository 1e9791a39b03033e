"""What a task knows of a run, and what it asks of the run's network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._base.errors import HedgerowError
from .._base.settings import Training
from .._data.clock import Clock, Times
from .._data.splits import Split
from .._data.store import OPPOSITE, Hypergraph, IncidenceStore, Side
from .._data.table import Indices, Level, Mask
from .._data.transform import Lookups
from .._nn.batch import Batch
from .._nn.coded_head import CodedHead
from .._nn.network import Network
from .._nn.transfers import sent


@attrs.frozen(eq=False)
class RunData:
    """A run's data, as its task sees it.

    Attributes:
        store: The hypergraph that the run is trained on.
        split: For each item of the task's level in it: 0 train, 1 valid, 2 test, -1 none.
        settings: Those of training, such as `seed` and `hidden_share`.
        shows_labels: Whether the network takes known labels as inputs.
        clock: The run's clock, if it has one.
        history: The store with any rows that have been appended to it.
    """

    store: IncidenceStore
    split: Split
    settings: Training
    shows_labels: bool
    clock: Clock | None = None
    history: IncidenceStore = attrs.Factory(lambda self: self.store, takes_self=True)

    @property
    def hides_labels(self) -> bool:
        """Whether each step hides some training labels, and takes its loss on those alone."""
        return self.shows_labels and not self.clock


@attrs.frozen(eq=False, slots=False)
class Query:
    """A request for the outputs of some items. A task whose items are not the network's rows overrides `run`.

    Attributes:
        store: The hypergraph that the model sees.
        items: Those that get a row of outputs, in rising order.
        shown: For each item of the task's level, whether its label is an input. None shows no label.
        targets: The right answers, where the outputs are trained on or scored.
        groups: Where they are scored, a key for each. Items with one key are not independent.
        periods: Where they are scored under a clock, when each one's period starts.
    """

    store: IncidenceStore
    items: Indices | Tensor
    shown: Mask | Tensor | None = None
    targets: Tensor = attrs.field(default=torch.zeros(0), kw_only=True)
    groups: NDArray[Any] | None = attrs.field(default=None, kw_only=True)
    periods: Times | None = attrs.field(default=None, kw_only=True)

    def parts(self) -> Sequence[Query]:
        """The queries that are run for it, where its items need several hypergraphs."""
        return [self]

    def thinned(self, most: int) -> Query:
        """Itself, or if it is a plain one with more items, one with every so many of them and their targets."""
        stride = -(-len(self.items) // most)
        if stride <= 1 or type(self) is not Query:
            return self
        return Query(self.store, self.items[::stride], self.shown, targets=self.targets[::stride])

    def run(self, network: Network, batch: Batch, features: Lookups) -> tuple[Tensor, Tensor | None]:
        """The outputs and the model's own loss, from the store's batch. `features` looks up the store's features."""
        rows, own_loss = network.read(batch)
        items = sent(torch.as_tensor(self.items), rows.device)
        if not network.training:
            return network.head(rows.index_select(0, items)), own_loss
        # All rows enter the head, so that a row's dropout does not depend on which others are asked for.
        if isinstance(network.head, CodedHead):
            return network.head.widened(network.head.narrow(rows).index_select(0, items)), own_loss
        return network.head(rows).index_select(0, items), own_loss

    def sizes(self, level: Level) -> Mapping[Side, NDArray[Any]]:
        """For the report: the size of each item's hyperedge and the degree of its node, or the mean over several."""
        sizes = {side: self.store.grouping(side).sizes for side in OPPOSITE.values()}
        at_incidences = {side: sizes[side][self.store.index(side)] for side in sizes}
        if level == "incidence":
            return {side: values[self.items] for side, values in at_incidences.items()}
        sums = np.bincount(self.store.index(level), at_incidences[OPPOSITE[level]], self.store.count(level))
        sizes[OPPOSITE[level]] = sums / sizes[level].clip(min=1)
        return {side: values[self.items] for side, values in sizes.items()}

    def as_hypergraph(self) -> Hypergraph:
        """What is asked about, where that is not part of the store."""
        raise HedgerowError("Only a run of hyperedge prediction has held-out sets, for 'valid' and for 'test'.")


class Answers(NamedTuple):
    """A query with targets, and the network's outputs for it."""

    query: Query
    outputs: Tensor
