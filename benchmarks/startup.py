"""How long the command takes to start, to predict on a small table, and to compile its CPU kernels once."""

import os
import sys
import tempfile
import time
from pathlib import Path

import measuring
from measuring import HEDGEROW, output_of


def wall_seconds(*command: object) -> float:
    return measuring.median_seconds(lambda: output_of(*command), least=5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table, run = folder / "roles.csv", folder / "run"
        rows = (f"t{i // 3},a{i * i % 97},{'xyz'[i % 3]}" for i in range(900))
        table.write_text("\n".join(["ticket,account,role", *rows]))
        measuring.train_metrics(
            run, table, "--hyperedge", "ticket", "--node", "account", "--label", "role", "--epochs", 2
        )
        predict = HEDGEROW, "predict", run, table, "--device", "cpu", "--out", folder / "out.csv", "--force"
        times = {
            "`hedgerow --help`": wall_seconds(HEDGEROW, "--help"),
            "`python -c 'import torch'`": wall_seconds(sys.executable, "-c", "import torch"),
            "`hedgerow predict`, 900 rows of CSV": wall_seconds(*predict),
        }
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "empty")
        started = time.perf_counter()
        output_of(*predict)
        times["The same, compiling every CPU kernel first"] = time.perf_counter() - started
    measuring.print_table(["Command", "Seconds"], ([command, f"{seconds:.2f}"] for command, seconds in times.items()))
