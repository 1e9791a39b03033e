"""The timestamped simplices of Benson et al. (2018)."""

from pathlib import Path

import numpy as np

from hedgerow import Hypergraph

from ._layout import FolderLayout, distinct, numbered
from ._lines import NumberLines, check_length


class Simplices(FolderLayout):
    """A folder with NAME-nverts.txt, NAME-simplices.txt and, if there are times, NAME-times.txt."""

    pattern = "*-nverts.txt"

    def read_around(self, path: Path) -> Hypergraph:
        def beside(part: str) -> Path:
            return path.with_name(f"{path.name.removesuffix('nverts.txt')}{part}.txt")

        members = NumberLines.read(beside("simplices")).each(1).values
        sizes = NumberLines.read(path).each(1)
        check_length(beside("simplices"), len(members), path, sum(sizes.values.tolist()))
        sizes.rows_among(len(members) + 1, "size", first=0)
        attributes, notes = {}, []
        if beside("times").exists():
            attributes["time"] = NumberLines.read(beside("times")).each(1).values.astype(np.float64)
            check_length(beside("times"), len(attributes["time"]), path, len(sizes.values))
            notes.append("The hyperedges' 'time' is kept for splitting, and is not a feature.")
        nodes, node_index = distinct("node", members)
        return Hypergraph(
            np.repeat(sizes.line, sizes.values),
            node_index,
            nodes=nodes,
            hyperedges=numbered("hyperedge", len(sizes.values), first=1, attributes=attributes),
            metadata={"notes": notes},
        )
