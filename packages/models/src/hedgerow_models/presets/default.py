"""Hedgerow's own presets. They follow the shape of the data, and never a dataset's name."""

import math

from hedgerow import LEVELS, IncidenceStore, Level

from .preset import Flat, Preset, made_node_width, stores_node_features

# Among fewer features than this, one that is dropped has no others to make up for it.
_WIDE = 32


def _hmp_rule(settings: Flat, store: IncidenceStore, level: Level) -> Flat:
    changes: Flat = {}
    if level == "hyperedge" and not stores_node_features(store):
        # Who its members are is all that there is to know about such a hyperedge.
        changes = {"transforms": (*settings["transforms"], "node-identity"), "input_dropout": 0.2, "dropout": 0.15}
    rates = _against_memorising(store, level)
    return changes | rates | {"with_clock": _with_clock(settings, rates)}


def _with_clock(settings: Flat, rates: Flat) -> Flat:
    """Every label teaches in every step, so it learns and memorises sooner. A node's past stands in for its id."""
    least = {"dropout": 0.3, "input_dropout": 0.05}
    dropouts = {key: max(rate, rates.get(key, 0)) for key, rate in least.items()}
    return {"transforms": settings["transforms"], "epochs": 80, "lr": 0.025, **dropouts}


def _against_memorising(store: IncidenceStore, level: Level) -> Flat:
    """Wide features tell items apart, so their labels can be learned by heart, the sooner the fewer they are."""
    matrices = [x for at in LEVELS if (x := store.table(at).features) is not None]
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
    # The best epoch then comes long before the learning rate has fallen, and averaging makes up for that fall.
    return {"input_dropout": 0.15, "dropout": dropout, "averaging": 0.9, "patience": 40}


def _edge_dependent(*positions: str, **settings: float) -> Preset:
    shape = {"transforms": ("sizes", *positions), "width": 64, "dropout": 0.1, **settings}
    return Preset(_QUICK | shape, if_featureless=("node-identity",), if_installed=positions)


_QUICK: Flat = {"lr": 3e-3, "epochs": 300, "patience": 100, "schedule": "cosine", "transforms": ()}

# For every model that is not in the table.
USUAL = Preset(_QUICK)
DEFAULT = {
    "hmp": Preset(
        {
            "transforms": ("sizes", "within-order", "known-labels"),
            "layers": 3,
            "feed_forward": True,
            "input_dropout": 0.0,
            "dropout": 0.05,
            "optimizer": "muon",
            "lr": 0.015,
            "schedule": "cosine",
            "epochs": 150,
            "validate_every": 5,
        },
        if_featureless=(),
        if_installed=("within-order",),
        # A real incidence is one exchange nearer to the neighbours than a virtual one.
        by_level={"incidence": {"layers": 2}},
        rule=_hmp_rule,
    ),
    # Labels of hyperedges and incidences are mostly wanted for new hyperedges, which encodings would rule out.
    "hypergt": Preset(_QUICK | {"encodings": "none"}, by_level={"node": {"encodings": "both"}}),
    # It drops out four times in each half-layer, so at the published rate it learns slowly.
    "alldeepsets": Preset(_QUICK | {"dropout": 0.2}),
    "mlp": Preset(_QUICK, if_featureless=("node-identity",)),
    "conhd": _edge_dependent("within-order", input_dropout=0.1),
    "whatsnet": _edge_dependent("within-order"),
    "hst": _edge_dependent(),
    "hat": _edge_dependent(),
    "hnn": _edge_dependent(),
}
