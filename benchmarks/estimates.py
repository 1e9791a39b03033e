"""The memory that `train` expects a full batch to need, beside the peak of two epochs without a blend.

The peak leaves out that of the same model on a tiny dataset, which is the libraries' share.
"""

import argparse
import io
import logging
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from measuring import print_table

import hedgerow

# Models with a state for each incidence get the smaller dataset.
ON_INCIDENCES = "hmp", "conhd", "whatsnet", "hst", "hat", "hnn", "linear", "trees"
OTHER_CASES = [
    "stack-biology preset=paper",
    "stack-biology recompute=on",
    "roles",
    "roles-dated",
    "roles-categories",
    "roles-text",
    "roles-classes",
]
ROWS = 20_000
POWERS = {"kB": -10, "MB": 0, "GB": 10}


def generated(kind: str) -> hedgerow.IncidenceStore:
    """Random roles: with a clock, 100 columns of 2,000 categories, 40 words of text, or 10,000 classes."""
    random, ticket = np.random.default_rng(0), np.arange(ROWS) // 5
    table = pd.DataFrame({"ticket": ticket, "account": random.integers(400, size=ROWS) * 5 + np.arange(ROWS) % 5})
    table["role"] = random.integers(10_000 if kind == "classes" else 3, size=ROWS).astype(str)
    if kind == "dated":
        table["day"] = pd.Timestamp("2020") + pd.to_timedelta(ticket, "h")
    if kind == "categories":
        columns = {f"kind{k}": np.char.add("v", random.integers(2000, size=ROWS).astype(str)) for k in range(100)}
        table = table.join(pd.DataFrame(columns))
    if kind == "text":
        words = np.array(["".join(letters) for letters in random.choice(list("abcdefghiklmnoprstu"), (20_000, 6))])
        table["note"] = [" ".join(line) for line in words[random.zipf(1.2, (ROWS, 40)) % len(words)]]
    return hedgerow.load(table, hyperedge="ticket", node="account", label="role")


def measure(case: str) -> list[str]:
    name, *pairs = case.split()
    settings = {"epochs": 2, "batch_size": 0, "blend": (), **dict(pair.split("=") for pair in pairs)}
    data = generated(name.removeprefix("roles-")) if name.startswith("roles") else hedgerow.load(name)
    libraries = hedgerow.train("zoo", settings=settings).metrics["peak_memory_mb"]
    said, log = io.StringIO(), logging.getLogger("hedgerow")
    log.addHandler(logging.StreamHandler(said))
    log.setLevel(logging.INFO)
    peak = hedgerow.train(data, settings=settings).metrics["peak_memory_mb"] - libraries
    number, unit = re.findall(r"needs about (\S+) (.B)", said.getvalue())[0]
    estimate = float(number.replace(",", "")) * 2 ** POWERS[unit]
    return [case, f"{estimate:.0f}", str(peak), f"{estimate / max(peak, 1):.2f}"]


def main() -> None:
    models = sorted(hedgerow.plugins("models"))
    cases = [f"{'stack-biology' if name in ON_INCIDENCES else 'dblp-ca'} model={name}" for name in models]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=cases + OTHER_CASES, help='each "DATASET KEY=VALUE ..."')

    def in_own_process(case: str) -> list[str]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(measure, case).result()

    print_table(["Run", "Estimate, MB", "Peak, MB", "Ratio"], map(in_own_process, parser.parse_args().cases))


if __name__ == "__main__":
    main()
