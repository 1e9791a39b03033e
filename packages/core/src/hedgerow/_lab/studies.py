"""The papers' tables and curves, as the runs that fill them. docs/reproducing.md credits the published figures."""

import csv
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

import attrs

# Each from the quickest to train on to the slowest.
NODE_DATASETS = (
    *("cora-ca", "citeseer", "cora", "ntu2012", "20newsgroups", "senate", "house"),
    *("pubmed", "modelnet40", "dblp-ca", "walmart", "congress", "yelp"),
)
INCIDENCE_DATASETS = ("stack-biology", "coauth-dblp", "stack-physics", "email-eu", "email-enron", "coauth-aminer")
MODELS = (
    *("hmp", "hypergt", "allset-transformer", "alldeepsets", "ed-hnn", "conhd", "whatsnet", "phenomnn", "hgnn", "hcha"),
    *("hnhn", "unigcnii", "hypergcn", "legcn", "hypernd", "cegcn", "cegat", "han", "hat", "hnn", "hst", "mlp"),
)
_ABLATED = ("cora-ca", "citeseer", "cora", "house", "walmart", "stack-biology", "coauth-dblp")
_ON_CHAINS = ("hmp", "alldeepsets", "allset-transformer", "ed-hnn", "hgnn")
_SENSITIVITY = {"layers": (1, 2, 4, 6, 8, 10), "head_width": (8, 16, 32, 64), "heads": (1, 2, 4, 8)}
# The settings that give each about 50,000 weights, and its published seconds and megabytes by the chains' width.
_CHAIN_COSTS: dict[str, tuple[dict[str, int], list[tuple[int, int]]]] = {
    "hmp": ({"head_width": 24}, [(333, 855), (482, 1710), (667, 2565), (826, 3392), (1076, 4289)]),
    "alldeepsets": ({"width": 24}, [(222, 542), (389, 946), (535, 1363), (693, 1760), (856, 2169)]),
    "ed-hnn": ({"width": 96}, [(302, 1716), (584, 3392), (863, 5120), (1134, 6776), (1424, 8481)]),
}


@attrs.frozen
class Cell:
    """One place in a table, and the runs that fill it: a model at its `paper` preset, with some other `settings`.

    Attributes:
        options: For loading the dataset.
        published: The paper's figures, in the units of the table.
        is_optional: The paper has no such cell, so it is run only if its model is named.
    """

    row: str
    column: str | int
    model: str
    dataset: str
    panel: str = ""
    settings: Mapping[str, Any] = attrs.field(factory=dict)
    options: Mapping[str, Any] = attrs.field(factory=dict)
    published: Mapping[str, float] = attrs.field(factory=dict)
    is_optional: bool = False


@attrs.frozen
class Study:
    """A table. Its `figures` are test scores, or "seconds" and "memory_mb". Numbers as columns make it a curve."""

    title: str
    cells: list[Cell]
    figures: tuple[str, ...] = ("micro_f1",)
    seeds: int = 10
    axis: str = ""
    note: str = ""


def studies() -> dict[str, Study]:
    with (resources.files(__package__) / "published.csv").open(encoding="utf-8") as file:
        published = {
            (row.pop("model"), row.pop("dataset")): {name: float(value) for name, value in row.items() if value}
            for row in csv.DictReader(file)
        }

    def scores(datasets: tuple[str, ...]) -> list[Cell]:
        pairs = [(model, dataset) for dataset in datasets for model in MODELS]
        return [Cell(*at, *at, published=published.get(at, {}), is_optional=at not in published) for at in pairs]

    leak = "HMP's published incidence scores read the labels from the order of the files, so they are not targets."
    return {
        "nodes": Study(
            "Node labels", scores(NODE_DATASETS), note="AllSet's published score is the better of its two models."
        ),
        "incidences": Study("Incidence labels", scores(INCIDENCE_DATASETS), ("micro_f1", "macro_f1"), 5, note=leak),
        "hyperchains": Study(
            "Hyperchains, split by chain", [*_chains()], axis="Length of a chain", note="Chance is 20."
        ),
        "hyperchains-cost": Study(
            "Hyperchains of length 10: 1,000 training steps",
            [*_chain_costs()],
            ("seconds", "memory_mb"),
            seeds=1,
            axis="Width of a chain",
            note="Our time is 1,000 times the median of a few steps. The published figures are from an RTX 3060.",
        ),
        "virtual-incidences": Study("HMP's virtual incidences", [*_virtual_incidences(published)]),
        "sensitivity": Study("HMP's sensitivity to its sizes", [*_sensitivity()]),
        "hypergt-ablation": Study("HyperGT's ablation", [*_hypergt_ablation()]),
    }


def _chains() -> Iterator[Cell]:
    for length in range(1, 11):
        for heterophilic, width in ((False, 1), (True, 1), (True, 2), (True, 3)):
            options = {"length": length, "width": width, "heterophilic": heterophilic}
            panel = f"{'heterophilic' if heterophilic else 'homophilic'}, width {width}"
            yield from (Cell(model, length, model, "hyperchains", panel, options=options) for model in _ON_CHAINS)


def _chain_costs() -> Iterator[Cell]:
    for place, width in enumerate((2, 4, 6, 8, 10)):
        for model, (sizes, costs) in _CHAIN_COSTS.items():
            yield Cell(
                *(model, width, model, "hyperchains"),
                settings={**sizes, "layers": 10, "epochs": 5, "validate_every": 5},
                options={"length": 10, "width": width},
                published=dict(zip(("seconds", "memory_mb"), costs[place], strict=True)),
            )


def _virtual_incidences(published: Mapping[tuple[str, str], Mapping[str, float]]) -> Iterator[Cell]:
    kinds = {"none": (False, False), "node": (True, False), "hyperedge": (False, True), "both": (True, True)}
    for dataset in _ABLATED:
        yield Cell(
            "as published",
            dataset,
            "hmp",
            dataset,
            published=published["hmp", dataset] if dataset in NODE_DATASETS else {},
        )
        for kind, (node, hyperedge) in kinds.items():
            settings = {"virtual_node_incidences": node, "virtual_hyperedge_incidences": hyperedge}
            yield Cell(kind, dataset, "hmp", dataset, settings=settings)


def _sensitivity() -> Iterator[Cell]:
    for dataset in _ABLATED:
        for setting, values in _SENSITIVITY.items():
            yield from (Cell(dataset, value, "hmp", dataset, setting, {setting: value}) for value in values)


def _hypergt_ablation() -> Iterator[Cell]:
    rows: list[tuple[str, dict[str, Any], float]] = [
        ("no encodings", {"encodings": "none", "structure_weight": 0}, 45.67),
        ("node encodings", {"encodings": "node", "structure_weight": 0}, 66.51),
        ("both encodings", {"structure_weight": 0}, 67.63),
        ("both, and the structure loss", {}, 69.83),
    ]
    for row, settings, score in rows:
        yield Cell(row, "walmart", "hypergt", "walmart", settings=settings, published={"micro_f1": score})
