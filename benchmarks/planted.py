"""Write a membership table of any length, with heavy-tailed sizes and degrees and a planted signal.

Each account has a hidden standing. Its role on a ticket says whether that standing, with some noise, lies below, near
or above the mean of the ticket's other members. So a model needs the known roles of the account's other memberships,
and those of its fellow members. Neither the ids nor the order of the rows say anything.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

ROLES = pa.array(["junior", "peer", "lead"])
ROWS_PER_PIECE = 2_000_000
INCIDENCES_PER_ACCOUNT = 10
LARGEST_TICKET = 5000
NOISE = 0.25
BLANK_SHARE = 0.05
START, SECONDS = np.datetime64("2022-01-01", "s"), 3 * 365 * 86_400


class Yardsticks(NamedTuple):
    """Accuracies on the rows that have a role: of always guessing the commonest, and of knowing every standing."""

    majority: float
    noise_free: float


def memberships(incidences: int, accounts: int, random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pieces of whole tickets, which each piece numbers from 0. Low account numbers are the hubs."""
    while incidences:
        sizes = np.minimum(2 + 3.6 * random.pareto(2, min(incidences, ROWS_PER_PIECE) // 5 + 2), LARGEST_TICKET)
        ticket = np.repeat(np.arange(len(sizes)), sizes.astype(np.int64))
        pairs = np.sort(ticket * accounts + (accounts * random.random(len(ticket)) ** 2.5).astype(np.int64))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0][:incidences]
        incidences -= len(pairs)
        yield np.divmod(pairs, accounts)


def above_the_others(ticket: np.ndarray, standing: np.ndarray) -> np.ndarray:
    others = np.bincount(ticket, standing)[ticket] - standing
    return standing - others / np.maximum(np.bincount(ticket)[ticket] - 1, 1)


def named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def write_planted(incidences: int, out: Path | str, seed: int = 0, is_dated: bool = False) -> Yardsticks:
    """Write `incidences` rows of ticket, account, role and any date to the CSV file `out`, a piece at a time."""
    random, for_dates = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    accounts = max(incidences // INCIDENCES_PER_ACCOUNT, 10)
    standing, account_id = random.standard_normal(accounts), random.permutation(accounts)
    thresholds, tickets_so_far, role_counts, agreeing = None, 0, np.zeros(len(ROLES), np.int64), 0
    with Path(out).open("wb") as file:
        file.write(b"ticket,account,role,opened\n" if is_dated else b"ticket,account,role\n")
        for ticket, account in memberships(incidences, accounts, random):
            margin = above_the_others(ticket, standing[account])
            noisy = margin + NOISE * random.standard_normal(len(margin))
            if thresholds is None:
                thresholds = np.quantile(noisy, [1 / 3, 2 / 3])
            role, tickets = np.digitize(noisy, thresholds), ticket[-1] + 1
            known = (random.random(tickets) >= BLANK_SHARE)[ticket]
            role_counts += np.bincount(role[known], minlength=len(ROLES))
            agreeing += np.count_nonzero((np.digitize(margin, thresholds) == role) & known)
            ticket_id, shuffled = tickets_so_far + random.permutation(tickets), random.permutation(len(ticket))
            tickets_so_far += tickets
            piece = {
                "ticket": named("T-", ticket_id[ticket[shuffled]]),
                "account": named("user-", account_id[account[shuffled]]),
                "role": ROLES.take(pa.array(role[shuffled], mask=~known[shuffled])),
            }
            if is_dated:
                piece["opened"] = pa.array((START + for_dates.integers(SECONDS, size=tickets))[ticket[shuffled]])
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(piece), file, options)
    return Yardsticks(float(role_counts.max() / role_counts.sum()), float(agreeing / role_counts.sum()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("incidences", type=lambda text: int(float(text)), help="such as 500000 or 5e7")
    parser.add_argument("out", type=Path, help="a .csv file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dated", action="store_true", help="give each ticket a random time within three years")
    given = parser.parse_args()
    yardsticks = write_planted(given.incidences, given.out, given.seed, given.dated)
    print(f"Majority class: {yardsticks.majority:.1%}. Noise-free rule: {yardsticks.noise_free:.1%}.")
