"""The comparison models' presets: Hedgerow's defaults, and the published settings where there are any."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hedgerow import IncidenceStore, Level

from ..protocols import ALLSET_TRAINING, QUICK_TRAINING, dataset_name, on_hyperchains, stand_ins

Flat = dict[str, Any]

# Where AllSet's authors give only their grid, the width is a plain choice from it.
_PAPER: dict[str, Flat] = {
    "hgnn": {"width": 256},
    "hcha": {"width": 256},
    "hnhn": {"width": 256},
    "unigcnii": {"width": 256, "layers": 1, "lr": 0.01, "weight_decay": 5e-4, "layer_decay": 0.01 - 5e-4},
    "ed-hnn": {"dropout": 0.5, "input_dropout": 0.5},
    "phenomnn": {"lr": 0.01, "weight_decay": 5e-4, "epochs": 1_000, "patience": 100},
    "hypergcn": {"width": 256},
    "legcn": {"width": 256, "dropout": 0.0},
    "hypernd": {"width": 256},
    "cegcn": {"width": 256},
    "cegat": {"width": 256},
    "han": {"lr": 5e-3, "weight_decay": 1e-3, "epochs": 200, "patience": 100},
}
_WITH_HEADS = "cegat", "han"


def _by_dataset(columns: str, rows: dict[str, tuple[Any, ...]]) -> dict[str, Flat]:
    return {name: dict(zip(columns.split(), row, strict=True)) for name, row in rows.items()}


_PUBLISHED = {
    "ed-hnn": _by_dataset(
        "layers phi_depth rho_depth psi_depth width classifier_depth classifier_width restart norm",
        {
            "cora": (1, 0, 0, 1, 256, 1, 256, 0.0, True),
            "citeseer": (1, 0, 0, 1, 256, 1, 256, 0.0, True),
            "cora-ca": (1, 0, 0, 1, 128, 2, 96, 0.0, True),
            "dblp-ca": (1, 0, 0, 1, 128, 2, 96, 0.0, True),
            "pubmed": (8, 2, 2, 2, 512, 2, 256, 0.5, False),
            "senate": (8, 2, 2, 2, 512, 2, 256, 0.5, True),
            "house": (8, 2, 2, 2, 256, 1, 256, 0.5, True),
        },
    ),
    "phenomnn": _by_dataset(
        "lr dropout input_dropout width clique_weight star_weight step_size layers",
        {
            "ntu2012": (0.01, 0.2, 0.2, 256, 50.0, 20.0, 0.05, 16),
            "modelnet40": (0.01, 0.0, 0.0, 512, 50.0, 1.0, 0.05, 16),
            "yelp": (0.01, 0.1, 0.1, 64, 1.0, 100.0, 0.1, 4),
            "house": (0.1, 0.0, 0.0, 512, 50.0, 20.0, 1 / 71, 16),
            "walmart": (0.01, 0.0, 0.0, 256, 0.0, 50.0, 1.0, 16),
            "20newsgroups": (0.01, 0.2, 0.2, 64, 0.1, 0.0, 1.0, 7),
        },
    ),
}


def paper(model: str, store: IncidenceStore, level: Level) -> Flat:
    settings = {**ALLSET_TRAINING, "transforms": stand_ins(store, "sizes"), **_PAPER[model]}
    settings |= _PUBLISHED.get(model, {}).get(dataset_name(store), {})
    if model == "phenomnn" and "chain_length" in store.metadata:
        settings["step_size"] = 1.0  # with one step for each hyperedge, small ones would carry next to nothing across
    if level == "incidence":
        # Choe et al. give four more walk features to the models that have no positional encoding.
        settings |= {"transforms": ("random-walk",), "random-walk.width": 48}
        if model != "legcn":  # which has a state for each incidence
            settings |= {"readout": "join", "readout.hidden": False}
    return settings | on_hyperchains(store, has_heads=model in _WITH_HEADS)


def default(store: IncidenceStore, level: Level) -> Flat:
    return {**QUICK_TRAINING, "transforms": stand_ins(store, "sizes")}


PRESETS: dict[str, Callable[[IncidenceStore, Level], Flat]] = {
    **{f"{model}:default": default for model in _PAPER},
    **{f"{model}:paper": partial(paper, model) for model in _PAPER},
}
