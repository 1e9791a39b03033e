"""Hypergraphs whose items are numbered from 0: SciPy matrices, and PyTorch Geometric's index and objects."""

import sys
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow import LEVELS, Format, HedgerowError, Hypergraph, IncidenceStore, Level, Table

from .._tables.options import KEYED_BY
from .._tensors import is_tensor, without_torch
from ._geometric import Contents, index_name

MAX_ISOLATED_ITEMS = 100_000_000


@attrs.define
class Arrays:
    """The features and labels of each level, in the order of its numbers."""

    features: dict[Level, Any]
    labels: dict[Level, Any]

    def most_rows(self, level: Level) -> int:
        parts = (self.features.get(level), self.labels.get(level))
        return max((np.shape(part)[0] for part in parts if part is not None), default=0)


class _Numbered(Format):
    reads_files = False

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
        given = Arrays(
            {"node": _matrix(node_features, "node"), "hyperedge": _matrix(hyperedge_features, "hyperedge")},
            {"node": node_label, "hyperedge": hyperedge_label, "incidence": label},
        )
        given.labels = {level: _labels(values, level) for level, values in given.labels.items()}
        graph = self.read_structure(source, given)
        for level in LEVELS:
            graph = graph.replace(level, features=given.features.get(level), labels=given.labels[level])
        return attrs.evolve(graph, metadata={**graph.metadata, "python_types": _types(given.labels)})

    def read_structure(self, source: Any, given: Arrays) -> Hypergraph:
        """The hypergraph without features and labels. Those that the source has of its own join the `given`."""
        raise NotImplementedError


def _matrix(values: Any, level: Level) -> Any:
    from .._tables.feature_arrays import read_matrix

    return None if values is None else read_matrix(values, f"{level}_features")[1]


def _labels(values: Any, level: Level) -> Any:
    values = without_torch(values)
    if np.shape(values)[1:] == (1,):
        values = np.asarray(values)[:, 0]
    if values is not None and np.ndim(values) != 1:
        raise HedgerowError(f"The {level} labels must be an array with a value for each {level}.")
    return values


def _types(labels: Mapping[Level, Any]) -> dict[str, Any]:
    from .._tables.sources import dtype_of

    types: dict[str, Any] = {}
    for level in LEVELS:
        types[level] = {"ids": {side: {"dtype": "int64"} for side in KEYED_BY[level]}}
        if labels[level] is not None:
            types[level]["labels"] = {"dtype": dtype_of(labels[level])}
    return types


class Scipy(_Numbered):
    """A sparse incidence matrix, with a row per node. Values other than 1 become the feature 'weight'."""

    def recognises(self, source: Any) -> bool:
        sparse = sys.modules.get("scipy.sparse")
        return sparse is not None and bool(sparse.issparse(source))

    def read_structure(self, source: Any, given: Arrays) -> Hypergraph:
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
    """PyTorch Geometric's two rows of node and hyperedge numbers, or an object with them, features and masks."""

    def recognises(self, source: Any) -> bool:
        return is_tensor(source) or isinstance(source, np.ndarray) or hasattr(source, index_name(source))

    def read_structure(self, source: Any, given: Arrays) -> Hypergraph:
        contents = Contents(source)
        node, hyperedge = _checked(contents.index)
        if given.features["node"] is None:
            given.features["node"] = _matrix(contents.take("x"), "node")
        # The index cannot show items at the end that have no incidence.
        nodes = max(node.max(initial=-1) + 1, given.most_rows("node"), contents.declared_nodes)
        end = hyperedge.max(initial=-1) + 1
        # Some programs number hyperedges on from the nodes. Only arrays can show that the lower numbers exist.
        has_rows_from_0 = max(given.most_rows("hyperedge"), contents.hyperedge_rows) >= end
        first = 0 if has_rows_from_0 else int(hyperedge.min())
        hyperedges = max(end - first, given.most_rows("hyperedge"))
        if given.features["hyperedge"] is None:
            given.features["hyperedge"] = _matrix(contents.hyperedge_features(hyperedges), "hyperedge")
        if given.labels["node"] is None:
            given.labels["node"] = contents.column("y", nodes)

        ids = {"hyperedge": np.arange(first, first + hyperedges).astype(str)} if first else {}
        graph = Hypergraph(hyperedge - first, node, nodes=Table(nodes), hyperedges=Table(hyperedges, ids=ids))
        graph = contents.with_weights(graph)
        graph = contents.with_split(graph, [level for level in LEVELS if given.labels[level] is not None])
        notes = [f"The hyperedges are numbered from {first}, and keep those numbers."] if first else []
        if empty := np.count_nonzero(np.bincount(graph.hyperedge_index, minlength=hyperedges) == 0):
            notes.append(f"{empty:,} hyperedges have a number but no members. They are kept, empty.")
        warnings = contents.unused_notes()
        return attrs.evolve(graph, metadata={"notes": [*notes, *contents.notes, *warnings], "warnings": warnings})


def _checked(index: Any) -> Any:
    index = np.array(index)
    if index.ndim != 2 or len(index) != 2 or index.dtype.kind not in "iu":
        raise HedgerowError(
            f"A hyperedge_index has two rows of whole numbers, but this is {index.dtype} of shape "
            f"{index.shape}. If it is an incidence matrix, pass scipy.sparse.csr_array(matrix)."
        )
    if index.min(initial=0) < 0:
        raise HedgerowError(f"The hyperedge_index holds {index.min():,}. Number its items from 0 up.")
    if index.max(initial=0) > index.size + MAX_ISOLATED_ITEMS:
        raise HedgerowError(f"The hyperedge_index holds {index.max():,}. Number its items from 0, without gaps.")
    return index.astype(np.int64)
