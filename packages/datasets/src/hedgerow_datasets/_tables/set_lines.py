"""Text files with one set on each line and no header: baskets, and the gene sets of GMT."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from hedgerow import HedgerowError

from .decoding import blocks_of, open_text
from .options import Options
from .raw import RawTable, keys_named, quoted
from .streams import USUAL_PACKING, spool

_SAMPLE_LINES = 1000
_BATCH_LINES = 50_000
_MEMBERS = pa.list_(pa.string())
# The rarer a mark is inside a name, the sooner it is taken for the delimiter.
_DELIMITERS = "\t;|, "


def read_baskets(path: Path, options: Options, scratch: ExitStack) -> RawTable:
    """The column that --members names, with a list for each line."""
    delimiter = options.delimiter or _delimiter(_first_lines(path, options))

    def rows() -> Iterator[tuple[Any, ...]]:
        records = csv.reader(_lines(path, options), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield from ((_filled(record) or None,) for record in records)
        except csv.Error as error:
            line = (options.skip_rows or 0) + records.line_num
            raise HedgerowError(f"{path}, line {line}: a quote is unpaired ({error}). Correct the line.") from error

    note = f"Each line of {path.name} is read as one hyperedge, with {delimiter!r} between its members and no header."
    return _table(path, {str(options.members): _MEMBERS}, rows(), options, scratch, warnings=(note,))


def read_gmt(path: Path, options: Options, scratch: ExitStack) -> RawTable:
    """A line has a set's name, its description and its members, with tabs between them."""

    def rows() -> Iterator[tuple[Any, ...]]:
        for number, line in enumerate(_lines(path, options), (options.skip_rows or 0) + 1):
            name, *rest = line.split(options.delimiter or "\t")
            if name.strip() and not rest:
                raise HedgerowError(
                    f"{path}, line {number}: {quoted(line)} has no tab. "
                    "GMT has a name, a description and the members, with tabs between them."
                )
            # A table of member lists may have no other columns beside a --hyperedges table.
            description = None if options.hyperedges or not rest else rest[0]
            yield name, description, _filled(rest[1:]) or None

    described = "" if options.hyperedges else "description"
    types = {options.hyperedge[0]: pa.string(), described: pa.string(), str(options.members): _MEMBERS}
    return _table(path, types, rows(), options, scratch)


def has_baskets(path: Path, options: Options) -> bool:
    """Whether a file is plainly no table: it has no header, and its lines are of all lengths."""
    lines = _first_lines(path, options)
    delimiter = options.delimiter or _delimiter(lines)
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(map(str.strip, lines), delimiter=delimiter, skipinitialspace=True))
    # A table's delimiter may be another, so its header is looked for among all the words.
    words = "".join(character if character.isalnum() else " " for character in " ".join(lines[:100])).split()
    if not rows or keys_named(words, ["hyperedge"]) or keys_named(rows[0], options.keys("node")):
        return False
    if options.like is not None:
        return True
    widths = Counter(map(len, rows))
    is_ragged = max(widths.values()) <= 2 / 3 * len(rows)
    # Commas that lack their quotes make rows longer than a header, but no header's names come again as cells.
    return is_ragged and (min(widths) < len(rows[0]) or any(set(rows[0]) & set(row) for row in rows[1:]))


def _lines(path: Path, options: Options, errors: str = "strict") -> Iterator[str]:
    with open_text(path, options.encoding, errors) as text:
        lines = (line for block in blocks_of(text, path) for line in block.removesuffix("\n").split("\n"))
        yield from islice(lines, options.skip_rows, None)


def _first_lines(path: Path, options: Options) -> list[str]:
    return [line for line in islice(_lines(path, options, "replace"), _SAMPLE_LINES) if line.strip()]


def _delimiter(lines: Sequence[str]) -> str:
    """The mark that the most lines have. Spaces stand inside names too, so they come last."""
    counts = {mark: sum(mark in line.strip() for line in lines) for mark in _DELIMITERS[:-1]}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else " "


def _filled(cells: Sequence[str]) -> list[str]:
    return list(filter(None, map(str.strip, cells)))


def _table(
    path: Path,
    types: dict[str, Any],
    rows: Iterator[tuple[Any, ...]],
    options: Options,
    scratch: ExitStack,
    **fields: Any,
) -> RawTable:
    def batches() -> Iterator[list[Any]]:
        while batch := list(islice(rows, _BATCH_LINES)):
            yield list(map(pa.array, zip(*batch, strict=True), types.values()))

    columns = spool(batches(), list(types.values()), USUAL_PACKING * path.stat().st_size, scratch)
    first = (options.skip_rows or 0) + 1
    return RawTable.of(str(path), list(types), columns, place=lambda row: f"line {first + row}", **fields)
