"""One hyperedge, its members and their other hyperedges, cut down to what a drawing can hold."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np
import torch
from numpy.typing import NDArray

from .._base.errors import HedgerowError
from .._data.hashing import id_hashes
from .._data.names import row_named
from .._data.relations import Relations
from .._data.table import TRAIN, Indices
from .._runs.run import Run

MOST_MEMBERS, MOST_NEIGHBOURS = 16, 12
HyperedgeId = str | int | Sequence[str]
_READABLE_SIZE = 7


@attrs.frozen(eq=False)
class Surroundings:
    """All are rows of the run's data.

    Attributes:
        hyperedge: The one in the middle.
        members: Those of its incidences that are shown.
        neighbours: The other hyperedges that are closest through those members.
        links: The incidences that join the neighbours to those members.
        neighbour_count: How many such hyperedges there are in all.
    """

    hyperedge: int
    members: Indices
    neighbours: Indices
    links: Indices
    neighbour_count: int


def surroundings(run: Run, wanted: HyperedgeId | None) -> Surroundings:
    store = run.data
    hyperedge = _default_hyperedge(run) if wanted is None else row_named(store, "hyperedge", wanted)
    members = store.incidences_of("hyperedge", [hyperedge]).order
    if not len(members):
        raise HedgerowError("That hyperedge has no members to draw. Choose another with --hyperedge.")
    order = id_hashes(store, "node", 0)[store.index("node")[members]]
    members = members[np.lexsort((order, ~_is_held_out(run)[members]))][:MOST_MEMBERS]
    links = store.incidences_of("node", store.index("node")[members]).order
    links = links[(store.index("hyperedge")[links] != hyperedge) & Relations(store).is_main("incidence")[links]]
    others, other = np.unique(store.index("hyperedge")[links], return_inverse=True)
    # A rare member counts for more, or the hyperedges of one hub would fill the drawing.
    closeness = np.bincount(other, 1 / store.grouping("node").sizes[store.index("node")[links]]).round(9)
    neighbours = others[np.lexsort((id_hashes(store, "hyperedge", 0)[others], -closeness))][:MOST_NEIGHBOURS]
    links = links[np.isin(store.index("hyperedge")[links], neighbours)]
    return Surroundings(hyperedge, members, neighbours, links, len(others))


@torch.no_grad()
def attention_among(run: Run, around: Surroundings) -> NDArray[np.float32] | None:
    """A row per shown member, with a column for each of them and a last one for the rest of the hyperedge."""
    if run.task.read_level != run.level:  # the model then never sees what it is asked about
        return None
    batch = run.batch()
    rows = (batch.by_hyperedge.index == around.hyperedge).nonzero()[:, 0]
    asking = torch.searchsorted(rows, torch.tensor(around.members, device=batch.device))
    weights = run.network.model.attention(batch, rows, asking)
    if weights is None:
        return None
    among = weights[:, asking]
    if len(rows) > len(asking):
        among = torch.cat([among, (1 - among.sum(1, keepdim=True)).clamp(min=0)], 1)
    return among.cpu().numpy()


def _is_held_out(run: Run) -> NDArray[np.bool_]:
    """For each incidence, whether it or its labelled node or hyperedge is for validation or test."""
    return np.asarray((run.split if run.level == "incidence" else run.split[run.data.index(run.level)]) > TRAIN)


def _default_hyperedge(run: Run) -> int:
    """Of a readable size, with held-out items and with neighbours. How well they are predicted plays no part."""
    store = run.data
    index, sizes = store.index("hyperedge"), store.grouping("hyperedge").sizes
    is_shared = store.grouping("node").sizes[store.index("node")] > 1
    held_out, shared = (np.bincount(index, flags, len(sizes)) for flags in (_is_held_out(run), is_shared))
    by_rising_weight = id_hashes(store, "hyperedge", 0), -held_out - shared, abs(sizes - _READABLE_SIZE), shared == 0
    return int(np.lexsort((*by_rising_weight, held_out == 0, sizes == 0, ~Relations(store).is_main("hyperedge")))[0])
