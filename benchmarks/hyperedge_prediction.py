"""Hyperedge prediction beside baselines, on the same held-out sets and the same structure.

python benchmarks/hyperedge_prediction.py cora-ca --seeds 3 --set task.negatives=motif
python benchmarks/hyperedge_prediction.py planted --seeds 3 --groups 20
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from measuring import print_table
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

import hedgerow
from hedgerow._lab.measuring import reference_scores
from hedgerow._tasks.hyperedge_prediction.member_sets import sets_of
from hedgerow._tasks.metrics import ranking_scores

NODES, HYPEREDGES, SIZE, STRANGERS = 2000, 2500, 4, 0.15
RANKS = 4, 8, 16, 24, 32, 64, 128, 256
Scores = dict[str, float]


def planted_groups(groups: int, seed: int) -> hedgerow.Hypergraph:
    """Node n is in group n % groups. A hyperedge draws its members from one group, but for some strangers."""
    random, shape = np.random.default_rng(seed), (HYPEREDGES, SIZE)
    members = random.integers(groups, size=(HYPEREDGES, 1)) + groups * random.integers(NODES // groups, size=shape)
    members = np.where(random.random(shape) < STRANGERS, random.integers(NODES, size=shape), members)
    hyperedge, node = np.unique([np.repeat(np.arange(HYPEREDGES), SIZE), members.ravel()], axis=1)
    return hedgerow.Hypergraph(hyperedge, node, nodes=hedgerow.Table(NODES, ids={"node": np.arange(NODES).astype(str)}))


def ranked(values: np.ndarray, query: hedgerow.Query) -> Scores:
    return ranking_scores(torch.tensor(values.round(9)), query.targets[:, 0] > 0)


def ceiling(query: hedgerow.Query, groups: int) -> Scores:
    """Knowing the groups: the likelihood of a set under the generator, against that of drawing any nodes."""
    group = query.store.ids("node")["node"].astype(int) % groups
    inside = query.sets @ np.eye(groups)[group]
    outside = inside.sum(axis=1, keepdims=True) - inside
    ratios = (STRANGERS + (1 - STRANGERS) * groups) ** inside * STRANGERS**outside
    return ranked(np.log(ratios.mean(axis=1)), query)


def mean_cosines(sets: csr_array, structure: csr_array) -> Iterator[np.ndarray]:
    """For each rank of a truncated SVD, each set's mean over the pairs of members that the structure knows."""
    most = min(max(RANKS), min(structure.shape) - 1)
    _, values, vectors = svds(structure.astype(float), most, random_state=0)
    vectors = (vectors.T * values)[:, np.argsort(-values)]
    known = sets @ (structure.sum(axis=0) > 0).astype(float)
    for rank in RANKS:
        unit = vectors[:, :rank] / (np.linalg.norm(vectors[:, :rank], axis=1, keepdims=True) + 1e-6)
        sums = np.square(sets @ unit).sum(axis=1) - sets @ np.square(unit).sum(axis=1)
        yield sums / np.maximum(known * (known - 1), 1)


def spectral(run: hedgerow.Run, part: str) -> Scores:
    """Validation chooses the rank and the sign."""

    def forms(query: hedgerow.Query) -> list[Scores]:
        by_rank = np.hstack([list(mean_cosines(one.sets, sets_of(one.store))) for one in query.parts()])
        return [ranked(sign * values, query) for values in by_rank for sign in (1, -1)]

    scores = {name: forms(run.answers(name).query) for name in {"valid", part}}
    return scores[part][np.argmax([form["auroc"] for form in scores["valid"]])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a dataset, or planted")
    parser.add_argument("--groups", type=int, default=20, help="of the planted data")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--part", choices=["valid", "test"], default="test")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    settings = dict(setting.split("=", 1) for setting in arguments.set)
    part, is_planted = arguments.part, arguments.data == "planted"
    rows = []
    for seed in range(arguments.seeds):
        data = planted_groups(arguments.groups, seed) if is_planted else arguments.data
        started = time.perf_counter()
        run = hedgerow.train(data, task="hyperedge-prediction", seed=seed, settings=settings)
        seconds, metrics = time.perf_counter() - started, run.metrics
        print(f"Seed {seed}: {seconds:.0f} s, best epoch {metrics['best_epoch']} of {metrics['epochs']}", flush=True)
        results = {run.settings["model"]: metrics[part], "spectral": spectral(run, part)}
        results |= {name: scores[part] for name, scores in reference_scores(run).items()}
        if is_planted:
            results["knowing the groups"] = ceiling(run.answers(part).query, arguments.groups)
        rows += [{"method": name, **scores} for name, scores in results.items()]
    spread = "{:.3f} ± {:.3f}" if arguments.seeds > 1 else "{:.3f}"
    summary = pd.DataFrame(rows).groupby("method", sort=False).agg(lambda x: spread.format(x.mean(), x.std()))
    print_table([f"{arguments.data}, {part}", "AUROC", "Average precision"], summary.itertuples())


if __name__ == "__main__":
    main()
