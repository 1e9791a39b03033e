"""Time and memory of AllSet and HyperGT beside public implementations, as a Markdown table.

    python benchmarks/peers.py --python PEERS/bin/python

PEERS is a separate environment; docs/benchmarks-families.md says how to make it.
All get the same data and the sizes of `--preset paper`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import hedgerow

Job = dict[str, Any]
PRECISIONS = "auto", "float32"
# Each row's model, its changes to the paper's settings, and the libraries that have it.
CONTESTS: dict[str, tuple[str, dict[str, Any], list[str]]] = {
    "allset-transformer": ("allset-transformer", {}, ["dhg-bench", "topomodelx", "pyg-hyper-nn"]),
    "alldeepsets": ("alldeepsets", {}, ["dhg-bench", "topomodelx"]),
    "hypergt": ("hypergt", {}, ["dhg-bench"]),
    "hypergt, no noise or structure loss": ("hypergt", {"noise_samples": 0, "structure_weight": 0}, ["pyg-hyper-nn"]),
}


def export(data: hedgerow.IncidenceStore, path: Path) -> None:
    """The papers' features: the one-hot label plus Gaussian noise."""
    labels = data.table("node").labels.codes
    features = np.eye(100)[labels] + np.random.default_rng(0).normal(size=(len(labels), 100))
    np.savez(path, x=features.astype(np.float32), y=labels, **{side: data.index(side) for side in hedgerow.SIDES})


def jobs_for(name: str, folder: Path, arguments: argparse.Namespace) -> list[Job]:
    data, path, jobs = hedgerow.load(name), folder / f"{name}.npz", []
    export(data, path)
    is_slow = data.count("incidence") > 100_000 and arguments.device == "cpu"
    for contest in arguments.models:
        model, changes, libraries = CONTESTS[contest]
        preset = hedgerow.find("presets", f"{model}:paper")(data, "node")
        job = {"contest": contest, "dataset": name, "path": str(path), "model": model, "device": arguments.device}
        job["settings"] = {**preset, **changes}
        ours, theirs = (arguments.steps or steps for steps in ((3, 1) if is_slow else (20, 20)))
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
    parser.add_argument("--datasets", nargs="+", default=["house", "walmart"], choices=["house", "walmart"])
    parser.add_argument("--models", nargs="+", default=list(CONTESTS), choices=CONTESTS)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--steps", type=int, help="how many are timed, after one to warm up")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs = [job for name in arguments.datasets for job in jobs_for(name, Path(folder), arguments)]
        measure(sys.executable, [job for job in jobs if job["library"] == "hedgerow"])
        measure(arguments.python, [job for job in jobs if job["library"] != "hedgerow"])
    print_table(jobs)


if __name__ == "__main__":
    main()
