"""Three things that raise published hypergraph scores without a better model. docs/reproducing.md explains them.

    python benchmarks/protocol_faults.py order chains noise            # lookup tables: seconds
    python benchmarks/protocol_faults.py order chains --train          # HMP too: half an hour

The encoding that reads the order of the file exists in this script alone.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from measuring import print_table

import hedgerow
from hedgerow import Hypergraph

TRAIN, TEST = hedgerow.SPLITS.index("train"), hedgerow.SPLITS.index("test")
INCIDENCE_DATASETS = ["coauth-dblp", "email-eu", "stack-biology", "stack-physics"]
SMALL_HMP = {"transforms": (), "heads": 2, "epochs": 60}


def true_ranks(data: Hypergraph) -> np.ndarray:
    return hedgerow.find("transforms", "within-order")("unweighted").features(data)["incidence"]


def sorting_permutation(data: Hypergraph) -> np.ndarray:
    """The fault: slot i of a hyperedge gets the position of its i-th smallest member, not its own member's rank."""
    hyperedge, (slots, offsets) = data.index("hyperedge"), data.grouping("hyperedge")
    position, encoding = np.empty(len(slots)), np.empty((len(slots), 4), np.float32)
    position[slots] = np.arange(len(slots)) - offsets[hyperedge[slots]]
    for column, ranks in zip(encoding.T, true_ranks(data).T, strict=True):
        column[slots] = 1 + position[np.lexsort((ranks, hyperedge))]
    return encoding / np.diff(offsets)[hyperedge, None]


def with_members_shuffled(data: Hypergraph) -> Hypergraph:
    rows = np.random.default_rng(0).permutation(data.count("incidence"))
    tables = {"nodes": data.nodes, "hyperedges": data.hyperedges, "incidences": data.incidences.take(rows)}
    return Hypergraph(data.hyperedge_index[rows], data.node_index[rows], metadata=data.metadata, **tables)


def lookup_accuracy(keys: list[np.ndarray], labels: np.ndarray, split: np.ndarray) -> float:
    """Of the commonest training label under the first key that was seen in training."""
    guess = pd.Series(np.nan, np.flatnonzero(split == TEST))
    for key in [*keys, np.zeros(len(labels))]:
        seen = pd.DataFrame({"key": key, "label": labels})[split == TRAIN].value_counts().reset_index()
        guess = guess.fillna(pd.Series(key[guess.index], guess.index).map(seen.groupby("key")["label"].first()))
    return float((guess == labels[guess.index]).mean())


def distinct_rows(matrix: np.ndarray) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(matrix), index=False).to_numpy()


def encodings(data: Hypergraph) -> list[tuple[Hypergraph, np.ndarray]]:
    shuffled = with_members_shuffled(data)
    return [(data, true_ranks(data)), (data, sorting_permutation(data)), (shuffled, sorting_permutation(shuffled))]


def as_published(graph: Hypergraph, encoding: np.ndarray) -> str:
    """The paper's sizes and walk features, for 300 epochs."""
    run = hedgerow.train(
        graph.replace("incidence", features=encoding), preset="paper", transforms="random-walk", epochs=300
    )
    return f"{100 * run.metrics['test']['micro_f1']:.1f}"


def member_order(name: str, train: bool) -> list[str]:
    scores = []
    for graph, encoding in encodings(hedgerow.load(name).in_memory()):
        sizes = graph.grouping("hyperedge").sizes[graph.hyperedge_index]
        features = np.column_stack([np.log(sizes), encoding])
        if train:
            run = hedgerow.train(graph.replace("incidence", features=features), **SMALL_HMP)
            scores.append(run.metrics["test"]["micro_f1"])
        else:
            split = hedgerow.split(graph, "incidence", "given")
            scores.append(lookup_accuracy([distinct_rows(features), sizes], graph.incidences.labels.codes, split))
    return [name, "small HMP" if train else "lookup table", *(f"{100 * score:.1f}" for score in scores)]


def chain_splits(width: int, train: bool) -> list[str]:
    length, chains = 6, 200 if train else 1000
    data, scores = hedgerow.load("hyperchains", length=length, width=width, chains=chains), []
    by_target = hedgerow.split(data, "node", "random", shares=(0.5, 0.25, 0.25))
    for split in (data.nodes.split, by_target):
        if train:  # five layers reach three of the six hyperedges, so it cannot see the answer
            run = hedgerow.train(data.replace("node", split=split), **{**SMALL_HMP, "layers": 5, "epochs": 200})
            scores.append(run.metrics["test"]["micro_f1"])
        else:  # what a target sees within three hyperedges: noise alone
            groups = data.nodes.features.reshape(chains, length + 1, width, -1).sum(2)
            seen = distinct_rows(groups[:, -4:].reshape(chains, -1)).repeat((length + 1) * width)
            scores.append(lookup_accuracy([seen], data.nodes.labels.codes, split))
    return [str(width), "small HMP" if train else "lookup table", *(f"{100 * score:.1f}" for score in scores)]


def label_noise(name: str, draws: int = 100) -> list[str]:
    data, scores = hedgerow.load(name), []
    labels = data.table("node").labels
    for seed in range(draws):
        split = hedgerow.split(data, "node", shares=(0.5, 0.25, 0.25), seed=seed)
        transform = hedgerow.find("transforms", "label-noise")()
        transform.fit(data, hedgerow.FitContext("node", split, seed))
        guess = transform.features(data)["node"][:, : len(labels.categories)].argmax(1)
        scores.append(100 * (guess == labels.codes)[split == TEST].mean())
    return [name, str((split == TEST).sum()), f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"]


def order_rows(train: bool) -> Iterator[list[str]]:
    yield from (member_order(name, False) for name in INCIDENCE_DATASETS)
    if train:
        yield from (member_order(name, True) for name in ("coauth-dblp", "stack-biology"))
        data = hedgerow.load("stack-biology").in_memory()
        yield ["stack-biology", "published HMP", *(as_published(*case) for case in encodings(data))]


def chain_rows(train: bool) -> Iterator[list[str]]:
    yield from (chain_splits(width, False) for width in (1, 2, 3))
    if train:
        yield chain_splits(3, True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("faults", nargs="+", choices=["order", "chains", "noise"])
    parser.add_argument("--train", action="store_true")
    given = parser.parse_args()
    if "order" in given.faults:
        header = ["Data", "Model", "True ranks", "Sorting permutation", "The same, members shuffled"]
        print_table(header, order_rows(given.train))
    if "chains" in given.faults:
        print_table(["Width", "Model", "Split by chain", "Split by target node"], chain_rows(given.train))
    if "noise" in given.faults:
        print_table(["Data", "Test nodes", "Larger label coordinate"], map(label_noise, ["house", "senate"]))


if __name__ == "__main__":
    main()
