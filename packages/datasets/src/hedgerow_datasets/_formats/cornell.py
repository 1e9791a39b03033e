"""The node-labelled layout of Chodrow, Veldt and Benson."""

from pathlib import Path

from hedgerow import Hypergraph

from ._layout import FolderLayout, node_benchmark, numbered
from ._lines import NumberLines, check_length, read_labels, read_names


class Cornell(FolderLayout):
    """A folder with hyperedges-NAME.txt and node-labels-NAME.txt."""

    pattern = "hyperedges-*.txt"

    def read_around(self, path: Path) -> Hypergraph:
        def beside(prefix: str) -> Path:
            return path.with_name(path.name.replace("hyperedges", prefix, 1))

        labels = read_labels(beside("node-labels"), beside("label-names"))
        attributes = {}
        if beside("node-names").exists():
            attributes["name"] = read_names(beside("node-names"))
            check_length(beside("node-names"), len(attributes["name"]), beside("node-labels"), len(labels))
        members = NumberLines.read(path)
        return node_benchmark(
            members.line,
            members.rows_among(len(labels), "node"),
            numbered("node", len(labels), first=1, labels=labels, attributes=attributes),
            numbered("hyperedge", len(members.sizes), first=1),
        )
