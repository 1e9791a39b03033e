"""The default beside an expert's model on practitioners' tables, in accuracy and in processor time to train.

FOLDER holds a folder for each table, as docs/benchmarks.md describes. Each run has a process of its own.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

import measuring

SCRIPTS = Path(__file__).with_name("tables")


def mean_of_runs(script: str, table: Path, runs: list[list[str]]) -> dict[str, float]:
    results = [json.loads(measuring.output_of(sys.executable, SCRIPTS / script, table, *run)) for run in runs]
    return {key: statistics.mean(result[key] for result in results) for key in ("micro_f1", "log_loss", "cpu_seconds")}


def row(table: Path, seeds: int, settings: list[str], ratios: list[float]) -> list[str]:
    expert = mean_of_runs("expert.py", table, [[]])
    ours = mean_of_runs("replay.py", table, [[f"seed={seed}", *settings] for seed in range(seeds)])
    ratios.append(ours["cpu_seconds"] / expert["cpu_seconds"])
    cells = ["{micro_f1:.1f} / {log_loss:.3f}, {cpu_seconds:.1f} s".format(**scores) for scores in (ours, expert)]
    return [table.name, *cells, f"{ratios[-1]:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", help="by default, all in the folder")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="settings for Hedgerow")
    given = parser.parse_args()
    names = given.tables or sorted(card.parent.name for card in given.folder.glob("*/task.json"))
    if not names:
        sys.exit(f"No folder in {given.folder} has a task.json.")
    ratios: list[float] = []
    measuring.print_table(
        ["Table", "Hedgerow: Micro-F1 / log loss, time", "The expert", "Ratio of times"],
        (row(given.folder / name, given.seeds, given.set, ratios) for name in names),
    )
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.1f}")
