"""HMP's presets: Hedgerow's default, and the settings that its authors published."""

import math
from typing import Any

import hedgerow
from hedgerow import IncidenceStore, Level

from .protocols import dataset_name, made_node_width

# Among fewer features than this, one that is dropped has no others to stand in for it.
_WIDE = 32

_COLUMNS = "heads", "head_width", "layers", "dropout", "input_dropout"
_VIRTUAL = "virtual_node_incidences", "virtual_hyperedge_incidences"
_PUBLISHED = {
    "cora": (6, 36, 4, 0.73, 0.79, True, False),
    "citeseer": (5, 21, 1, 0.76, 0.62, True, True),
    "pubmed": (1, 9, 2, 0.06, 0.26, True, True),
    "cora-ca": (3, 35, 2, 0.66, 0.75, True, False),
    "dblp-ca": (1, 39, 10, 0.78, 0.36, True, False),
    "modelnet40": (6, 26, 1, 0.72, 0.28, True, True),
    "ntu2012": (7, 61, 1, 0.80, 0.18, True, False),
    "congress": (6, 12, 8, 0.61, 0.68, True, True),
    "walmart": (6, 17, 10, 0.31, 0.09, True, True),
    "house": (7, 37, 8, 0.21, 0.45, True, False),
    "senate": (5, 58, 10, 0.74, 0.51, True, False),
    "20newsgroups": (6, 8, 3, 0.67, 0.32, True, False),
    "yelp": (2, 10, 4, 0.59, 0.30, True, False),
    "coauth-dblp": (4, 34, 5, 0.07, 0.12, True, False),
    "coauth-aminer": (5, 13, 1, 0.06, 0.07, True, False),
    "email-enron": (7, 11, 3, 0.03, 0.0, False, True),
    "email-eu": (6, 13, 2, 0.02, 0.03, False, False),
    "stack-biology": (6, 16, 5, 0.04, 0.11, True, False),
    "stack-physics": (5, 14, 9, 0.0, 0.03, False, True),
}


def paper(store: IncidenceStore, level: Level) -> dict[str, Any]:
    """The published protocol for the level, with the published sizes where the dataset has them."""
    name = dataset_name(store)
    settings: dict[str, Any] = {"lr": 1e-3, "epochs": 500, "patience": 200 if name == "modelnet40" else 0}
    if level == "incidence":
        settings |= {
            "epochs": 10_000,
            "patience": 1_000,
            "task.balance": True,
            "transforms": ("random-walk", "within-order"),
            "within-order.eigenvector": "unweighted",
        }
    if "chain_length" in store.metadata:
        layers = 2 * store.metadata["chain_length"] - 1
        settings |= {"epochs": 1_000, **dict(zip(_COLUMNS, (1, 64, layers, 0.0, 0.0), strict=True))}
    elif name in _PUBLISHED:
        settings |= zip((*_COLUMNS, *_VIRTUAL), _PUBLISHED[name], strict=True)
    return settings


def default(store: IncidenceStore, level: Level) -> dict[str, Any]:
    """Structure and known labels as inputs. It follows the shape of the data, and never a dataset's name."""
    settings: dict[str, Any] = {
        "transforms": ("sizes", *({"within-order"} & hedgerow.plugins("transforms").keys()), "known-labels"),
        # A virtual incidence is one exchange further from the neighbours than a real one.
        "layers": 2 if level == "incidence" else 3,
        "feed_forward": True,
        "input_dropout": 0.0,
        "dropout": 0.05,
        "optimizer": "muon",
        "lr": 0.015,
        "schedule": "cosine",
        "epochs": 150,
        "validate_every": 5,
    }
    nodes = store.table("node")
    if level == "hyperedge" and nodes.features is None and not nodes.columns:
        # Who its members are is all that there is to know about such a hyperedge.
        settings |= {"transforms": (*settings["transforms"], "node-identity"), "input_dropout": 0.2, "dropout": 0.15}
    return settings | _against_memorising(store, level)


def _against_memorising(store: IncidenceStore, level: Level) -> dict[str, Any]:
    """Wide features tell items apart, so their labels can be learned by heart, the sooner the fewer they are."""
    matrices = [x for at in hedgerow.LEVELS if (x := store.table(at).features) is not None]
    width = made_node_width(store) + sum(x.shape[1] for x in matrices)
    if width < _WIDE:
        return {}
    labels = store.table(level).labels
    labelled = store.count(level) if labels is None else int((labels.codes >= 0).sum())
    scarcity = min(0.8, max(0.0, 0.4 * math.log10(300 * width / max(labelled, 1))))
    # A bag of words bears losing most of its entries, and a dense vector does not.
    if any(hasattr(x, "nnz") for x in matrices):
        return {"input_dropout": round(scarcity, 2), "dropout": round(0.05 + scarcity / 2, 2)}
    dropout = round(max(0.3, 0.05 + scarcity), 2)
    # The best epoch then comes long before the learning rate has fallen, and averaging stands in for that fall.
    return {"input_dropout": 0.15, "dropout": dropout, "averaging": 0.9, "patience": 40}
