"""The .content and .edges layout of Yang et al.'s line expansion."""

from pathlib import Path

import numpy as np

from hedgerow import HedgerowError, Hypergraph

from ._layout import FolderLayout, named, node_benchmark, numbered
from ._lines import NumberLines, read_lines


class ContentEdges(FolderLayout):
    """A folder with NAME.edges (node, hyperedge) and NAME.content (id, features, label)."""

    pattern = "*.edges"

    def read_around(self, path: Path) -> Hypergraph:
        pairs = NumberLines.read(path).each(2)
        hyperedges, hyperedge_index = np.unique(pairs.values[1::2], return_inverse=True)
        # Hyperedge ids continue after the nodes', and the rows of .content from there on are filler.
        count = int(hyperedges[0])
        members = pairs._replace(values=pairs.values[::2], line=pairs.line[::2])
        content = path.with_suffix(".content")
        try:
            rows = np.loadtxt(read_lines(content), ndmin=2)
        except ValueError as error:
            cause = str(error).split(";")[0]
            raise HedgerowError(f"{content} is not a table of numbers: {cause}. Correct the file.") from error
        rows = rows[np.argsort(rows[:, 0])][:count]
        if len(rows) != count or (rows[:, 0] != np.arange(count)).any() or not np.isfinite(rows).all():
            raise HedgerowError(
                f"{content} needs one row of finite numbers for each node from 0 to {count - 1}. "
                "Correct the file, or fetch it again."
            )
        labels = [f"{label:.15g}" for label in rows[:, -1]]
        return node_benchmark(
            hyperedge_index,
            members.rows_among(count, "node", first=0),
            numbered("node", count, features=rows[:, 1:-1], labels=labels),
            named("hyperedge", hyperedges),
        )
