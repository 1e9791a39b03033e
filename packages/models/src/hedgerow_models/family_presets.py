"""The presets of AllSet, HyperGT and the MLP: Hedgerow's defaults, and the settings that their authors published."""

from typing import Any

from hedgerow import IncidenceStore, Level

from .protocols import ALLSET_TRAINING, QUICK_TRAINING, dataset_name, on_hyperchains, stand_ins

_ALLSET_WIDTH_AND_HEADS = {
    "cora": (256, 4),
    "citeseer": (512, 8),
    "pubmed": (256, 8),
    "cora-ca": (128, 8),
    "dblp-ca": (512, 8),
    "zoo": (64, 1),
    "20newsgroups": (256, 8),
    "mushroom": (128, 1),
    "ntu2012": (256, 1),
    "modelnet40": (512, 8),
    "yelp": (64, 1),
    "house": (512, 8),
    "walmart": (256, 8),
}
_HYPERGT_COLUMNS = "layers", "width", "dropout", "weight_decay"
_HYPERGT_PUBLISHED = {
    "congress": (2, 156, 0.3, 0.05),
    "senate": (2, 64, 0.3, 0.05),
    "house": (2, 64, 0.3, 0.05),
    "walmart": (3, 128, 0.0, 0.0),
}


def allset_paper(store: IncidenceStore, level: Level) -> dict[str, Any]:
    """AllSetTransformer's published sizes. AllDeepSets has none of its own, so it takes the same."""
    name = dataset_name(store)
    settings = {**ALLSET_TRAINING, "transforms": stand_ins(store, "sizes")}
    if name in _ALLSET_WIDTH_AND_HEADS:
        settings |= zip(("width", "heads"), _ALLSET_WIDTH_AND_HEADS[name], strict=True)
    settings |= {"lr": 1e-2, "weight_decay": 1e-5} if name == "zoo" else {}
    return settings | on_hyperchains(store, has_heads=True)


def hypergt_paper(store: IncidenceStore, level: Level) -> dict[str, Any]:
    name = dataset_name(store)
    settings = {**ALLSET_TRAINING, "transforms": stand_ins(store, "sizes")}
    if name in _HYPERGT_PUBLISHED:
        settings |= zip(_HYPERGT_COLUMNS, _HYPERGT_PUBLISHED[name], strict=True)
    return settings


def mlp_paper(store: IncidenceStore, level: Level) -> dict[str, Any]:
    """AllSet's protocol for its baselines. The sizes behind the published scores are unknown."""
    settings = {**ALLSET_TRAINING, "transforms": stand_ins(store), "input_dropout": 0.0}
    return settings | on_hyperchains(store, has_heads=False)


def allset_default(store: IncidenceStore, level: Level) -> dict[str, Any]:
    return {**QUICK_TRAINING, "transforms": stand_ins(store, "sizes")}


def alldeepsets_default(store: IncidenceStore, level: Level) -> dict[str, Any]:
    """It drops out four times in each half-layer, so at the published rate it learns slowly."""
    return {**allset_default(store, level), "dropout": 0.2}


def hypergt_default(store: IncidenceStore, level: Level) -> dict[str, Any]:
    """Labels of hyperedges and incidences are mostly wanted for new hyperedges, which encodings would rule out."""
    return {**allset_default(store, level), "encodings": "both" if level == "node" else "none"}


def mlp_default(store: IncidenceStore, level: Level) -> dict[str, Any]:
    return {**QUICK_TRAINING, "transforms": stand_ins(store)}
