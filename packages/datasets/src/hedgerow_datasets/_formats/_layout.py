"""What the folder layouts of the research benchmarks share."""

from pathlib import Path
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from hedgerow import Format, HedgerowError, Hypergraph, IncidenceStore, Indices, Side, Table


class FolderLayout(Format):
    """A folder of files, known by the one whose name matches `pattern`."""

    pattern: ClassVar[str]

    def recognises(self, source: Any) -> bool:
        return isinstance(source, Path) and source.is_dir() and any(source.glob(self.pattern))

    def read(self, source: Path) -> IncidenceStore:
        matches = list(source.glob(self.pattern))
        if len(matches) != 1:
            raise HedgerowError(
                f"{source} holds {len(matches)} files named {self.pattern}. Give a folder with exactly one."
            )
        graph = self.read_around(matches[0])
        return attrs.evolve(graph, metadata={"name": source.resolve().name, **graph.metadata})

    def read_around(self, path: Path) -> Hypergraph:
        """Read the file that matched, and those beside it."""
        raise NotImplementedError


def named(side: Side, names: ArrayLike, **fields: Any) -> Table:
    """A table whose ids are the names, as text."""
    ids = np.asarray(names).astype(str).astype(object)
    return Table(len(ids), ids={side: ids}, **fields)


def numbered(side: Side, count: int, first: int = 0, **fields: Any) -> Table:
    """A table whose ids are the numbers that the files use."""
    return named(side, np.arange(first, first + count), **fields)


def distinct(side: Side, ids: Indices) -> tuple[Table, Indices]:
    """A table of the ids that occur, in rising order, and each id's row in it."""
    names, rows = np.unique(ids, return_inverse=True)
    return named(side, names), rows


def without_repeats(
    hyperedge_index: Indices, node_index: Indices, nodes: Table, hyperedges: Table, **metadata: Any
) -> Hypergraph:
    """A hypergraph in which a node that is listed twice in a hyperedge is a member once."""
    kept = np.sort(np.unique(hyperedge_index * nodes.count + node_index, return_index=True)[1])
    if repeats := len(node_index) - len(kept):
        metadata["notes"] = [f"Merged {repeats} repeated members, as the published protocol does."]
    return Hypergraph(hyperedge_index[kept], node_index[kept], nodes=nodes, hyperedges=hyperedges, metadata=metadata)


def node_benchmark(hyperedge_index: Indices, node_index: Indices, nodes: Table, hyperedges: Table) -> Hypergraph:
    """A hypergraph under the protocol of the node-classification papers."""
    settings = {"split": "random", "shares": [0.5, 0.25, 0.25]}
    return without_repeats(hyperedge_index, node_index, nodes, hyperedges, settings=settings)
