"""Gradient-boosted trees on counted features: what a practitioner would try first for incidence labels.

The trees see ranks, sizes, degrees, repeats, out-of-fold label counts per node and per (member set, node), and each of
these relative to the hyperedge's other members. Needs scikit-learn.
"""

import argparse
import time

import measuring
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score

import hedgerow

FOLDS = 20


def features_seeing(data: hedgerow.IncidenceStore, structure: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Every incidence's features, counting only the labels in `shown`, a one-hot with zero rows for the others."""
    hyperedge, node = data.index("hyperedge"), data.index("node")
    member_set = pd.Series(hedgerow.id_hashes(data, "node", 0)[node]).groupby(hyperedge).transform("sum")
    columns = [structure]
    for keys in (node, [member_set.to_numpy(), node]):
        counts = pd.DataFrame(shown).groupby(keys).transform("sum").to_numpy()
        columns += [counts, (counts + 1 / shown.shape[1]) / (counts.sum(1, keepdims=True) + 1)]
    own = pd.DataFrame(np.hstack(columns))
    members = own.groupby(hyperedge)
    return np.hstack([own, own - members.transform("mean"), own - members.transform("max")], dtype=np.float32)


def row(name: str) -> list[str]:
    data = hedgerow.load(name)
    started = time.perf_counter()
    labels, split = data.table("incidence").labels.codes, hedgerow.split(data, "incidence", "given")
    transforms = [hedgerow.find("transforms", transform)() for transform in ("sizes", "within-order")]
    pair = [data.index(side) for side in hedgerow.SIDES]
    listings = pd.Series(labels).groupby(pair).transform("size")
    structure = np.column_stack([*(transform.features(data)["incidence"] for transform in transforms), listings])
    shown = np.eye(labels.max() + 1)[labels] * (split == 0)[:, None]
    x = features_seeing(data, structure, shown)
    fold = (hedgerow.id_hashes(data, "hyperedge", 1) % FOLDS)[data.index("hyperedge")]
    for hidden in ((split == 0) & (fold == k) for k in range(FOLDS)):
        x[hidden] = features_seeing(data, structure, shown * ~hidden[:, None])[hidden]

    train, valid, test = (split == part for part in range(3))
    trees = HistGradientBoostingClassifier(
        max_iter=1000, learning_rate=0.05, min_samples_leaf=100, max_features=0.5, early_stopping=True, random_state=0
    )
    predicted = trees.fit(x[train], labels[train], X_val=x[valid], y_val=labels[valid]).predict(x[test])
    on_validation = f"{100 * trees.score(x[valid], labels[valid]):.1f}"
    scores = (f"{100 * f1_score(labels[test], predicted, average=mean):.1f}" for mean in ("micro", "macro"))
    return [name, on_validation, *scores, f"{time.perf_counter() - started:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=["coauth-dblp", "email-eu", "stack-biology", "stack-physics"])
    measuring.print_table(
        ["Dataset", "Valid Micro-F1", "Test Micro-F1", "Test Macro-F1", "Seconds"],
        map(row, parser.parse_args().datasets),
    )
