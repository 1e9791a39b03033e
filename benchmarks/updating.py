"""`update` beside training anew on the same history, in accuracy on later rows and in processor time.

FOLDER holds a folder for each table, as docs/benchmarks.md describes. A run is trained on the earliest rows, the
next are appended, and the rows after those are scored. With `--part valid` the test rows are not read at all.
"""

import argparse
import logging
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import measuring
import pandas as pd

import hedgerow

sys.path.insert(0, str(Path(__file__).with_name("tables")))
from replay import LABEL_OPTION, tables
from task import Task

# In twentieths of the test part, which is the last 15% of a table: where appending starts, and scoring starts and ends.
PERIODS = {"test": (-20, 0, 20), "valid": (-40, -20, 0)}


def stretches(task: Task, part: str) -> tuple[hedgerow.IncidenceStore, list[tuple[pd.DataFrame, dict[str, Any]]]]:
    """The data to train on, and the tables to append and to score."""
    period, (appended, scored, end) = task.periods(), PERIODS[part]
    chosen = period < appended, period.between(appended, scored - 1), period.between(scored, end - 1)
    (rows, sides), *later = (tables(task, period.index[some], ["split"]) for some in chosen)
    roles = {"hyperedge": task.hyperedge, "node": task.node, LABEL_OPTION[task.level]: task.label}
    return hedgerow.load(rows, **roles, **sides), later


def timed(work: Callable[[], hedgerow.Run]) -> tuple[hedgerow.Run, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def rows_for(task: Task, part: str, seeds: int, refit: bool) -> Iterator[list[str]]:
    first, ((new, new_sides), (scored, scored_sides)) = stretches(task, part)
    results = defaultdict(list)
    for seed in range(seeds):
        old = hedgerow.train(first, seed=seed)  # which also compiles the kernels and imports the estimators
        old.append(new, **new_sides)
        updated, seconds = timed(partial(hedgerow.update, old, refit=refit))
        runs = {"The old run": (old, 0.0), "`update`": (updated, seconds)}
        runs["`train`"] = timed(partial(hedgerow.train, updated.data, seed=seed, refit=refit))
        for name, (run, seconds) in runs.items():
            results[name].append((100 * run.evaluate(scored, **scored_sides)["micro_f1"], seconds))
    retraining = statistics.mean(seconds for _, seconds in results["`train`"])
    for name, measured in results.items():
        scores, times = zip(*measured, strict=True)
        each, seconds = ", ".join(f"{score:.1f}" for score in scores), statistics.mean(times)
        cost = [f"{seconds:.1f} s", f"{seconds / retraining:.2f}"] if seconds else ["", ""]
        yield [task.folder.name, name, f"{statistics.mean(scores):.1f} ({each})", *cost]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", default=["enron-roles", "f1-results"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--part", choices=PERIODS, default="test")
    parser.add_argument("--refit", action="store_true", help="for both `update` and `train`")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    measuring.print_table(
        ["Table", "Run", "Micro-F1 (by seed)", "Time", "Share of `train`'s"],
        (
            row
            for name in given.tables
            for row in rows_for(Task(given.folder / name), given.part, given.seeds, given.refit)
        ),
    )
