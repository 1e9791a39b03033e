"""Every command's wall time on a small and a large table, through the command and through Python.

A Python time is that of a call in a process that has already made the same call on a small table.
"""

import argparse
import contextlib
import logging
import shlex
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from ingest import write_csv
from measuring import HEDGEROW, output_of, print_table

import hedgerow

ROLES = {"hyperedge": "ticket", "node": "account", "label": "role"}
CHAIN = {"models": ["hmp"], "only": {"length": 1, "heterophilic": False}, "seeds": 1, "epochs": 3}
JOBS: dict[str, Callable[[], object]] = {
    "import all.csv --hyperedge ticket --node account --label role --out all.h5": lambda: hedgerow.save(
        hedgerow.load("all.csv", **ROLES), "all.h5"
    ),
    "info all.h5": lambda: hedgerow.describe("all.h5"),
    "export all.h5 --out again.csv": lambda: hedgerow.save(hedgerow.load("all.h5"), "again.csv"),
    "export all.h5 --out again.json": lambda: hedgerow.save(hedgerow.load("all.h5"), "again.json"),
    "train all.h5 --epochs 3 --out run": lambda: hedgerow.train("all.h5", epochs=3, out="run"),
    "predict run --out own.csv": lambda: hedgerow.save(hedgerow.open_run("run").predict(), "own.csv"),
    "predict run new.csv --out new-out.csv": lambda: hedgerow.save(
        hedgerow.open_run("run").predict("new.csv"), "new-out.csv"
    ),
    "predict run blank.csv --consistent --out decided.csv": lambda: hedgerow.save(
        hedgerow.open_run("run").predict("blank.csv", consistent=True), "decided.csv"
    ),
    "explain run new.csv --hyperedge-id first --out why.csv": lambda: hedgerow.save(
        hedgerow.open_run("run").explain("new.csv", hyperedge_id="first"), "why.csv"
    ),
    "evaluate run new.csv": lambda: hedgerow.open_run("run").evaluate("new.csv"),
    "embed run --level node --out nodes.parquet": lambda: hedgerow.save(
        hedgerow.open_run("run").embed(level="node"), "nodes.parquet"
    ),
    "report run": lambda: hedgerow.report(hedgerow.open_run("run"), "run/report.html"),
    "append run new.csv": lambda: hedgerow.open_run("run").append("new.csv"),
    "update run --epochs 1 --out run-2": lambda: hedgerow.update("run", epochs=1, out="run-2"),
    "train all.h5 --epochs 3 --refit --out final": lambda: hedgerow.train("all.h5", epochs=3, refit=True, out="final"),
    "tune all.h5 --trials 2 --epochs 1 --search lr=0.01,0.02 --out search": lambda: hedgerow.tune(
        "all.h5", trials=2, epochs=1, space={"lr": "0.01,0.02"}, out="search"
    ),
    "compare all.h5 --model hmp --seeds 1 --epochs 1 --out table": lambda: hedgerow.compare(
        "all.h5", ["hmp"], seeds=1, epochs=1, out="table"
    ),
    "reproduce hyperchains --model hmp --only length=1 --only heterophilic=false --seeds 1 --epochs 3 --out paper": (
        lambda: hedgerow.reproduce("hyperchains", out="paper", **CHAIN)
    ),
    "plugins": lambda: [hedgerow.plugins(kind) for kind in hedgerow.KINDS],
}


def times(rows: int, in_python: bool, jobs: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_csv(Path("all.csv"), rows, text=False)
        new = pd.read_csv("all.csv", nrows=200)
        tickets = ("new-" + new["ticket"]).mask(new["ticket"] == new["ticket"][0], "first")
        new.assign(ticket=tickets).to_csv("new.csv", index=False)
        new.assign(ticket=tickets).drop(columns="role").to_csv("blank.csv", index=False)
        seconds = []
        for command in jobs:
            started = time.perf_counter()
            JOBS[command]() if in_python else output_of(HEDGEROW, *shlex.split(command))
            seconds.append(f"{time.perf_counter() - started:.2f}")
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000, 500_000])
    sizes, jobs = parser.parse_args().rows, list(JOBS)
    logging.disable(logging.WARNING)
    times(500, True, jobs)
    cases = [(rows, in_python) for rows in sizes for in_python in (False, True)]
    header = [f"{rows:,} rows, {'Python' if in_python else 'command'}" for rows, in_python in cases]
    print_table(
        ["Seconds", *header], zip((f"`{job}`" for job in jobs), *(times(*case, jobs) for case in cases), strict=True)
    )


if __name__ == "__main__":
    main()
