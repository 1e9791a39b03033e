"""Hyperedge prediction beside neighbourhood baselines, on the same held-out sets and the same structure.

python benchmarks/hyperedge_prediction.py cora-ca --seeds 3 --set task.negatives=motif
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from measuring import print_table
from scipy.sparse import csr_array

import hedgerow
from hedgerow._tasks.metrics import ranking_scores


def memberships(store: hedgerow.IncidenceStore, nodes: pd.MultiIndex) -> csr_array:
    place = nodes.get_indexer(pd.MultiIndex.from_arrays(list(store.ids("node").values())))
    entries = np.ones(store.count("incidence"), np.float32), (store.index("hyperedge"), place[store.index("node")])
    return csr_array(entries, shape=(store.count("hyperedge"), len(nodes))).sign()


def pair_scores(structure: csr_array) -> Iterator[tuple[str, np.ndarray]]:
    """Dense, so for some thousands of nodes. Each node is its own neighbour, so that adjacency counts too."""
    shared = (structure.T @ structure).toarray()
    neighbours = csr_array(np.sign(shared))
    common, degree = neighbours @ np.sign(shared), neighbours.sum(axis=0)
    yield "Common neighbours", common
    yield "Common neighbours, Jaccard", common / np.maximum(degree[:, None] + degree - common, 1)
    yield "Shared hyperedges", shared


def set_score(pairs: np.ndarray, members: np.ndarray) -> tuple[float, int]:
    """The mean over pairs. Ties go to the set with fewer members: less has been found missing in it."""
    among = pairs[np.ix_(members, members)][~np.eye(len(members), dtype=bool)]
    return round(among.sum(dtype=float) / max(len(among), 1), 9), -len(members)


def baselines(run: hedgerow.Run, part: str) -> Iterator[tuple[str, dict[str, float]]]:
    """On the members that the structure knows. Validation decides on a logarithm, and on the sign."""
    nodes = pd.MultiIndex.from_arrays(list(run.data.ids("node").values()))
    structure = memberships(run.data, nodes)[np.flatnonzero(run.split == 0)]
    in_view = structure.sum(axis=0) > 0
    held_out = {name: memberships(run.held_out(name), nodes) for name in ("valid", "test")}

    def scores(pairs: np.ndarray, part: str) -> dict[str, float]:
        sets = np.split(held_out[part].indices, held_out[part].indptr[1:-1])
        keys = [set_score(pairs, members[in_view[members]]) for members in sets]
        ranks = torch.tensor(np.unique(keys, axis=0, return_inverse=True)[1])
        return ranking_scores(ranks, torch.arange(len(sets)) < len(sets) // 2)

    for name, pairs in pair_scores(structure):
        forms = (sign * x for x in (pairs, np.log1p(pairs / pairs[pairs > 0].min())) for sign in (1, -1))
        yield name, scores(max(forms, key=lambda x: scores(x, "valid")["auroc"]), part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--part", choices=["valid", "test"], default="test")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    settings = dict(setting.split("=", 1) for setting in arguments.set)
    rows = []
    for seed in range(arguments.seeds):
        started = time.perf_counter()
        run = hedgerow.train(arguments.data, task="hyperedge-prediction", seed=seed, settings=settings)
        seconds, metrics = time.perf_counter() - started, run.metrics
        print(f"Seed {seed}: {seconds:.0f} s, best epoch {metrics['best_epoch']} of {metrics['epochs']}", flush=True)
        results = [(run.settings["model"], metrics[arguments.part]), *baselines(run, arguments.part)]
        rows += [{"method": name, **scores} for name, scores in results]
    spread = "{:.3f} ± {:.3f}" if arguments.seeds > 1 else "{:.3f}"
    summary = pd.DataFrame(rows).groupby("method", sort=False).agg(lambda x: spread.format(x.mean(), x.std()))
    print_table([f"{arguments.data}, {arguments.part}", "AUROC", "Average precision"], summary.itertuples())


if __name__ == "__main__":
    main()
