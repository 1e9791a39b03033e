"""Hedgerow's defaults for these models, and the settings in the scripts of WHATsNet's and CoNHD's authors."""

import math
from functools import partial
from typing import Any

import hedgerow
from hedgerow import Factories, IncidenceStore, Level

from ..protocols import ALLSET_TRAINING, QUICK_TRAINING, dataset_name, on_hyperchains, stand_ins

_DATASETS = "coauth-dblp", "coauth-aminer", "email-enron", "email-eu", "stack-biology", "stack-physics"
# For each of those: the layers, the hyperedges in a batch, the learning rate, and the hyperedges that a node samples.
_PUBLISHED = {
    "conhd": [
        *((2, 128, 1e-3, 40), (1, 256, 1e-4, 40), (1, 64, 1e-3, 40)),
        *((1, 128, 1e-3, 40), (2, 64, 1e-4, 40), (1, 64, 1e-4, 40)),
    ],
    "whatsnet": [
        *((2, 64, 1e-4, 0), (1, 512, 1e-3, 40), (1, 128, 1e-3, 40)),
        *((1, 128, 1e-3, 40), (2, 64, 1e-4, 40), (2, 64, 1e-4, 40)),
    ],
    "hst": [
        *((1, 64, 1e-3, 0), (1, 512, 1e-4, 40), (2, 64, 1e-3, 40)),
        *((1, 64, 1e-4, 40), (1, 128, 1e-3, 40), (2, 64, 1e-4, 40)),
    ],
    "hat": [
        *((2, 64, 1e-3, 0), (1, 512, 1e-3, 40), (1, 128, 1e-3, 100)),
        *((1, 64, 1e-3, 40), (1, 64, 1e-4, 0), (1, 64, 1e-3, 100)),
    ],
}
_COMMONEST = 1, 128, 1e-3, 40
_WITH_POSITIONS = "conhd", "whatsnet"
_WITH_HEADS = "conhd", "whatsnet", "hst"
_SHARES = 0.6, 0.2, 0.2


def paper(model: str, store: IncidenceStore, level: Level) -> dict[str, Any]:
    """WHATsNet's protocol for incidence labels, and AllSet's for the others."""
    if level == "incidence":
        return _incidence_protocol(model, store)
    settings = {**ALLSET_TRAINING, "transforms": (*stand_ins(store), *_positions(model)), **_dropout(model, 0.5)}
    chains = on_hyperchains(store, has_heads=model in _WITH_HEADS)
    return settings | {key: value for key, value in chains.items() if model == "conhd" or key != "input_dropout"}


def default(model: str, store: IncidenceStore, level: Level) -> dict[str, Any]:
    transforms = (*stand_ins(store), "sizes", *_positions(model))
    return {**QUICK_TRAINING, "transforms": transforms, "width": 64, **_dropout(model, 0.1)}


def _incidence_protocol(model: str, store: IncidenceStore) -> dict[str, Any]:
    name, walks = dataset_name(store), ("random-walk",) if stand_ins(store) else ()
    settings: dict[str, Any] = {
        "shares": _SHARES,
        "validate_every": 5,
        "patience": 30,
        "fine_tune": True,
        "transforms": (*walks, *_positions(model)),
        "random-walk.width": 44 if model in _WITH_POSITIONS else 48,
        "within-order.eigenvector": "unweighted",
    }
    if model == "conhd":
        settings |= {"weight_decay": 1e-4, "input_dropout": 0.0 if name in ("email-enron", "email-eu") else 0.7}
    else:
        settings |= {"readout": "join", "readout.hidden": False}
    if model == "hnn":
        return settings | {"epochs": 300, "lr": 0.03, "batch_size": 0}
    layers, batch_size, lr, sampled = dict(zip(_DATASETS, _PUBLISHED[model], strict=True)).get(name, _COMMONEST)
    return settings | {
        "epochs": 100,
        "layers": layers,
        "lr": lr,
        "batch_size": batch_size,
        "fanout": (sampled, 0) * layers,  # a hyperedge brings all its members
        "steps_per_epoch": math.ceil(_SHARES[0] * store.count("hyperedge") / batch_size),
    }


def _dropout(model: str, rate: float) -> dict[str, float]:
    return dict.fromkeys(("dropout", "input_dropout") if model == "conhd" else ("dropout",), rate)


def _positions(model: str) -> tuple[str, ...]:
    return ("within-order",) if model in _WITH_POSITIONS and "within-order" in hedgerow.plugins("transforms") else ()


PRESETS: Factories = {
    f"{model}:{preset.__name__}": partial(preset, model)
    for model in (*_PUBLISHED, "hnn")
    for preset in (default, paper)
}
