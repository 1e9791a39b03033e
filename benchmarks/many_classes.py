"""Peak memory and accuracy with many classes, on generated tables.

Each node has a class of its own. A membership has its node's class four times in five, and otherwise any.
For node and hyperedge labels, four members in five of a hyperedge share a class. The yardstick, for membership
labels without a clock, predicts the commonest training label of the node.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import HEDGEROW, print_table

CASES = ["20000 1000 incidence", "20000 10000 incidence", "100000 10000 incidence"]
SIZE, KEPT = 5, 0.8


def write_tables(folder: Path, rows: int, classes: int, level: str, kinds: list[str]) -> list[object]:
    """Returns the arguments of `train` that read them."""
    random, hyperedge = np.random.default_rng(0), np.arange(rows) // SIZE
    nodes = max(classes, rows // 10) if level == "incidence" else max(classes, rows // SIZE)
    topic, node = random.integers(classes, size=rows // SIZE), random.integers(nodes, size=rows)
    if level != "incidence":
        node = np.where(random.random(rows) < KEPT, node // classes * classes + topic[hyperedge], node) % nodes
    own = np.where(random.random(rows) < KEPT, node % classes, random.integers(classes, size=rows))
    label = pd.Series({"incidence": own, "node": np.arange(nodes) % classes, "hyperedge": topic}[level])
    label = label.map((lambda k: f"c{k};c{(k + 1) % classes}") if "multi-label" in kinds else "c{}".format)
    tables = {"incidence": pd.DataFrame({"group": hyperedge, "member": node})}
    tables["node"] = pd.DataFrame({"member": np.arange(nodes)})
    tables["hyperedge"] = pd.DataFrame({"group": np.arange(rows // SIZE)})
    tables[level]["label"] = label
    if "clock" in kinds:
        tables["hyperedge"]["day"] = pd.Timestamp("2020") + pd.to_timedelta(tables["hyperedge"]["group"], "h")
    tables["incidence"] = tables["incidence"].drop_duplicates(["group", "member"])
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return [
        *(folder / "incidence.csv", "--hyperedge", "group", "--node", "member"),
        *("--nodes", folder / "node.csv", "--hyperedges", folder / "hyperedge.csv"),
        *("--label" if level == "incidence" else f"--{level}-label", "label"),
        *(("--task", "multi-label") if "multi-label" in kinds else ()),
    ]


def peak_gb(*arguments: object) -> str:
    process = subprocess.Popen([HEDGEROW, *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    return "failed" if status else f"{usage.ru_maxrss / 2**20:.2f}"


def yardstick(folder: Path) -> float:
    table = pd.read_csv(folder / "incidence.csv").merge(pd.read_csv(folder / "predictions.csv"))
    counts = table[table["split"] == "train"].value_counts(["member", "label"]).reset_index()
    commonest, test = counts.drop_duplicates("member").set_index("member")["label"], table[table["split"] == "test"]
    return float((test["member"].map(commonest) == test["label"]).mean())


def measure(case: str, options: list[str], folder: Path) -> list[object]:
    rows, classes, level, *kinds = case.split()
    data, run = write_tables(folder, int(rows), int(classes), level, kinds), folder / "run"
    training = peak_gb("train", *data, "--set", "memory_gb=2", *options, "--out", run, "--force")
    predicting = peak_gb("predict", run, "--out", folder / "predictions.csv", "--force")
    score = json.loads((run / "metrics.json").read_text())["test"]["micro_f1"]
    beside = f"{100 * yardstick(folder):.1f}" if level == "incidence" and not kinds else ""
    return [case, training, predicting, f"{100 * score:.1f}", beside]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, help='each "ROWS CLASSES LEVEL [clock] [multi-label]"')
    parser.add_argument("--train", default="", help="more options for `train`")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = (measure(case, given.train.split(), Path(folder)) for case in given.cases)
        print_table(["Case", "`train`, GB", "`predict`, GB", "Test Micro-F1", "Yardstick"], rows)


if __name__ == "__main__":
    main()
