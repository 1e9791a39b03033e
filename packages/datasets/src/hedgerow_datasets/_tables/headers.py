"""What the first lines of a text table show: where its header is, and how its cells are set apart."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hedgerow import HedgerowError

from .options import Options
from .raw import MAX_TITLE_LINES, check_width, header_row, keys_named

DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 100
_QUOTED = re.compile(r'"[^"]*"')


class Header(NamedTuple):
    """The header of a text table.

    Attributes:
        line: Its first line, as written.
        skipped: The number of lines above it.
        width: The number of cells in a row.
        is_short: Whether each row starts with a name that has no heading, as R's write.table has it.
        is_spaced: Whether a space follows each delimiter.
    """

    line: str
    skipped: int
    delimiter: str
    width: int
    is_short: bool
    is_spaced: bool

    @classmethod
    def of(cls, path: Path, lines: Sequence[str], keys: Sequence[str], options: Options) -> "Header":
        """Unless --skip-rows says otherwise, it is the line that names the `keys`."""
        skipped = options.skip_rows
        if skipped is None:
            breaks = re.compile(f'["{re.escape(DELIMITERS + (options.delimiter or ""))}]')
            skipped = header_row([breaks.split(line[: 2**16]) for line in lines[:MAX_TITLE_LINES]], keys)
        while skipped < len(lines) and not lines[skipped].strip():
            skipped += 1
        if skipped >= len(lines):
            raise HedgerowError(f"{path} is empty{' after --skip-rows' if options.skip_rows else ''}. Export it again.")
        line, lines = lines[skipped], lines[skipped : skipped + MAX_TITLE_LINES + _SAMPLE_ROWS]
        outline = _QUOTED.sub("_", "\n".join(lines)).partition("\n")[0]
        delimiter = options.delimiter or _delimiter(lines, outline, keys)
        width = outline.count(delimiter) + 1
        check_width(path, width)
        rows = _records(lines, delimiter)[1:]
        is_short = _have_names(rows, width, delimiter, line.startswith('"'))
        is_spaced = outline.count(f"{delimiter} ") == width - 1
        if rows:  # Delimiters at the end of the header make columns only if the rows have them too.
            width = min(width, max(outline.rstrip(delimiter).count(delimiter) + 1, *map(len, rows)))
        return cls(line, skipped, delimiter, width + is_short, is_short, is_spaced)


def _delimiter(lines: Sequence[str], outline: str, keys: Sequence[str]) -> str:
    """From the header: in the rows below it, decimal commas can pass for delimiters."""

    def merit(delimiter: str) -> tuple[int, int]:
        return keys_named(lines[0].replace('"', "").split(delimiter), keys), outline.count(delimiter)

    best = max(DELIMITERS, key=merit)
    if best in outline:
        return best
    if outline == "_" and len(lines) > 1:  # R's header for one column has no delimiter, but a row's name has.
        outline = _QUOTED.sub("_", lines[1])
    if found := re.match("_([ \t])", outline):
        return found[1]
    return " " if merit(" ")[0] > merit(best)[0] else best


def _records(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    records: list[list[str]] = []
    with suppress(csv.Error):  # A cell that is too long for it only shortens the sample.
        records.extend(islice(filter(any, csv.reader(lines, delimiter=delimiter)), _SAMPLE_ROWS))
    return records


def _have_names(rows: Sequence[Sequence[str]], headings: int, delimiter: str, is_quoted: bool) -> bool:
    """Without R's quotes, a cell too many may be one slip or a decimal comma."""
    if not is_quoted and (delimiter == "," or len(rows) < 2):
        return False
    longer = [row for row in rows if len(row) > headings and row[headings]]
    return len(longer) > 0.9 * len(rows) and len({row[0] for row in longer}) == len(longer)
