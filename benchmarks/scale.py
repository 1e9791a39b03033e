"""From a CSV file to a predictions file, at sizes that do not fit in the memory allowed.

    python benchmarks/scale.py --incidences 500000 5000000 50000000

Each stage is one command in a process of its own, with an empty cache of features. Peak memory is its largest resident
set, mapped files included. Scratch is the most disk that it held beyond what it left, so keep the disk quiet.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import HEDGEROW, output_of, print_table

ROLES = "--hyperedge ticket --node account --label role"
SMALL_MODEL = "--set heads=1 --set memory_gb=4"


def measure(folder: Path, command: str) -> list[str]:
    environment = {**os.environ, "HEDGEROW_CACHE": str(folder / "cache"), "HEDGEROW_SCRATCH": str(folder / "scratch")}
    started, least_free = time.perf_counter(), shutil.disk_usage(folder).free
    process = subprocess.Popen([HEDGEROW, *command.split()], cwd=folder, env=environment, stdout=2)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        least_free = min(least_free, shutil.disk_usage(folder).free)
        time.sleep(0.05)
    seconds, process.returncode = time.perf_counter() - started, ended[1]
    if process.returncode or any(folder.glob("scratch/*")):
        raise SystemExit(f"`{command}` failed, or left scratch files.")
    scratch = max(0, shutil.disk_usage(folder).free - least_free)
    return [f"{seconds:,.0f} s", f"{ended[2].ru_maxrss / 2**20:.2f} GB", f"{scratch / 2**30:.1f} GB"]


def stages(incidences: int, epochs: int, within: Path | None, is_dated: bool) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory(dir=within) as name:
        folder, size = Path(name), f"{incidences:,}"
        # In another process, since a child's peak memory starts from its parent's.
        script, options = Path(__file__).with_name("planted.py"), ["--dated"] if is_dated else []
        known = output_of(sys.executable, script, incidences, folder / "roles.csv", *options)
        yield [size, "import", *measure(folder, f"import roles.csv {ROLES} --out roles.h5"), " ".join(known.split())]
        cost = measure(folder, f"train roles.h5 {SMALL_MODEL} --epochs {epochs} --out run")
        metrics, header = (json.loads((folder / "run" / file).read_text()) for file in ("metrics.json", "run.json"))
        plan = ", ".join(f"{key} {header['settings'][key]}" for key in ("batch_size", "recompute"))
        scores = f"{metrics['seconds_per_step']:.2f} s a step, test Micro-F1 {metrics['test']['micro_f1']:.1%}"
        yield [size, "train", *cost, f"{plan}, {scores}"]
        cost = measure(folder, "predict run --out predictions.csv")
        with (folder / "predictions.csv").open("rb") as file:
            yield [size, "predict", *cost, f"{sum(1 for _ in file) - 1:,} rows"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--incidences", type=int, nargs="+", default=[500_000, 5_000_000, 50_000_000])
    parser.add_argument("--epochs", type=int, default=80)
    parser.add_argument("--folder", type=Path, help="where to work; the largest size needs 15 GB of disk")
    parser.add_argument("--dated", action="store_true", help="give the tickets dates, and so the run a clock")
    given = parser.parse_args()
    rows = (row for count in given.incidences for row in stages(count, given.epochs, given.folder, given.dated))
    print_table(["Incidences", "Stage", "Time", "Peak memory", "Scratch", ""], rows)


if __name__ == "__main__":
    main()
