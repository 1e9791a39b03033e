"""Facts about a hypergraph, for `hedgerow info`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .chunks import chunks, tally
from .formats import load
from .hashing import member_set_keys
from .relations import Relations
from .splits import given_split
from .store import IncidenceStore
from .table import LEVELS, SPLITS, Categorical, Indices, Level

# The clique expansion is built a few rows at a time, with at most about this many entries.
_PAIRS_PER_CHUNK = 2**23


class _Members(NamedTuple):
    """The distinct members of a stretch of hyperedges, which it numbers from 0, and how often each is listed."""

    hyperedges: int
    hyperedge: Indices
    node: Indices
    listings: Indices


def describe(data: Any, **options: Any) -> dict[str, Any]:
    """Counts, distributions, irregularities, labels and splits, as JSON data."""
    store = load(data, **options)
    sizes, degrees = store.grouping("hyperedge").sizes, store.grouping("node").sizes
    node_labels, relations = store.table("node").labels, Relations(store)
    main = relations.main_part()
    return {
        "name": store.metadata.get("name"),
        **{f"{level}s": store.count(level) for level in LEVELS},
        "relations": {key: {f"{at}s": int(relations.holds(key, at).sum()) for at in LEVELS} for key in relations.keys},
        "hyperedge_sizes": _distribution(sizes),
        "node_degrees": _distribution(degrees),
        **_irregularities(store),
        "empty_hyperedges": int((sizes == 0).sum()),
        "isolated_nodes": int((degrees == 0).sum()),
        "features": {level: x.shape[1] for level in LEVELS if (x := store.table(level).features) is not None},
        "columns": {level: list(columns) for level in LEVELS if (columns := main.table(level).columns)},
        "labels": {level: _labels(main, level) for level in store.labelled_levels()},
        "homophily": None if node_labels is None else _homophily(store, node_labels),
        "notes": list(store.metadata.get("notes", ())),
    }


def _members(store: IncidenceStore) -> Iterator[_Members]:
    grouping, stride = store.grouping("hyperedge"), max(store.count("node"), 1)
    for stretch in grouping.stretches():
        part = grouping.within(stretch)
        pairs = np.repeat(np.arange(len(stretch)) * stride, part.sizes) + store.index("node")[part.order]
        pairs, listings = np.unique(pairs, return_counts=True)
        yield _Members(len(stretch), pairs // stride, pairs % stride, listings)


def _irregularities(store: IncidenceStore) -> dict[str, int]:
    keys, repeats, singletons = [], 0, 0
    for count, hyperedge, node, listings in _members(store):
        keys.append(member_set_keys(hyperedge, node, count))
        repeats += len(np.unique(hyperedge[listings > 1]))
        singletons += int((np.bincount(hyperedge) == 1).sum())
    member_sets = np.sort(np.concatenate(keys))
    return {
        "repeats": repeats,
        "duplicates": int((member_sets[1:] == member_sets[:-1]).sum()),
        "singletons": singletons,
    }


def _distribution(values: Indices) -> dict[str, float]:
    if not len(values):
        return {}
    least, median, high, most = np.quantile(values, [0, 0.5, 0.99, 1], method="lower").tolist()
    return {"min": least, "median": median, "mean": float(values.mean()), "p99": high, "max": most}


def _labels(store: IncidenceStore, level: Level) -> dict[str, Any]:
    table, split = store.table(level), given_split(store, level)
    assert table.labels is not None
    codes, known = table.labels.codes, table.labels.codes >= 0
    counts = tally((codes[chunk] for chunk in chunks(len(codes))), len(table.labels.categories))
    return {
        "name": table.label_name,
        "classes": {
            table.labels.categories[c]: int(counts[c]) for c in np.argsort(-counts, kind="stable") if counts[c]
        },
        "unlabelled": int((~known).sum()),
        "split": None if split is None else {name: int((split[known] == i).sum()) for i, name in enumerate(SPLITS)},
    }


def _homophily(store: IncidenceStore, labels: Categorical) -> float | None:
    """The mean share of a labelled node's labelled neighbours, itself included, that have its label."""
    from scipy.sparse import csr_array, vstack

    labelled = np.flatnonzero(labels.codes >= 0)
    if not len(labelled):
        return None
    blocks, dtype = [], np.int32 if len(labels) < 2**31 else np.int64  # SciPy keeps the width that it is given.
    for count, hyperedge, node, _ in _members(store):
        entries = np.ones(len(node), bool), (hyperedge.astype(dtype), node.astype(dtype))
        blocks.append(csr_array(entries, shape=(count, len(labels)))[:, labelled])
    members, codes = vstack(blocks, "csr"), labels.codes[labelled]
    del blocks
    member = members.T.tocsr()
    sizes = np.diff(members.indptr).astype(np.int64)
    reach = np.concatenate([member[rows] @ sizes for rows in chunks(len(codes))])
    chunk = np.cumsum(np.minimum(reach, len(codes))) // _PAIRS_PER_CHUNK
    shares = []
    for rows in np.split(np.arange(len(codes)), np.flatnonzero(np.diff(chunk)) + 1):
        own, other = (member[rows] @ members).tocoo().coords
        alike, around = (np.bincount(own, w, len(rows)) for w in (codes[rows][own] == codes[other], None))
        shares.append(np.where(around > 0, alike / np.maximum(around, 1), 1))
    return float(np.concatenate(shares).mean())
