"""Some of a store's hyperedges as a hypergraph of their own."""

from collections.abc import Callable, Mapping

import attrs
import numpy as np

from .store import Hypergraph, IncidenceStore
from .table import Categorical, Column, Indices, Level, Table


def part_of(
    store: IncidenceStore, hyperedges: Indices, nodes: Indices, each: Callable[[Table], Table] = lambda table: table
) -> tuple[Hypergraph, Indices]:
    """Some hyperedges on nodes that include their members, in the given orders, and which incidences those have.

    `each` table may be changed on the way.
    """
    members, by_row = store.incidences_of("hyperedge", hyperedges), np.argsort(nodes)
    hyperedge = np.repeat(np.arange(len(hyperedges)), members.sizes)
    node = by_row[nodes[by_row].searchsorted(store.index("node")[members.order])]
    order = np.argsort(hyperedge * len(nodes) + node, kind="stable")
    part = Hypergraph(
        hyperedge,
        node[order],
        nodes=each(attrs.evolve(store.gather("node", nodes), ids=store.ids("node", nodes))),
        hyperedges=each(store.gather("hyperedge", hyperedges)),
        incidences=each(store.gather("incidence", members.order[order])),
    )
    return part, members.order[order]


def compact_part_of(
    store: IncidenceStore, hyperedges: Indices, more_nodes: Indices
) -> tuple[Hypergraph, Mapping[Level, Indices]]:
    """Likewise on their members and some more nodes, with only the categories that it uses. And its items' rows."""
    nodes = np.union1d(store.index("node")[store.incidences_of("hyperedge", hyperedges).order], more_nodes)
    part, incidences = part_of(store, hyperedges, nodes, _compact)
    return part, {"node": nodes, "hyperedge": hyperedges, "incidence": incidences}


def _compact(table: Table) -> Table:
    def compact(column: Column) -> Column:
        return column.compact() if isinstance(column, Categorical) else column

    columns, labels = {name: compact(x) for name, x in table.columns.items()}, table.labels
    return attrs.evolve(table, columns=columns, labels=None if labels is None else labels.compact())
