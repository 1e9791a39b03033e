"""Named datasets as NumPy files, for timing a host that has neither the datasets package nor what it needs.

Structure, labels and splits are the real ones. Features are random, as the yardstick's are, and of the real widths.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import hedgerow

# Where incidences are labelled, the paper's preset gives each its rank by four centralities.
_WITHIN_ORDER_WIDTH = 4


def pack(name: str, folder: Path) -> None:
    data = hedgerow.load(name)
    (level,) = data.labelled_levels()
    table = data.table(level)
    about = {
        "level": level,
        "counts": {level: data.count(level) for level in hedgerow.LEVELS},
        "metadata": {key: data.metadata[key] for key in ("dataset", "name", "settings") if key in data.metadata},
    }
    arrays = {side: data.index(side) for side in hedgerow.SIDES} | {"labels": table.labels.codes, "split": table.split}
    narrow = {key: np.asarray(values, np.int32) for key, values in arrays.items() if values is not None}
    np.savez(folder / f"{name}.npz", about=json.dumps(about), **narrow)


def load(path: Path) -> hedgerow.Hypergraph:
    from padded_baseline import CASES

    arrays, random = np.load(path), np.random.default_rng(0)
    about = json.loads(arrays["about"].item())
    tables = {f"{level}s": hedgerow.Table(count) for level, count in about["counts"].items()}
    data = hedgerow.Hypergraph(arrays["hyperedge"], arrays["node"], metadata=about["metadata"], **tables)
    labels = hedgerow.Categorical(arrays["labels"], np.arange(arrays["labels"].max() + 1).astype(str))
    data = data.replace(about["level"], labels=labels, split=arrays.get("split"))
    widths = {"node": CASES[path.stem].features}
    if about["level"] == "incidence":
        widths["incidence"] = _WITHIN_ORDER_WIDTH
    for level, width in widths.items():
        data = data.replace(level, features=random.standard_normal((data.count(level), width), np.float32))
    return data


def train_metrics(path: Path, settings: dict[str, object]) -> dict[str, Any]:
    """Train in a process of its own. Its warnings are shown, since they say if the kernels were not used."""
    command = [sys.executable, __file__, "train", str(path), json.dumps(settings)]
    return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["pack", "train"])
    parser.add_argument("path", type=Path, help="the folder to fill, or the file to train on")
    parser.add_argument("rest", nargs="*", help="the datasets to pack, or the settings as JSON")
    given = parser.parse_args()
    if given.action == "pack":
        from measuring import GPU_DATASETS

        for dataset in given.rest or GPU_DATASETS:
            pack(dataset, given.path)
    else:
        run = hedgerow.train(load(given.path), settings=json.loads(given.rest[0]), transforms=())
        print(json.dumps({key: run.metrics[key] for key in ("seconds_per_step", "peak_memory_mb")}))
