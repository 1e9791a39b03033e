"""Accuracy of AllSet, HyperGT and the MLP, as a Markdown table.

    python benchmarks/families.py citation --seeds 5 --set patience=100

A seed fixes the split, the weights and any feature noise, so the models of a column meet the same data.
"""

import argparse
import statistics
import sys
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

import hedgerow
from hedgerow_models import HyperGT

Scores = dict[str, float]
BAG = {"model": "bag"}


def paper(model: str, **settings: Any) -> dict[str, Any]:
    return {"model": model, "preset": "paper", **settings}


FAMILIES = "mlp", "alldeepsets", "allset-transformer", "hypergt"
STUDIES: dict[str, tuple[list[str], dict[str, dict[str, Any]]]] = {
    "citation": (["cora", "citeseer", "cora-ca"], {model: paper(model) for model in ("mlp", "allset-transformer")}),
    "committees": (["house", "senate"], {**{model: paper(model) for model in FAMILIES}, "hmp": {"model": "hmp"}}),
    "frozen-noise": (
        ["house", "senate"],
        {"fresh noise": paper("hypergt"), "frozen noise": paper("frozen-hypergt")},
    ),
    "cooking": (
        ["cat-edge-cooking"],
        {"logistic regression": BAG, **{model: {"model": model} for model in (*FAMILIES, "hmp")}},
    ),
}


class FrozenHyperGT(HyperGT):
    """As the authors' code behaves by accident: the same projections, Gumbel noise and dropout in every pass."""

    def forward(self, batch: hedgerow.Batch) -> hedgerow.States:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return super().forward(batch)


def logistic_regression(data: hedgerow.IncidenceStore, seed: int) -> Scores:
    """On each hyperedge's bag of members, with the penalty chosen on validation."""
    split = hedgerow.train(data, model="mlp", epochs=1, seed=seed).split
    bags = csr_array(
        (np.ones(data.count("incidence")), [data.index(s).astype(np.int32) for s in ("hyperedge", "node")])
    )
    labels = data.table("hyperedge").labels.codes
    train, valid, test = ((bags[split == part], labels[split == part]) for part in range(3))
    fitted = [LogisticRegression(C=c, max_iter=300).fit(*train) for c in (0.3, 1, 3)]
    best = max(fitted, key=lambda model: model.score(*valid))
    return {"valid": best.score(*valid), "test": best.score(*test)}


def accuracy(data: hedgerow.IncidenceStore, settings: dict[str, Any], seed: int) -> Scores:
    if settings["model"] == BAG["model"]:
        return logistic_regression(data, seed)
    metrics = hedgerow.train(data, settings=settings, seed=seed).metrics
    return {part: metrics[part]["micro_f1"] for part in ("valid", "test")}


def summary(scores: list[float]) -> str:
    spread = f" ± {100 * statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{100 * statistics.mean(scores):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--datasets", nargs="+", help="instead of the study's own")
    parser.add_argument("--rows", nargs="+", help="only these rows of the table")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="settings for every run")
    arguments = parser.parse_args()
    presets = {"frozen-hypergt:paper": hedgerow.find("presets", "hypergt:paper")}
    hedgerow.register("frozen-noise", models={"frozen-hypergt": FrozenHyperGT}, presets=presets)

    names, rows = STUDIES[arguments.study]
    datasets = {name: hedgerow.load(name) for name in arguments.datasets or names}
    given = dict(setting.split("=", 1) for setting in arguments.set)
    header = ["Accuracy, %", *(f"{name}, {part}" for name in datasets for part in ("valid", "test"))]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for row in arguments.rows or rows:
        cells = [row]
        for name, data in datasets.items():
            runs = [accuracy(data, rows[row] | given, seed) for seed in range(arguments.seeds)]
            print(row, name, runs, file=sys.stderr)
            cells += [summary([run[part] for run in runs]) for part in ("valid", "test")]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
