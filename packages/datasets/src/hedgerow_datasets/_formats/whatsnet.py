"""The layout of WHATsNet's hyperedge-dependent labels."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hedgerow import SPLITS, HedgerowError, Hypergraph, Table

from ._layout import FolderLayout, distinct, named
from ._lines import NumberLines, check_length, read_lines


class Whatsnet(FolderLayout):
    """A folder with hypergraph.txt, and a label for each member in hypergraph_pos.txt."""

    pattern = "hypergraph.txt"

    def read_around(self, path: Path) -> Hypergraph:
        keys, members = _read_keyed(path)
        label_keys, labels = _read_keyed(path.with_name("hypergraph_pos.txt"))
        check_length(labels.path, len(label_keys), path, len(keys))
        if (wrong := np.flatnonzero((labels.sizes != members.sizes) | (label_keys != keys))).size:
            raise labels.fault(wrong[0], f"the labels do not match the same line of {path.name}")
        nodes, node_index = distinct("node", members.values)
        split = _read_split(path, keys)
        incidences = Table(len(node_index), labels=labels.values, split=None if split is None else split[members.line])
        return Hypergraph(
            members.line, node_index, nodes=nodes, hyperedges=named("hyperedge", keys), incidences=incidences
        )


def _read_keyed(path: Path) -> tuple[NDArray[np.str_], NumberLines]:
    """Each line's key, which is its number from 0 unless it starts with a quoted one, and its numbers."""
    lines = read_lines(path)
    if not lines[0].startswith("'"):
        return np.arange(len(lines)).astype(str), NumberLines.parse(path, lines)
    keys, _, rests = zip(*(line.partition("\t") for line in lines), strict=True)
    return np.array([key.strip("'") for key in keys]), NumberLines.parse(path, rests)


def _read_split(path: Path, keys: NDArray[np.str_]) -> NDArray[np.int8] | None:
    row_of = {key: row for row, key in enumerate(keys.tolist())}
    split = np.zeros(len(keys), np.int8)
    for part in ("valid", "test"):
        listing = min(path.parent.glob(f"{part}_hindex*.txt"), default=None)
        if listing is None:
            continue
        for number, line in enumerate(read_lines(listing), 1):
            row = row_of.get(key := line.strip().strip("'"))
            if row is None or split[row] not in (0, SPLITS.index(part)):
                problem = f"is not in {path.name}" if row is None else "is also for validation"
                raise HedgerowError(f"{listing}, line {number}: hyperedge {key!r} {problem}. Remove the line.")
            split[row] = SPLITS.index(part)
    return split if split.any() else None
