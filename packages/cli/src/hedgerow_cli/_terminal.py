"""Printing. Results go to stdout and all else to stderr, and users' text is never taken for markup or controls."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import typer
from rich.console import Console
from rich.table import Table

import hedgerow

stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

# Control characters, and the marks that reverse the direction of the text after them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with each control character spelled out, as in `\\x1b`."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str, *, style: str | None = None) -> None:
    """Tell the user something that is not a result."""
    stderr.print(printable(message), style=style, soft_wrap=True)


def print_json(content: Mapping[str, Any]) -> None:
    """Numbers that are not finite become null, since JSON has no word for them."""
    finite = json.loads(json.dumps(content), parse_constant=lambda _: None)
    print_lines(json.dumps(finite, indent=2).splitlines())


def print_lines(lines: Iterable[str]) -> None:
    if stdout.quiet:
        return
    with printing():
        for line in lines:
            typer.echo(printable(line))


@contextmanager
def printing() -> Iterator[None]:
    """Give a failure to write the results as a message. Typer ends quietly on a closed pipe."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again at exit
        raise hedgerow.HedgerowError(f"Cannot write to stdout: {error.strerror or error}.") from error


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*map(printable, row))
    for column in table.columns:
        column.overflow = "fold"
    with printing():
        stdout.print(table)


def in_words(value: Any) -> str:
    """A number, or a list or mapping of them, on one line."""
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {in_words(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(in_words, value))
    if isinstance(value, float):
        return f"{value:,.4f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            say(record.getMessage())
        else:
            say(f"Warning: {record.getMessage()}", style="yellow")


@contextmanager
def showing_logs() -> Iterator[None]:
    """Print what the library logs, as notes and warnings."""
    log, printer = logging.getLogger("hedgerow"), _LogPrinter()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(printer)
    try:
        yield
    finally:
        log.removeHandler(printer)
        log.setLevel(level)
