"""What a PyTorch Geometric object holds beside its index. Each array is used, or is named as unused."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow import HedgerowError, Hypergraph, Level

from .._tensors import without_torch

_PARTS = {"train_mask": 0, "val_mask": 1, "valid_mask": 1, "test_mask": 2}


def index_name(source: Any) -> str:
    """The attribute in which an object holds its hyperedge index."""
    # HyperGraphData calls it edge_index. On any other object that is an ordinary graph's.
    is_hypergraph = any(kind.__name__ == "HyperGraphData" for kind in type(source).__mro__)
    return "edge_index" if is_hypergraph else "hyperedge_index"


class Contents:
    """An object's arrays, each until it is taken. A bare index has none."""

    def __init__(self, source: Any) -> None:
        name = index_name(source)
        self.index = without_torch(getattr(source, name, source))
        self.notes: list[str] = []
        held = _fields(source) if hasattr(source, name) else {}
        has_ordinary_edges = name != "edge_index" and held.get("edge_index") is not None
        self._prefixes = ("hyperedge",) if has_ordinary_edges else ("hyperedge", "edge")
        self.declared_nodes = int(held.get("num_nodes") or 0)
        self._arrays = {key: value for key, value in held.items() if key != name and _is_array(value)}

    @property
    def hyperedge_rows(self) -> int:
        """How many hyperedges its features or weights are for. Those with a row per incidence do not tell."""
        lengths = [np.shape(self._arrays[name])[0] for name in self._hyperedge_arrays("attr", "weight")]
        return max((length for length in lengths if length != np.shape(self.index)[1]), default=0)

    def take(self, name: str) -> Any:
        return without_torch(self._arrays.pop(name, None))

    def column(self, name: str, rows: int) -> Any:
        """An array that has one value in each of `rows` rows, if it has."""
        fits = name in self._arrays and np.shape(self._arrays[name]) in ((rows,), (rows, 1))
        return np.asarray(self.take(name)).reshape(rows) if fits else None

    def hyperedge_features(self, rows: int) -> Any:
        for name in self._hyperedge_arrays("attr"):
            if np.shape(self._arrays[name])[0] == rows:
                self.notes.append(f"Hyperedge features come from {name!r}.")
                return self.take(name)
        return None

    def with_weights(self, graph: Hypergraph) -> Hypergraph:
        levels: tuple[Level, ...] = ("hyperedge", "incidence")
        for name in self._hyperedge_arrays("weight"):
            for level in levels:
                if (weights := self.column(name, graph.count(level))) is not None:
                    if not np.isfinite(weights).all():
                        raise HedgerowError(f"{name!r} holds NaN or infinite values. Replace them with numbers.")
                    self.notes.append(f"{name!r} is the {level} feature 'weight'.")
                    return graph.replace(level, columns={"weight": weights.astype(np.float64)})
        return graph

    def with_split(self, graph: Hypergraph, labelled: Sequence[Level]) -> Hypergraph:
        """The masks are the split of the first labelled level that they fit, or else of the nodes."""
        levels: list[Level] = [*labelled, "node"]
        masks = {name: np.asarray(without_torch(self._arrays[name])) for name in _PARTS if name in self._arrays}
        for level in levels:
            if masks and all(_is_mask(mask, graph.count(level)) for mask in masks.values()):
                return graph.replace(level, split=self._split(masks, level, graph.count(level)))
        return graph

    def unused_notes(self) -> list[str]:
        names = ", ".join(f"{name!r} of shape {tuple(np.shape(value))}" for name, value in self._arrays.items())
        return [f"Not used, since it fits no feature, label or split: {names}."] if names else []

    def _split(self, masks: dict[str, Any], level: Level, count: int) -> Any:
        split = np.full(count, -1, np.int8)
        for name, mask in masks.items():
            del self._arrays[name]
            if mask.ndim == 2:
                self.notes.append(f"{name!r} holds {mask.shape[1]} splits, and only the first is used.")
            chosen = mask.reshape(count, -1)[:, 0].astype(bool)
            if (shared := chosen & ~np.isin(split, (-1, _PARTS[name]))).any():
                raise HedgerowError(f"{name!r} and another mask both hold {level} {shared.argmax()}. Keep it in one.")
            split[chosen] = _PARTS[name]
        self.notes.append(f"The {level}s' split is given by {', '.join(masks)}.")
        return split

    def _hyperedge_arrays(self, *kinds: str) -> list[str]:
        return [name for prefix in self._prefixes for kind in kinds if (name := f"{prefix}_{kind}") in self._arrays]


def _is_mask(values: Any, rows: int) -> bool:
    return values.ndim <= 2 and len(values) == rows and values.size > 0 and bool(np.isin(values, (0, 1)).all())


def _fields(source: Any) -> dict[str, Any]:
    if hasattr(source, "to_dict"):
        return dict(source.to_dict())
    return {name: getattr(source, name, None) for name in dir(source) if not name.startswith("_")}


def _is_array(value: Any) -> bool:
    if isinstance(value, list):
        value = np.array(value, object)
        return value.size > 0 and np.isscalar(value.flat[0])
    return bool(getattr(value, "shape", None))
