"""Hypergraphs that are Python objects: collections of sets, SciPy matrices and PyTorch Geometric's index."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from hedgerow import Format, HedgerowError, Hypergraph, IncidenceStore, Indices, Level, Table

from .._tables.options import FILE_OPTIONS, Options

if TYPE_CHECKING:
    from torch import Tensor

MAX_ISOLATED_ITEMS = 100_000_000
_GROUPS = (set, frozenset, list, tuple, range, np.ndarray)


class Sets(Format):
    """A list of hyperedges, each a set or list of node ids, or a dict of them by hyperedge id."""

    def recognises(self, source: Any) -> bool:
        return isinstance(source, list | tuple | Mapping)

    def read(self, source: Any, *, like: IncidenceStore | None = None, **options: Any) -> IncidenceStore:
        import attrs
        import pyarrow as pa

        from .._tables.assemble import from_table
        from .._tables.raw import RawTable

        groups = source if isinstance(source, Mapping) else dict(enumerate(source))
        for key, group in groups.items():
            if not isinstance(group, _GROUPS):
                raise HedgerowError(f"Hyperedge {key!r} is a {type(group).__name__}. Give a set or list of nodes.")
        if not groups:
            raise HedgerowError("There are no hyperedges. Give at least one.")
        chosen = Options.of(options, like, without=(*FILE_OPTIONS, "label", "hyperedge"))
        columns = {"node": pa.array(list(map(_members, groups.values())), pa.list_(pa.string()))}
        # A list's hyperedges need their positions as ids only where another table refers to them.
        if isinstance(source, Mapping) or chosen.hyperedges:
            columns["hyperedge"] = pa.array(list(map(str, groups)))
            chosen = attrs.evolve(chosen, hyperedge="hyperedge")
        graph = from_table(RawTable("the hyperedges", columns, len(groups)), attrs.evolve(chosen, members="node"))
        # How sets were read says nothing about a later table.
        return attrs.evolve(graph, metadata={key: fact for key, fact in graph.metadata.items() if key != "reading"})


def _members(group: Any) -> list[str]:
    # A set's order changes from one process to the next.
    return sorted(map(str, group)) if isinstance(group, set | frozenset) else list(map(str, group))


class _Numbered(Format):
    """Items are numbered from 0, so their features and labels are arrays in that order."""

    def read(
        self,
        source: Any,
        *,
        node_features: Any = None,
        hyperedge_features: Any = None,
        label: Any = None,
        node_label: Any = None,
        hyperedge_label: Any = None,
    ) -> IncidenceStore:
        from .._tables.feature_arrays import read_matrix

        graph = self.structure(source)
        features = {"node": getattr(source, "x", None) if node_features is None else node_features}
        features["hyperedge"] = hyperedge_features
        labels = {"node": node_label, "hyperedge": hyperedge_label, "incidence": label}
        nodes = len(source.x) if getattr(source, "x", None) is not None else graph.count("node")
        if node_label is None and getattr(getattr(source, "y", None), "shape", None) == (nodes,):
            labels["node"] = source.y
        level: Level
        for level in ("node", "hyperedge", "incidence"):
            matrix, classes = _plain(features.get(level)), _plain(labels[level])
            if classes is not None and np.ndim(classes) != 1:
                raise HedgerowError(f"The {level} labels must be an array with a value for each {level}.")
            matrix = None if matrix is None else read_matrix(matrix, f"{level}_features")[1]
            given = [np.shape(part)[0] for part in (matrix, classes) if part is not None]
            count = graph.count(level) if level == "incidence" else self.count(graph.count(level), given)
            graph = graph.replace(level, count=count, features=matrix, labels=classes)
        return graph

    def structure(self, source: Any) -> Hypergraph:
        raise NotImplementedError

    def count(self, in_structure: int, in_arrays: list[int]) -> int:
        return in_structure


class Scipy(_Numbered):
    """A sparse incidence matrix, with a row per node. Values other than 1 become the feature 'weight'."""

    def recognises(self, source: Any) -> bool:
        sparse = sys.modules.get("scipy.sparse")
        return sparse is not None and bool(sparse.issparse(source))

    def structure(self, source: Any) -> Hypergraph:
        by_hyperedge = source.tocsc(copy=True)
        by_hyperedge.sum_duplicates()
        by_hyperedge.eliminate_zeros()
        entries = by_hyperedge.tocoo()
        weights = entries.data.astype(np.float64)
        if not np.isfinite(weights).all():
            raise HedgerowError("The incidence matrix holds NaN or infinite values. Replace them with numbers.")
        columns = {} if (weights == 1).all() else {"weight": weights}
        return Hypergraph(
            entries.col,
            entries.row,
            nodes=Table(source.shape[0]),
            hyperedges=Table(source.shape[1]),
            incidences=Table(entries.nnz, columns=columns),
            metadata={"notes": ["The matrix's values are the incidence feature 'weight'."] if columns else []},
        )


class HyperedgeIndex(_Numbered):
    """PyTorch Geometric's two rows of node and hyperedge numbers, or an object that has them, with x and y."""

    def recognises(self, source: Any) -> bool:
        return _is_tensor(source) or isinstance(source, np.ndarray) or _index_of(source) is not source

    def structure(self, source: Any) -> Hypergraph:
        index = np.array(_plain(_index_of(source)))
        if index.ndim != 2 or len(index) != 2 or index.dtype.kind not in "iu":
            raise HedgerowError(
                f"A hyperedge_index has two rows of whole numbers, but this is {index.dtype} of shape "
                f"{index.shape}. If it is an incidence matrix, pass scipy.sparse.csr_array(matrix)."
            )
        if index.max(initial=0) > index.size + MAX_ISOLATED_ITEMS:
            raise HedgerowError(f"The hyperedge_index holds {index.max():,}. Number its items from 0, without gaps.")
        counts = index.max(axis=1, initial=-1) + 1
        return Hypergraph(index[1], index[0], nodes=Table(max(counts[0], getattr(source, "num_nodes", 0) or 0)))

    def count(self, in_structure: int, in_arrays: list[int]) -> int:
        """The index cannot show items at the end that have no incidence."""
        return max([in_structure, *in_arrays])


def _index_of(source: Any) -> Any:
    # HyperGraphData calls it edge_index. On any other object that is an ordinary graph's.
    name = "edge_index" if type(source).__name__ == "HyperGraphData" else "hyperedge_index"
    return getattr(source, name, source)


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _plain(value: Any) -> Any:
    return value.numpy(force=True) if _is_tensor(value) else value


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
