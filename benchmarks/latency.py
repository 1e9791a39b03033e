"""The time to predict one new hyperedge, and to append it, by the length of the run's history.

The tables are those of `planted.py`. The model is the default one, trained for one epoch. In Python the run is open,
and a time is a median but for the first call's. The command is timed once.
"""

import argparse
import itertools
import subprocess
import tempfile
import time
from pathlib import Path

import measuring
import pandas as pd
from planted import write_planted

import hedgerow

MEMBERS = 4
AFTER_THE_HISTORY = pd.Timestamp("2026-01-01")


def new_ticket(history: Path, is_dated: bool) -> pd.DataFrame:
    """Its accounts are those of the first rows, which are shuffled, so the active ones are likelier."""
    accounts = pd.read_csv(history, nrows=100)["account"].unique()[:MEMBERS]
    ticket = pd.DataFrame({"ticket": "new", "account": accounts})
    return ticket.assign(opened=AFTER_THE_HISTORY) if is_dated else ticket


def later(ticket: pd.DataFrame, number: int) -> pd.DataFrame:
    ticket = ticket.assign(ticket=f"new-{number}")
    return ticket.assign(opened=AFTER_THE_HISTORY + pd.Timedelta(hours=number)) if "opened" in ticket else ticket


def row(incidences: int, is_dated: bool) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        history, new, out = (Path(name) / file for file in ("roles.csv", "new.csv", "run"))
        write_planted(incidences, history, is_dated=is_dated)
        hedgerow.train(hedgerow.load(history, hyperedge="ticket", node="account", label="role"), epochs=1, out=out)
        run, ticket = hedgerow.open_run(out), new_ticket(history, is_dated)
        started = time.perf_counter()
        run.predict(ticket)
        first = time.perf_counter() - started
        predicting = measuring.median_seconds(lambda: run.predict(ticket))

        ticket.to_csv(new, index=False)
        started = time.perf_counter()
        subprocess.run([measuring.HEDGEROW, "predict", out, new], check=True, capture_output=True)
        command = time.perf_counter() - started

        numbers = itertools.count()
        appending = measuring.median_seconds(lambda: run.append(later(ticket, next(numbers)).assign(role="peer")))
    times = (f"{1000 * seconds:,.0f}" for seconds in (first, predicting, command, appending))
    return [f"{incidences:,}", "Yes" if is_dated else "No", *times]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--incidences", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    given = parser.parse_args()
    measuring.print_table(
        [
            "Incidences",
            "Clock",
            "First `run.predict` (ms)",
            "Later ones (ms)",
            "`hedgerow predict` (ms)",
            "`run.append` (ms)",
        ],
        (row(count, is_dated) for is_dated in (False, True) for count in given.incidences),
    )
