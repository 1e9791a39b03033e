"""Time and memory of Hedgerow's models beside public implementations, as a Markdown table.

    python benchmarks/peers.py --python PEERS/bin/python                       # AllSet and HyperGT
    python benchmarks/peers.py --python PEERS/bin/python --table comparison    # the comparison models

PEERS is a separate environment; docs/benchmarks-families.md says how to make it.
All get the same data and the sizes of `--preset paper`. Sparse features stay sparse for Hedgerow alone.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import peers_models

import hedgerow

Job = dict[str, Any]
PRECISIONS = "auto", "float32"
CONTESTS = peers_models.contests()
# The many comparison models get fewer steps, and a peer stops early once it has had this many seconds.
QUICK_STEPS, QUICK_SECONDS = 8, 0.5


def export(data: hedgerow.IncidenceStore, path: Path) -> None:
    """Where there are no features, the papers': the one-hot label plus Gaussian noise."""
    labels, features = data.table("node").labels.codes, data.table("node").features
    if features is None:
        features = np.eye(100)[labels] + np.random.default_rng(0).normal(size=(len(labels), 100))
    features = features.toarray() if hasattr(features, "toarray") else features
    np.savez(path, x=features.astype(np.float32), y=labels, **{side: data.index(side) for side in hedgerow.SIDES})


def jobs_for(name: str, contests: list[str], folder: Path, arguments: argparse.Namespace) -> list[Job]:
    data, path, jobs = hedgerow.load(name), folder / f"{name}.npz", []
    export(data, path)
    is_slow = data.count("incidence") > 100_000 and arguments.device == "cpu"
    for contest in contests:
        model, table, changes, libraries = CONTESTS[contest]
        preset = hedgerow.find("presets", f"{model}:paper")(data, "node")
        job = {"contest": contest, "dataset": name, "path": str(path), "model": model, "device": arguments.device}
        job["settings"] = {**preset, **changes}
        defaults = attrs.asdict(hedgerow.find("models", model).Settings(), recurse=False)
        job["defaults"] = {key: value for key, value in defaults.items() if isinstance(value, int | float | str)}
        job["is_sparse"] = hasattr(data.table("node").features, "toarray")
        usual = (3, 1) if is_slow else (20, 20) if table == "families" else (QUICK_STEPS, QUICK_STEPS)
        ours, theirs = (arguments.steps or steps for steps in usual)
        job["seconds"] = None if arguments.steps or table == "families" else QUICK_SECONDS
        jobs += [{**job, "library": "hedgerow", "precision": precision, "steps": ours} for precision in PRECISIONS]
        jobs += [{**job, "library": library, "precision": "float32", "steps": theirs} for library in libraries]
    return jobs


def measure(python: str, jobs: list[Job]) -> None:
    """Adds the results to each job."""
    command = [python, str(Path(__file__).with_name("peers_worker.py"))]
    printed = subprocess.run(command, input=json.dumps(jobs), stdout=subprocess.PIPE, text=True, check=True).stdout
    for job, result in zip(jobs, json.loads(printed.splitlines()[-1]), strict=True):
        job |= result


def print_table(jobs: list[Job]) -> None:
    print("| Data | Model | Library | Precision | Step, ms | Inference, ms | Peak MB | Fastest peer's step ÷ this |")
    print("|---|---|---|---|--:|--:|--:|--:|")
    for job in jobs:
        cells = [job[key] for key in ("dataset", "contest", "library", "precision")]
        if "error" in job:
            cells += [job["error"], "", "", ""]
        else:
            rivals = [other for other in jobs if all(other[key] == job[key] for key in ("dataset", "contest"))]
            steps = [other["step"] for other in rivals if other["library"] != "hedgerow" and "step" in other]
            ratio = f"{min(steps) / job['step']:.1f}" if steps and job["library"] == "hedgerow" else ""
            cells += [f"{1e3 * job['step']:,.1f}", f"{1e3 * job['inference']:,.1f}", f"{job['peak_mb']:,.0f}", ratio]
        print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", required=True, help="the interpreter that has the peers")
    parser.add_argument("--table", default="families", choices=sorted({c.table for c in CONTESTS.values()}))
    parser.add_argument("--models", nargs="+", choices=CONTESTS, help="in place of a whole table")
    parser.add_argument("--datasets", nargs="+", choices=["cora-ca", "house", "walmart"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--steps", type=int, help="how many are timed, after one to warm up")
    arguments = parser.parse_args()
    contests = arguments.models or [name for name, contest in CONTESTS.items() if contest.table == arguments.table]
    are_families = all(CONTESTS[name].table == "families" for name in contests)
    datasets = arguments.datasets or (["house", "walmart"] if are_families else ["cora-ca", "house"])
    with tempfile.TemporaryDirectory() as folder:
        jobs = [job for name in datasets for job in jobs_for(name, contests, Path(folder), arguments)]
        measure(sys.executable, [job for job in jobs if job["library"] == "hedgerow"])
        measure(arguments.python, [job for job in jobs if job["library"] != "hedgerow"])
    print_table(jobs)


if __name__ == "__main__":
    main()
