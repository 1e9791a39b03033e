"""The papers' tables and curves, as the runs that fill them. docs/reproducing.md credits the published figures."""

import csv
import itertools
from collections.abc import Iterator
from importlib import resources
from typing import Any

import hedgerow
from hedgerow import Cell, Study

from .presets.default import ESTIMATORS

# Each from the quickest to train on to the slowest.
NODE_DATASETS = (
    *("cora-ca", "citeseer", "cora", "ntu2012", "20newsgroups", "senate", "house"),
    *("pubmed", "modelnet40", "dblp-ca", "walmart", "congress", "yelp"),
)
INCIDENCE_DATASETS = ("stack-biology", "coauth-dblp", "stack-physics", "email-eu", "email-enron", "coauth-aminer")
_ABLATED = ("cora-ca", "citeseer", "cora", "house", "walmart", "stack-biology", "coauth-dblp")
_ON_CHAINS = ("hmp", "alldeepsets", "allset-transformer", "ed-hnn", "hgnn")
_SENSITIVITY = {"layers": (1, 2, 4, 6, 8, 10), "head_width": (8, 16, 32, 64), "heads": (1, 2, 4, 8)}
# The settings that give each about 50,000 weights, and its published seconds and megabytes by the chains' width.
_CHAIN_COSTS: dict[str, tuple[dict[str, int], list[tuple[int, int]]]] = {
    "hmp": ({"head_width": 24}, [(333, 855), (482, 1710), (667, 2565), (826, 3392), (1076, 4289)]),
    "alldeepsets": ({"width": 24}, [(222, 542), (389, 946), (535, 1363), (693, 1760), (856, 2169)]),
    "ed-hnn": ({"width": 96}, [(302, 1716), (584, 3392), (863, 5120), (1134, 6776), (1424, 8481)]),
}


def nodes() -> Study:
    """Every registered model on the datasets with node labels."""
    note = "AllSet's published score is the better of its two models."
    return Study("Node labels", list(_every_model_on(NODE_DATASETS)), note=note)


def incidences() -> Study:
    """Every registered model on the datasets with incidence labels."""
    cells = list(_every_model_on(INCIDENCE_DATASETS))
    note = "HMP's published incidence scores read the labels from the order of the files, so they are not targets."
    return Study("Incidence labels", cells, ("micro_f1", "macro_f1"), seeds=5, note=note)


def hyperchains() -> Study:
    """How far each model carries a label along a chain."""
    cells = []
    kinds = [("homophilic", 1), ("heterophilic", 1), ("heterophilic", 2), ("heterophilic", 3)]
    for length, (kind, width), model in itertools.product(range(1, 11), kinds, _ON_CHAINS):
        options = {"length": length, "width": width, "heterophilic": kind == "heterophilic"}
        cells.append(Cell(model, length, model, "hyperchains", f"{kind}, width {width}", options=options))
    return Study("Hyperchains, split by chain", cells, axis="Length of a chain", note="Chance is 20.")


def hyperchains_cost() -> Study:
    """Time and memory as the chains get wider."""
    cells, figures = [], ("seconds", "memory_mb")
    for place, width in enumerate((2, 4, 6, 8, 10)):
        options = {"length": 10, "width": width}
        for model, (sizes, costs) in _CHAIN_COSTS.items():
            settings = {**sizes, "layers": 10, "epochs": 5, "validate_every": 5}
            published = dict(zip(figures, costs[place], strict=True))
            cells.append(Cell(model, width, model, "hyperchains", "", settings, options, published))
    title = "Hyperchains of length 10: 1,000 training steps"
    note = "Our time is 1,000 times the median of a few steps. The published figures are from an RTX 3060."
    return Study(title, cells, figures, seeds=1, axis="Width of a chain", note=note)


def virtual_incidences() -> Study:
    """HMP with neither kind of virtual incidence, either and both."""
    cells, scores = [], _published_scores()
    kinds = {"none": (False, False), "node": (True, False), "hyperedge": (False, True), "both": (True, True)}
    for dataset in _ABLATED:
        published = scores["hmp", dataset] if dataset in NODE_DATASETS else {}
        cells.append(Cell("as published", dataset, "hmp", dataset, published=published))
        for kind, (node, hyperedge) in kinds.items():
            settings = {"virtual_node_incidences": node, "virtual_hyperedge_incidences": hyperedge}
            cells.append(Cell(kind, dataset, "hmp", dataset, settings=settings))
    return Study("HMP's virtual incidences", cells)


def sensitivity() -> Study:
    """HMP as each of its sizes varies."""
    cells = [
        Cell(dataset, value, "hmp", dataset, panel=setting, settings={setting: value})
        for dataset in _ABLATED
        for setting, values in _SENSITIVITY.items()
        for value in values
    ]
    return Study("HMP's sensitivity to its sizes", cells)


def hypergt_ablation() -> Study:
    """HyperGT as its encodings and its structure loss are added."""
    rows: list[tuple[str, dict[str, Any], float]] = [
        ("no encodings", {"encodings": "none", "structure_weight": 0}, 45.67),
        ("node encodings", {"encodings": "node", "structure_weight": 0}, 66.51),
        ("both encodings", {"structure_weight": 0}, 67.63),
        ("both, and the structure loss", {}, 69.83),
    ]
    cells = [
        Cell(row, "walmart", "hypergt", "walmart", settings=settings, published={"micro_f1": score})
        for row, settings, score in rows
    ]
    return Study("HyperGT's ablation", cells)


STUDIES: hedgerow.Factories = {
    "nodes": nodes,
    "incidences": incidences,
    "hyperchains": hyperchains,
    "hyperchains-cost": hyperchains_cost,
    "virtual-incidences": virtual_incidences,
    "sensitivity": sensitivity,
    "hypergt-ablation": hypergt_ablation,
}


def _every_model_on(datasets: tuple[str, ...]) -> Iterator[Cell]:
    scores = _published_scores()
    networks = [name for name in hedgerow.plugins("models") if name not in ESTIMATORS]
    for dataset, model in itertools.product(datasets, networks):
        published = scores.get((model, dataset), {})
        yield Cell(model, dataset, model, dataset, published=published, is_optional=not published)


def _published_scores() -> dict[tuple[str, str], dict[str, float]]:
    """By model and dataset."""
    with (resources.files(__package__) / "published.csv").open(encoding="utf-8") as file:
        return {
            (row["model"], row["dataset"]): {name: float(row[name]) for name in ("micro_f1", "macro_f1") if row[name]}
            for row in csv.DictReader(file)
        }
