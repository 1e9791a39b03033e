"""HyperGCN's three pickles, read without letting them run code."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hedgerow import HedgerowError, Hypergraph, Indices, Matrix

from ._layout import FolderLayout, named, node_benchmark, numbered
from ._lines import check_length

T = TypeVar("T")


class HyperGcn(FolderLayout):
    """A folder with hypergraph.pickle, features.pickle and labels.pickle."""

    pattern = "hypergraph.pickle"

    def read_around(self, path: Path) -> Hypergraph:
        labels_path, features_path = path.with_name("labels.pickle"), path.with_name("features.pickle")
        labels = _unpickle(labels_path, lambda labels: np.fromiter(labels, np.int64))
        features = _unpickle(features_path, _as_matrix)
        check_length(features_path, features.shape[0], labels_path, len(labels))
        keys, hyperedge_index, node_index = _unpickle(path, _as_incidences)
        if (unknown := node_index[(node_index < 0) | (node_index >= len(labels))]).size:
            raise HedgerowError(
                f"{path} names node {unknown[0]}, but {labels_path.name} has only {len(labels)} nodes. "
                "Use files of the same dataset."
            )
        nodes = numbered("node", len(labels), features=features, labels=labels)
        return node_benchmark(hyperedge_index, node_index, nodes, named("hyperedge", keys))


class _MatrixState:
    """Stands in for SciPy's CSR matrix, and only receives its fields."""


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # NumPy has moved its rebuilding functions between private modules, so ask its objects for them.
        allowed = {
            "scipy.sparse.csr.csr_matrix": _MatrixState,
            "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
            "numpy.core.multiarray.scalar": np.int32(0).__reduce__()[0],
            "numpy.ndarray": np.ndarray,
            "numpy.dtype": np.dtype,
            "builtins.set": set,
            "__builtin__.set": set,
        }
        found = allowed.get(f"{module.replace('._', '.')}.{name}")
        if found is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return found


def _unpickle(path: Path, convert: Callable[[Any], T]) -> T:
    with path.open("rb") as file:
        try:
            return convert(_DataUnpickler(file, encoding="latin1").load())
        except Exception as error:  # A damaged pickle can raise anything.
            raise HedgerowError(f"{path} is not a HyperGCN pickle: {error}. Fetch it again.") from error


def _as_matrix(features: Any) -> "Matrix":
    from scipy.sparse import csr_array

    if not isinstance(features, _MatrixState):
        return np.asarray(features, np.float32)
    state = vars(features)
    matrix = csr_array((state["data"], state["indices"], state["indptr"]), shape=state["_shape"])
    matrix.check_format()
    return matrix


def _as_incidences(members: Any) -> tuple[list[str], Indices, Indices]:
    sizes = np.fromiter(map(len, members.values()), np.int64)
    nodes = np.fromiter((node for group in members.values() for node in group), np.int64)
    return [str(key) for key in members], np.repeat(np.arange(len(sizes)), sizes), nodes
