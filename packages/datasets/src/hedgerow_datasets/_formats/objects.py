"""Hypergraphs that are Python objects: collections of sets, and conversions to sets and tensors."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from hedgerow import Format, HedgerowError, IncidenceStore, Indices

from .._tables.options import FILE_OPTIONS, Options

if TYPE_CHECKING:
    from torch import Tensor

_GROUPS = (set, frozenset, list, tuple, range, np.ndarray)


class Sets(Format):
    """A list of hyperedges, each a set or list of node ids, or a dict of them by hyperedge id."""

    reads_files = False

    def recognises(self, source: Any) -> bool:
        return isinstance(source, list | tuple | Mapping)

    def read(self, source: Any, *, like: IncidenceStore | None = None, **options: Any) -> IncidenceStore:
        import attrs
        import pyarrow as pa

        from .._tables.assemble import from_table
        from .._tables.raw import RawTable
        from .._tables.sources import dtype_of

        groups = source if isinstance(source, Mapping) else dict(enumerate(source))
        for key, group in groups.items():
            if not isinstance(group, _GROUPS):
                raise HedgerowError(f"Hyperedge {key!r} is a {type(group).__name__}. Give a set or list of nodes.")
        if not groups:
            raise HedgerowError("There are no hyperedges. Give at least one.")
        chosen = Options.of(options, like, without=(*FILE_OPTIONS, "label", "hyperedge"))
        columns = {"node": pa.array(list(map(_members, groups.values())), pa.list_(pa.string()))}
        dtypes = {"node": dtype_of([member for group in groups.values() for member in group])}
        # A list's hyperedges need their positions as ids only where another table refers to them.
        if isinstance(source, Mapping) or chosen.hyperedges:
            columns["hyperedge"] = pa.array(list(map(str, groups)))
            dtypes["hyperedge"] = dtype_of(list(groups))
            chosen = attrs.evolve(chosen, hyperedge="hyperedge")
        table = RawTable("the hyperedges", columns, len(groups), dtypes=dtypes)
        graph = from_table(table, attrs.evolve(chosen, members="node"))
        # How sets were read says nothing about a later table.
        return attrs.evolve(graph, metadata={key: fact for key, fact in graph.metadata.items() if key != "reading"})


def _members(group: Any) -> list[str]:
    # A set's order changes from one process to the next.
    return sorted(map(str, group)) if isinstance(group, set | frozenset) else list(map(str, group))


def to_sets(store: IncidenceStore) -> list[set[Any]]:
    """The node ids in each hyperedge. A key of several columns is a tuple."""
    parts = list(store.ids("node").values())
    ids = list(parts[0]) if len(parts) == 1 else list(zip(*parts, strict=True))
    order, offsets = store.grouping("hyperedge")
    members: Indices = store.index("node")[order]
    return [{ids[node] for node in members[start:end]} for start, end in pairwise(offsets)]


def to_hyperedge_index(store: IncidenceStore) -> Tensor:
    """PyTorch Geometric's form: a row of node numbers above a row of hyperedge numbers."""
    import torch

    return torch.from_numpy(np.stack([store.index("node"), store.index("hyperedge")]).astype(np.int64))
