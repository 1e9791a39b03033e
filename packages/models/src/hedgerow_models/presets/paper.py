"""The protocols that the models' authors published."""

import math
from collections.abc import Mapping

from hedgerow import IncidenceStore, Level

from . import published
from .preset import Flat, Preset

_ALLSET: Flat = {"lr": 1e-3, "epochs": 500, "transforms": ()}
_CHAINS: Flat = {"width": 64, "dropout": 0.0, "epochs": 1_000, "patience": 0}
_ONE_HEAD: Flat = {"heads": 1}
_NO_INPUT_DROPOUT: Flat = {"input_dropout": 0.0}
_JOINED: Flat = {"readout": "join", "readout.hidden": False}
# Choe et al. give four more walk features to the models that have no positional encoding.
_WALKS: Flat = {"transforms": ("random-walk",), "random-walk.width": 48}
_POSITIONS: Flat = {"transforms": ("within-order",), "random-walk.width": 44}
_WHATSNET: Flat = {
    "transforms": (),
    "shares": (0.6, 0.2, 0.2),
    "validate_every": 5,
    "patience": 30,
    "fine_tune": True,
    "random-walk.width": 48,
    "within-order.eigenvector": "unweighted",
}


def _hmp_chain_layers(settings: Flat, store: IncidenceStore, level: Level) -> Flat:
    return {"layers": 2 * store.metadata["chain_length"] - 1} if "chain_length" in store.metadata else {}


def _sampling(settings: Flat, store: IncidenceStore, level: Level) -> Flat:
    """A hyperedge brings all its members, and an epoch passes over the training hyperedges."""
    steps = math.ceil(settings["shares"][0] * store.count("hyperedge") / settings["batch_size"])
    return {"fanout": (settings["fanout"], 0) * settings["layers"], "steps_per_epoch": steps}


def _comparison(
    settings: Flat, by_dataset: Mapping[str, Flat] | None = None, chains: Flat | None = None, readout: Flat = _JOINED
) -> Preset:
    """AllSet's protocol, with the inputs of Choe et al. for incidence labels."""
    return Preset(
        _ALLSET | settings,
        by_dataset=by_dataset or {},
        by_level={"incidence": _WALKS | readout},
        on_hyperchains=_CHAINS | _NO_INPUT_DROPOUT | (chains or {}),
    )


def _edge_dependent(settings: Flat, chains: Flat, incidences: Flat, by_dataset: Mapping[str, Flat]) -> Preset:
    """WHATsNet's protocol for incidence labels, on samples if any are published, and AllSet's for the others."""
    commonest = {"epochs": 100, "layers": 1, "batch_size": 128, "lr": 1e-3, "fanout": 40} if by_dataset else {}
    return Preset(
        _ALLSET | {"dropout": 0.5} | settings,
        if_featureless=("node-identity",),
        if_installed=("within-order",),
        on_hyperchains=_CHAINS | chains,
        for_incidences=Preset(
            _WHATSNET | commonest | incidences,
            if_featureless=("random-walk",),
            if_installed=("within-order",),
            by_dataset=by_dataset,
            rule=_sampling if by_dataset else None,
        ),
    )


# AllDeepSets has no published sizes of its own, so it takes AllSetTransformer's.
_BOTH_ALLSETS = Preset(_ALLSET, by_dataset=published.ALLSET, on_hyperchains=_CHAINS | _NO_INPUT_DROPOUT | _ONE_HEAD)

PAPER = {
    "hmp": Preset(
        {"lr": 1e-3, "epochs": 500, "patience": 0},
        by_dataset=published.HMP,
        by_level={
            "incidence": {
                "epochs": 10_000,
                "patience": 1_000,
                "task.balance": True,
                "transforms": ("random-walk", "within-order"),
                "within-order.eigenvector": "unweighted",
            }
        },
        on_hyperchains={"epochs": 1_000, "heads": 1, "head_width": 64, "dropout": 0.0, "input_dropout": 0.0},
        rule=_hmp_chain_layers,
    ),
    "hypergt": Preset(_ALLSET, by_dataset=published.HYPERGT),
    "alldeepsets": _BOTH_ALLSETS,
    "allset-transformer": _BOTH_ALLSETS,
    # The sizes behind its published scores are unknown.
    "mlp": Preset(_ALLSET | _NO_INPUT_DROPOUT, if_featureless=("node-identity",), on_hyperchains=_CHAINS),
    # Where AllSet's authors give only their grid, the width is a plain choice from it.
    "hgnn": _comparison({"width": 256}),
    "hcha": _comparison({"width": 256}),
    "hnhn": _comparison({"width": 256}),
    "unigcnii": _comparison({"width": 256, "layers": 1, "lr": 0.01, "weight_decay": 5e-4, "layer_decay": 0.01 - 5e-4}),
    "ed-hnn": _comparison({"dropout": 0.5, "input_dropout": 0.5}, published.ED_HNN),
    "phenomnn": _comparison(
        {"lr": 0.01, "weight_decay": 5e-4, "epochs": 1_000, "patience": 100},
        published.PHENOMNN,
        chains={"step_size": 1.0},  # with one step for each hyperedge, small ones would carry next to nothing across
    ),
    "hypergcn": _comparison({"width": 256}),
    "legcn": _comparison({"width": 256, "dropout": 0.0}, readout={}),  # it has a state for each incidence
    "hypernd": _comparison({"width": 256}),
    "cegcn": _comparison({"width": 256}),
    "cegat": _comparison({"width": 256}, chains=_ONE_HEAD),
    "han": _comparison({"lr": 5e-3, "weight_decay": 1e-3, "epochs": 200, "patience": 100}, chains=_ONE_HEAD),
    "conhd": _edge_dependent(
        {"transforms": ("within-order",), "input_dropout": 0.5},
        chains=_ONE_HEAD | _NO_INPUT_DROPOUT,
        incidences=_POSITIONS | {"weight_decay": 1e-4, "input_dropout": 0.7},
        by_dataset=published.CONHD,
    ),
    "whatsnet": _edge_dependent(
        {"transforms": ("within-order",)}, _ONE_HEAD, incidences=_POSITIONS | _JOINED, by_dataset=published.WHATSNET
    ),
    "hst": _edge_dependent({}, chains=_ONE_HEAD, incidences=_JOINED, by_dataset=published.HST),
    "hat": _edge_dependent({}, chains={}, incidences=_JOINED, by_dataset=published.HAT),
    "hnn": _edge_dependent({}, {}, incidences=_JOINED | {"epochs": 300, "lr": 0.03, "batch_size": 0}, by_dataset={}),
}
