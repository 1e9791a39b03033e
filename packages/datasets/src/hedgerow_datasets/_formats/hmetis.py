"""The input files of the hMETIS partitioner."""

from itertools import dropwhile, islice
from pathlib import Path

import numpy as np

from hedgerow import Format, Hypergraph, IncidenceStore

from ._layout import numbered
from ._lines import NumberLines, read_lines

MAX_ISOLATED_NODES = 10_000_000


class Hmetis(Format):
    """An .hgr file. The weights of hyperedges and nodes become the feature 'weight'."""

    suffixes = (".hgr", ".hmetis")

    def read(self, source: Path) -> IncidenceStore:
        lines = _without_comments(read_lines(source))
        numbers = NumberLines.parse(source, list(lines.values()) or [""], list(lines))
        header = numbers.values[numbers.line == 0].tolist()
        if len(header) not in (2, 3) or min(header) < 0 or header[2:] not in ([], [0], [1], [10], [11]):
            raise numbers.fault(0, "the header must be 'hyperedges nodes', and may end with 1, 10 or 11")
        hyperedges, nodes, code = [*header, 0][:3]
        has_hyperedge_weights, has_node_weights = code in (1, 11), code in (10, 11)
        if nodes > len(numbers.values) + MAX_ISOLATED_NODES:
            raise numbers.fault(0, f"over {MAX_ISOLATED_NODES:,} of the {nodes:,} nodes are in no hyperedge")
        expected = hyperedges + (nodes if has_node_weights else 0)
        if numbers.sizes[1 + expected :].any():  # A blank line is an empty hyperedge only where the count needs it.
            lines = {number: line for number, line in lines.items() if line.strip()}
            numbers = NumberLines.parse(source, list(lines.values()), list(lines))
        else:
            lines = dict(islice(lines.items(), 1 + expected))
        if len(lines) - 1 != expected:
            raise numbers.fault(0, f"the header calls for {expected:,} more lines, but {len(lines) - 1:,} follow")

        members = numbers.lines_between(1, 1 + hyperedges)
        weights = {}
        if has_hyperedge_weights:
            if not members.sizes.all():
                raise members.fault(members.sizes.argmin(), "the hyperedge has no weight")
            is_weight = np.diff(members.line, prepend=-1) > 0
            weights["hyperedge"] = members.values[is_weight]
            members = members._replace(values=members.values[~is_weight], line=members.line[~is_weight])
        if has_node_weights:
            weights["node"] = numbers.lines_between(1 + hyperedges, len(lines)).each(1).values
        columns = {side: {"weight": values.astype(np.float64)} for side, values in weights.items()}
        notes = [f"{side.capitalize()} features, as numbers: 'weight'." for side in weights]
        return Hypergraph(
            members.line,
            members.rows_among(nodes, "node"),
            nodes=numbered("node", nodes, first=1, columns=columns.get("node", {})),
            hyperedges=numbered("hyperedge", hyperedges, first=1, columns=columns.get("hyperedge", {})),
            metadata={"name": source.stem, "notes": notes},
        )


def _without_comments(lines: list[str]) -> dict[int, str]:
    """The lines from the header on, by their numbers."""
    kept = ((n, line.partition("%")[0]) for n, line in enumerate(lines, 1) if not line.lstrip().startswith("%"))
    return dict(dropwhile(lambda pair: not pair[1].strip(), kept))
