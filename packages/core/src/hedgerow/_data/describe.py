"""Facts about a hypergraph, for `hedgerow info`."""

from typing import Any

import numpy as np

from .formats import load
from .splits import given_split
from .store import IncidenceStore
from .structure import member_set_keys
from .table import LEVELS, SPLITS, Categorical, Indices, Level

# The clique expansion is built a few rows at a time, with at most about this many entries.
_PAIRS_PER_CHUNK = 2**24


def describe(data: Any, **options: Any) -> dict[str, Any]:
    """Counts, distributions, irregularities, labels and splits, as JSON data."""
    store = load(data, **options)
    sizes, degrees = store.grouping("hyperedge").sizes, store.grouping("node").sizes
    stride = max(store.count("node"), 1)
    pairs, listings = np.unique(
        store.index("hyperedge").astype(np.int64) * stride + store.index("node"), return_counts=True
    )
    hyperedge, node = np.divmod(pairs, stride)
    member_sets = member_set_keys(hyperedge, node, len(sizes))
    node_labels = store.table("node").labels
    return {
        "name": store.metadata.get("name"),
        **{f"{level}s": store.count(level) for level in LEVELS},
        "hyperedge_sizes": _distribution(sizes),
        "node_degrees": _distribution(degrees),
        "repeats": len(np.unique(hyperedge[listings > 1])),
        "duplicates": len(sizes) - len(np.unique(member_sets)),
        "singletons": int((np.bincount(hyperedge) == 1).sum()),
        "empty_hyperedges": int((sizes == 0).sum()),
        "isolated_nodes": int((degrees == 0).sum()),
        "features": {level: x.shape[1] for level in LEVELS if (x := store.table(level).features) is not None},
        "columns": {level: list(columns) for level in LEVELS if (columns := store.table(level).columns)},
        "labels": {level: _labels(store, level) for level in store.labelled_levels()},
        "homophily": None if node_labels is None else _homophily(hyperedge, node, node_labels),
        "notes": list(store.metadata.get("notes", ())),
    }


def _distribution(values: Indices) -> dict[str, float]:
    if not len(values):
        return {}
    least, median, high, most = np.quantile(values, [0, 0.5, 0.99, 1], method="lower").tolist()
    return {"min": least, "median": median, "mean": float(values.mean()), "p99": high, "max": most}


def _labels(store: IncidenceStore, level: Level) -> dict[str, Any]:
    table, split = store.table(level), given_split(store, level)
    assert table.labels is not None
    known = table.labels.codes >= 0
    counts = np.bincount(table.labels.codes[known], minlength=len(table.labels.categories))
    return {
        "name": table.label_name,
        "classes": {
            table.labels.categories[c]: int(counts[c]) for c in np.argsort(-counts, kind="stable") if counts[c]
        },
        "unlabelled": int((~known).sum()),
        "split": None if split is None else {name: int((split[known] == i).sum()) for i, name in enumerate(SPLITS)},
    }


def _homophily(hyperedge: Indices, node: Indices, labels: Categorical) -> float | None:
    """The mean share of a labelled node's labelled neighbours, itself included, that have its label."""
    from scipy.sparse import csr_array

    labelled = np.flatnonzero(labels.codes >= 0)
    if not len(labelled):
        return None
    shape = len(labels), hyperedge.max(initial=0) + 1
    member = csr_array((np.ones(len(node), bool), (node, hyperedge)), shape=shape)[labelled]
    members, codes = member.T.tocsr(), labels.codes[labelled]
    chunk = np.cumsum(np.minimum(member @ np.diff(members.indptr), len(codes))) // _PAIRS_PER_CHUNK
    shares = []
    for rows in np.split(np.arange(len(codes)), np.flatnonzero(np.diff(chunk)) + 1):
        own, other = (member[rows] @ members).tocoo().coords
        alike, around = (np.bincount(own, w, len(rows)) for w in (codes[rows][own] == codes[other], None))
        shares.append(np.where(around > 0, alike / np.maximum(around, 1), 1))
    return float(np.concatenate(shares).mean())
