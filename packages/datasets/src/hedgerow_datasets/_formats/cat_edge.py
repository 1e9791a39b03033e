"""The layout of Amburg, Veldt and Benson's hypergraphs with categorical hyperedge labels."""

from pathlib import Path

from hedgerow import Hypergraph

from ._layout import FolderLayout, distinct, numbered, without_repeats
from ._lines import NumberLines, check_length, read_labels, read_names


class CatEdge(FolderLayout):
    """A folder with hyperedges.txt and hyperedge-labels.txt."""

    pattern = "hyperedge-labels.txt"

    def read_around(self, path: Path) -> Hypergraph:
        members = NumberLines.read(path.with_name("hyperedges.txt"))
        labels = read_labels(path, path.with_name("hyperedge-label-identities.txt"))
        check_length(path, len(labels), members.path, len(members.sizes))
        # Despite its name, this file holds the nodes' names.
        if (names_path := path.with_name("node-labels.txt")).exists():
            names = read_names(names_path)
            node_index = members.rows_among(len(names), "node")
            nodes = numbered("node", len(names), first=1, attributes={"name": names})
        else:
            nodes, node_index = distinct("node", members.values)
        hyperedges = numbered("hyperedge", len(labels), first=1, labels=labels)
        return without_repeats(members.line, node_index, nodes, hyperedges)
