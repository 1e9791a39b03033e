"""Make up a help desk's tickets, learn who plays which role on them, and predict next week's roles.

Each ticket has a reporter, an assignee, a reviewer and a few watchers. An account's team hints at its role, and
the rest shows only within the ticket: of the two engineers, the more experienced one reviews.
"""

import argparse
import csv
import random
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

TEAM_SIZES = {"customer": 120, "engineer": 60, "manager": 20}
TICKETS, NEXT_WEEK = range(1, 501), range(501, 541)
START, BETWEEN_TICKETS = datetime(2024, 1, 1), timedelta(weeks=1) / len(NEXT_WEEK)
COMMANDS = (
    "train roles.csv --hyperedge ticket --node account --label role --nodes accounts.csv --epochs 100"
    " --out run --force",
    "predict run next-week.csv --out predictions.csv --force",
)


def write_tables(folder: Path) -> None:
    draw = random.Random(0)
    team_of = [team for team, size in TEAM_SIZES.items() for _ in range(size)]
    draw.shuffle(team_of)
    accounts = [(f"user-{i:03}", team, round(draw.uniform(0, 20), 1)) for i, team in enumerate(team_of)]
    years = {account: experience for account, _, experience in accounts}
    teams = {team: [account for account, own, _ in accounts if own == team] for team in TEAM_SIZES}

    def memberships(tickets: range) -> Iterator[tuple[str, str, str]]:
        for ticket in tickets:
            junior, senior = sorted(draw.sample(teams["engineer"], 2), key=years.__getitem__)
            roles = [(draw.choice(teams["customer"]), "reporter"), (junior, "assignee"), (senior, "reviewer")]
            roles += [(manager, "watcher") for manager in draw.sample(teams["manager"], draw.randint(0, 3))]
            draw.shuffle(roles)
            yield from ((f"T-{ticket}", account, role) for account, role in roles)

    def write(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        with (folder / name).open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *rows])

    folder.mkdir(parents=True, exist_ok=True)
    write("accounts.csv", ["account", "team", "years"], accounts)
    write("roles.csv", ["ticket", "account", "role"], memberships(TICKETS))
    for name, tickets in {"tickets.csv": TICKETS, "next-week-tickets.csv": NEXT_WEEK}.items():
        write(name, ["ticket", "opened"], ((f"T-{ticket}", START + ticket * BETWEEN_TICKETS) for ticket in tickets))
    answers = list(memberships(NEXT_WEEK))
    write("next-week.csv", ["ticket", "account"], (row[:2] for row in answers))
    write("next-week-roles.csv", ["ticket", "account", "role"], answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("demo"), help="where the files go")
    parser.add_argument("--tables-only", action="store_true", help="write the tables and stop")
    given = parser.parse_args()
    write_tables(folder := given.folder)
    if given.tables_only:
        return
    print(f"$ cd {shlex.quote(str(folder))}")
    for command in COMMANDS:
        print(f"\n$ hedgerow {command}", flush=True)
        subprocess.run([sys.executable, "-m", "hedgerow_cli", *command.split()], cwd=folder, check=True)
    print("\n$ head predictions.csv", *(folder / "predictions.csv").read_text().splitlines()[:10], sep="\n")


if __name__ == "__main__":
    main()
