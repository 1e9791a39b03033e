"""Test scores and wall time of `hedgerow train DATASET`, with no settings unless some follow `--`."""

import argparse
import json
import os
import statistics
import time
from pathlib import Path

import measuring

SEEDS = {"coauth-dblp": 1, "email-eu": 1, "stack-biology": 3, "stack-physics": 1, "walmart": 1, "cora": 3, "cora-ca": 3}


def processor_seconds() -> float:
    return os.times().children_user + os.times().children_system


def result(name: str, seed: int, arguments: list[str], out: Path) -> dict[str, float]:
    """One run's scores. They are kept, so that a stopped benchmark carries on where it was."""
    folder = out / "_".join([Path(name).stem, *(argument.strip("-") for argument in arguments), str(seed)])
    record = folder / "benchmark.json"
    if not record.exists():
        started, used = time.perf_counter(), processor_seconds()
        metrics = measuring.train_metrics(folder, name, "--seed", seed, *arguments)
        scores = {f"{part} {key}": 100 * score for part in ("valid", "test") for key, score in metrics[part].items()}
        times = {"wall": time.perf_counter() - started, "processor": processor_seconds() - used}
        record.write_text(json.dumps(scores | times))
    return dict(json.loads(record.read_text()))


def row(name: str, seeds: int, arguments: list[str], out: Path) -> list[object]:
    results = [result(name, seed, arguments, out) for seed in range(seeds)]

    def summary(key: str) -> str:
        values = [entry[key] for entry in results]
        return f"{statistics.mean(values):.1f}" + (f" ± {statistics.stdev(values):.1f}" if seeds > 1 else "")

    scores = map(summary, ("valid micro_f1", "test micro_f1", "test macro_f1"))
    return [
        name,
        seeds,
        *scores,
        *(round(statistics.mean(entry[key] for entry in results)) for key in ("wall", "processor")),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=list(SEEDS))
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("arguments", nargs="*", help="for `hedgerow train`")
    given = parser.parse_args()
    measuring.print_table(
        ["Dataset", "Runs", "Valid Micro-F1", "Test Micro-F1", "Test Macro-F1", "Wall (s)", "CPU (s)"],
        (row(name, given.seeds or SEEDS.get(name, 1), given.arguments, given.out) for name in given.datasets),
    )
