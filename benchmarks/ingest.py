"""Time and peak memory of importing a CSV file, and of the structural features.

    python benchmarks/ingest.py --rows 500000 5000000 --dataset coauth-dblp
    python benchmarks/ingest.py --rows 5000000 --text

Each measurement runs in a fresh process with an empty cache of features.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def write_csv(path: Path, rows: int, text: bool) -> None:
    """Memberships with heavy-tailed sizes and degrees, a label, a number, a category, a date and perhaps a text."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    random = np.random.default_rng(0)

    def names(prefix: str, numbers: Any) -> Any:
        return pc.binary_join_element_wise(prefix, pa.array(numbers.astype(np.int64)).cast(pa.string()), "")

    table = {
        "ticket": names("T", rows // 5 * random.random(rows) ** 2),
        "account": names("user", rows // 10 * random.random(rows) ** 3),
        "role": names("role", random.integers(4, size=rows)),
        "hours": random.lognormal(size=rows).round(2),
        "team": names("team", random.integers(30, size=rows)),
        "opened": np.datetime64("2020-01-01") + random.integers(1500, size=rows),
    }
    if text:  # Twelve words, about 90 bytes, and another in every row.
        letters = list("abcdefghijklmnopqrstuvwxyz")
        vocabulary = pa.array(["".join(random.choice(letters, random.integers(3, 11))) for _ in range(50_000)])
        words = (vocabulary.take((len(vocabulary) * random.random(rows) ** 3).astype(int)) for _ in range(12))
        table["comment"] = pc.binary_join_element_wise(*words, " ")
    csv.write_csv(pa.table(table), path, csv.WriteOptions(quoting_style="none"))


def import_csv(path: Path) -> float:
    """Everything is timed, the imports of the libraries too."""
    start = time.perf_counter()
    import hedgerow

    store = hedgerow.load(path, hyperedge="ticket", node="account", label="role")
    hedgerow.save(store, path.with_suffix(".h5"))
    return time.perf_counter() - start


def structural_features(source: str | Path) -> float:
    import hedgerow

    store = hedgerow.load(source)
    with tempfile.TemporaryDirectory() as os.environ["HEDGEROW_CACHE"]:
        start = time.perf_counter()
        for name in ("centralities", "within-order"):
            hedgerow.find("transforms", name)().features(store)
        return time.perf_counter() - start


def text_features(source: Path) -> float:
    """Fitting, and then every row's features, a batch at a time."""
    import numpy as np

    import hedgerow

    store, start = hedgerow.load(source), time.perf_counter()
    transform = hedgerow.find("transforms", "text")()
    transform.fit(store, hedgerow.FitContext("incidence", np.zeros(store.count("incidence"), np.int8), 0))
    look_up = transform.lookups(store)["incidence"]
    for rows in hedgerow.chunks(store.count("incidence"), 2**17):
        look_up(np.arange(rows.start, rows.stop))
    return time.perf_counter() - start


def _with_peak_memory(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return job(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_fresh_process(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, job, *arguments).result()


def report(what: str, job: Callable[..., float], source: str | Path) -> None:
    seconds, megabytes = in_fresh_process(job, source)
    print(f"{what:<60}{seconds:8.2f} s{megabytes:8.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="*", default=[500_000, 5_000_000])
    parser.add_argument("--dataset", nargs="*", default=[], help="named datasets to make features for")
    parser.add_argument("--text", action="store_true", help="add a column of free text that never repeats")
    arguments = parser.parse_args()
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "memberships.csv")
            in_fresh_process(write_csv, path, rows, arguments.text)
            report(f"import of {rows:,} rows ({path.stat().st_size / 1e6:.0f} MB) to a store", import_csv, path)
            report(f"centralities and WithinOrderPE of {rows:,} rows", structural_features, path.with_suffix(".h5"))
            if arguments.text:
                report(f"text features of {rows:,} rows", text_features, path.with_suffix(".h5"))
    for name in arguments.dataset:
        report(f"centralities and WithinOrderPE of {name}", structural_features, name)


if __name__ == "__main__":
    main()
