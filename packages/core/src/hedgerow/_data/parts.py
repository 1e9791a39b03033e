"""Some of a store's hyperedges as a hypergraph of their own."""

import attrs
import numpy as np

from .store import Hypergraph, IncidenceStore
from .table import Indices


def part_of(store: IncidenceStore, hyperedges: Indices, nodes: Indices) -> tuple[Hypergraph, Indices]:
    """Some hyperedges on nodes that include their members, in the given orders, and which incidences those have."""
    place = np.empty(store.count("node"), np.int64)
    place[nodes] = np.arange(len(nodes))
    members = store.incidences_of("hyperedge", hyperedges)
    hyperedge, node = np.repeat(np.arange(len(hyperedges)), members.sizes), place[store.index("node")[members.order]]
    order = np.argsort(hyperedge * len(nodes) + node, kind="stable")
    part = Hypergraph(
        hyperedge,
        node[order],
        nodes=attrs.evolve(store.gather("node", nodes), ids=store.ids("node", nodes)),
        hyperedges=store.gather("hyperedge", hyperedges),
        incidences=store.gather("incidence", members.order[order]),
    )
    return part, members.order[order]
