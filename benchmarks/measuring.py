"""What the speed benchmarks share."""

import json
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

CPU_DATASETS = ["stack-biology", "house", "senate", "20newsgroups"]
GPU_DATASETS = [*CPU_DATASETS, "coauth-dblp", "email-eu", "stack-physics", "congress", "walmart"]
HEDGEROW = str(Path(sys.executable).with_name("hedgerow"))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def output_of(*command: object) -> str:
    finished = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
    if finished.returncode:
        sys.exit(finished.stderr)
    return finished.stdout


def train_metrics(folder: Path, *arguments: object) -> dict[str, Any]:
    """Run `hedgerow train` in a process of its own, and return its metrics."""
    output_of(HEDGEROW, "train", *arguments, "--out", folder, "--force")
    return dict(json.loads((folder / "metrics.json").read_text()))


def median_seconds(work: Callable[[], object], device: str = "cpu", budget: float = 0.3, least: int = 3) -> float:
    """After one warm-up call, the median of at least `least` calls, or of as many as fit the budget."""
    seconds: list[float] = []
    while len(seconds) <= least or sum(seconds[1:]) < budget:
        started = time.perf_counter()
        work()
        if device == "cuda":
            sys.modules["torch"].cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


def write_archive_for_yardstick(name: str, folder: Path, data: Any = None) -> None:
    """Give `padded_baseline.py` the same incidences as Hedgerow trains on, in the layout that it reads."""
    import numpy as np

    import hedgerow

    data = hedgerow.load(name if data is None else data)
    order, offsets = data.grouping("hyperedge")
    members = np.split(data.index("node")[order], offsets[1:-1])
    (folder / "hypergraph.txt").write_text("\n".join(" ".join(map(str, line)) for line in members))
    with tarfile.open(folder / f"{name}.tar.xz", "w:xz", preset=0) as archive:
        archive.add(folder / "hypergraph.txt", f"{name}/hypergraph.txt")
