"""Hedgerow's own presets. They follow the shape of the data, and never a dataset's name."""

import math

import hedgerow
from hedgerow import LEVELS, IncidenceStore, Level, kind_of

from .preset import Flat, Preset, made_node_width, stores_node_features

# Among fewer features than this, one that is dropped has no others to make up for it.
_WIDE = 32
_WIDTH_OF_A_TEXT = 2000
# In incidences.
_SMALL, _MOST_IN_MEMORY = 20_000, 2**22
_MANY_LABELS = 60_000
_FANOUT = {"node": (6, 3, -1), "hyperedge": (16, -1), "incidence": (2, -1)}
# Every label teaches in every step, so it learns and memorises sooner.
_WITH_CLOCK = {"lr": 0.025, "weight_decay": 1e-3}
_LEAST_RATES_WITH_CLOCK = {"dropout": 0.15, "input_dropout": 0.2}


def _hmp_rule(settings: Flat, store: IncidenceStore, level: Level) -> Flat:
    inputs, rates = _inputs(settings, store, level), _against_memorising(store, level)
    if level == "hyperedge" and not stores_node_features(store):
        # Who its members are is all that there is to know about such a hyperedge.
        rates = {"input_dropout": 0.2, "dropout": 0.15} | rates
    timed_rates = {key: max(rate, rates.get(key, 0)) for key, rate in _LEAST_RATES_WITH_CLOCK.items()}
    return inputs | rates | _steps(store, level) | {"with_clock": inputs["with_clock"] | _WITH_CLOCK | timed_rates}


def _inputs(settings: Flat, store: IncidenceStore, level: Level) -> Flat:
    """These are made in memory. Under a clock, a node's past stands in for its place in the whole."""
    if store.count("incidence") > _MOST_IN_MEMORY:
        wanted = []
    elif level == "incidence":
        wanted = ["label-counts", "label-factors"]
    elif level == "node" and _has_node_matrix(store):  # a bag of hyperedges adds nothing to it
        wanted = ["label-counts", "spectral"]
    else:
        wanted = ["label-counts", "memberships", "spectral"]
    names = (*settings["transforms"], *(name for name in wanted if name in hedgerow.plugins("transforms")))
    return {"transforms": names, "with_clock": {"transforms": tuple(name for name in names if name != "spectral")}}


def _steps(store: IncidenceStore, level: Level) -> Flat:
    """Counts already hold what lies further off, so samples can be shallow. More labels get more and smaller steps.

    Nodes' feature matrices gain from whole neighbourhoods, though, and a small hypergraph affords those too.
    Data beyond memory is sampled as the plan sees fit, and estimators would see only a small part of it.
    """
    if store.count("incidence") > _MOST_IN_MEMORY:
        return {"layers": 2 if level == "incidence" else 3, "blend": (), "validate_every": 5}
    if level == "node" and (store.count("incidence") <= _SMALL or _has_node_matrix(store)):
        return {"layers": 3}
    growth = min(3, max(1, _labelled(store, level) / _MANY_LABELS) ** 0.5)
    steps = {"epochs": 50 * round(3 * growth), "batch_share": round(0.04 / growth**2, 4), "fanout": _FANOUT[level]}
    return steps | ({"validate_every": 25} if store.count("incidence") > _SMALL else {})


def _against_memorising(store: IncidenceStore, level: Level) -> Flat:
    """Wide features tell items apart, so their labels can be learned by heart, the sooner the fewer they are."""
    matrices = [x for at in LEVELS if (x := store.table(at).features) is not None]
    texts = sum(kind_of(column) == "text" for at in LEVELS for column in store.table(at).columns.values())
    width = made_node_width(store) + sum(x.shape[1] for x in matrices) + _WIDTH_OF_A_TEXT * texts
    if width < _WIDE:
        return {}
    scarcity = min(0.8, max(0.0, 0.4 * math.log10(300 * width / max(_labelled(store, level), 1))))
    # A bag of words bears losing most of its entries, and a dense vector does not.
    if texts or any(hasattr(x, "nnz") for x in matrices):
        return {"input_dropout": round(scarcity, 2), "dropout": round(0.05 + scarcity / 2, 2)}
    dropout = round(max(0.3, 0.05 + scarcity), 2)
    # The best epoch then comes long before the learning rate has fallen, and averaging makes up for that fall.
    return {"input_dropout": 0.15, "dropout": dropout, "averaging": 0.9, "patience": 40}


def _has_node_matrix(store: IncidenceStore) -> bool:
    return store.table("node").features is not None or made_node_width(store) > 0


def _labelled(store: IncidenceStore, level: Level) -> int:
    labels = store.table(level).labels
    return store.count(level) if labels is None else int((labels.codes >= 0).sum())


def _edge_dependent(*positions: str, **settings: float) -> Preset:
    shape = {"transforms": ("sizes", *positions), "width": 64, "dropout": 0.1, **settings}
    return Preset(_QUICK | shape, if_featureless=("node-identity",), if_installed=positions)


_QUICK: Flat = {"lr": 3e-3, "epochs": 300, "patience": 100, "schedule": "cosine", "transforms": ()}
ESTIMATORS = ("linear", "trees")
_COUNTED = ("sizes", "within-order", "known-labels")
_ESTIMATOR = Preset({"transforms": _COUNTED}, if_featureless=(), if_installed=("within-order",), rule=_inputs)

# For every model that is not in the table.
USUAL = Preset(_QUICK)
DEFAULT = {
    "hmp": Preset(
        {
            "transforms": _COUNTED,
            "blend": ESTIMATORS,
            "layers": 2,
            "feed_forward": True,
            "input_dropout": 0.0,
            "dropout": 0.05,
            "optimizer": "muon",
            "lr": 0.015,
            "schedule": "cosine",
            "epochs": 150,
            "validate_every": 10,
        },
        if_featureless=(),
        if_installed=("within-order",),
        rule=_hmp_rule,
    ),
    # Labels of hyperedges and incidences are mostly wanted for new hyperedges, which encodings would rule out.
    "hypergt": Preset(_QUICK | {"encodings": "none"}, by_level={"node": {"encodings": "both"}}),
    # It drops out four times in each half-layer, so at the published rate it learns slowly.
    "alldeepsets": Preset(_QUICK | {"dropout": 0.2}),
    "mlp": Preset(_QUICK, if_featureless=("node-identity",)),
    **dict.fromkeys(ESTIMATORS, _ESTIMATOR),
    "conhd": _edge_dependent("within-order", input_dropout=0.1),
    "whatsnet": _edge_dependent("within-order"),
    "hst": _edge_dependent(),
    "hat": _edge_dependent(),
    "hnn": _edge_dependent(),
}
