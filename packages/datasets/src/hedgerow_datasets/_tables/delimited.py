"""CSV and its relatives, whose cells DuckDB splits."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow import HedgerowError, scratch_folder

from .._long_arrays import PURPOSE
from .decoding import ENCODING_ADVICE, MAX_LINE_BYTES, blocks_of, open_text
from .headers import Header
from .options import Options
from .raw import MAX_TITLE_LINES, RawTable, keys_named, quoted
from .streams import USUAL_PACKING, Cells, rows_per_batch, spool

_MAX_REJECTS = 100_000
_ADVICE = "If that is not its header, pass --skip-rows or --delimiter. For a set on each line, pass --format set-lines."


class _Quoting(NamedTuple):
    quote: str
    escape: str
    note: str = ""


_STANDARD = _Quoting('"', '"')
_BACKSLASH = _Quoting('"', "\\", "Inside the quotes of {}, a backslash is read as an escape, as Spark and R write it.")
_NONE = _Quoting("", "", "The quotes in {} do not enclose cells, so they are read as part of the text.")


class _Split(NamedTuple):
    """The first row, the columns below it, and each line that fits neither: its number, its fault and its text."""

    names: list[str | None]
    columns: list[Cells]
    faults: list[tuple[int, str, str]]
    quoting: _Quoting


def read_delimited(path: Path, keys: Sequence[str], options: Options, scratch: ExitStack) -> RawTable:
    """Every cell as text."""
    size = path.stat().st_size * (USUAL_PACKING if path.suffix.lower() == ".gz" else 1)
    with scratch_folder(size, PURPOSE) as folder:
        copy = folder / "table.csv"
        header = _copy_as_utf8(path, copy, keys, options)
        try:
            names, columns, faults, quoting = _split_as_quoted(copy, header, scratch)
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0].replace(str(copy), str(path))
            raise HedgerowError(f"Cannot read {path} as a table: {cause}. Check --delimiter.") from error
    if faults:
        raise _refusal(path, header, options, *faults[0])
    if header.is_spaced:
        columns[1:] = [cells.map(pc.utf8_ltrim_whitespace) for cells in columns[1:]]
    notes = [quoting.note.format(path.name)] if quoting.note else []
    if header.skipped:
        notes.append(f"The header of {path.name} is on line {header.skipped + 1}.")
    if header.is_short:
        notes.append(f"The header of {path.name} is one cell short, so each row's first cell is taken for its name.")
    if header.line.startswith('"'):
        keyed = (cells for name, cells in zip(names, columns, strict=True) if keys_named([name or ""], keys))
        if any(cells.contains("^NA$") for cells in keyed):
            notes.append(f"{path.name} has the id 'NA'. If R wrote it for a missing one, write again with na = \"\".")
    return RawTable.of(
        str(path),
        names,
        columns,
        place=_placer(path, header, options, quoting),
        notes=tuple(notes),
        advice=_ADVICE,
        semicolons=header.delimiter == ";",
    )


def _copy_as_utf8(path: Path, copy: Path, keys: Sequence[str], options: Options) -> Header:
    """DuckDB reads neither code pages nor mixed line ends. Bytes that do not decode are left for it to place."""
    with open_text(path, options.encoding, "surrogateescape") as text, copy.open("wb") as file:
        blocks, lines = blocks_of(text, path), list[str]()
        while len(lines) < (options.skip_rows or 0) + 2 * MAX_TITLE_LINES and (block := next(blocks, "")):
            lines += block.removesuffix("\n").split("\n")
        header = Header.of(path, lines, keys, options)
        start = f'""{header.delimiter}' if header.is_short else ""
        for block in chain([start, "\n".join(lines[header.skipped :]), "\n"], blocks):
            file.write(block.encode(errors="surrogatepass"))
    return header


def _split_as_quoted(copy: Path, header: Header, scratch: ExitStack) -> _Split:
    """With the standard's quotes, unless they fail and another way of quoting fits every line."""
    standard = _split(copy, header, _STANDARD, scratch)
    others = [_BACKSLASH] if any('\\"' in text for *_, text in standard.faults) else []
    # Two stray quotes can pair up, and hide the rows between them in one cell.
    may_be_bare = header.delimiter == "\t" and '"' not in header.line
    if may_be_bare and (standard.faults or any(cells.contains("\t") for cells in standard.columns)):
        others.append(_NONE)
    splits = (_split(copy, header, quoting, scratch) for quoting in others)
    return next((split for split in splits if not split.faults), standard)


def _split(copy: Path, header: Header, quoting: _Quoting, scratch: ExitStack) -> _Split:
    variables = {
        "path": str(copy),
        "delimiter": header.delimiter,
        "columns": {f"c{number}": "VARCHAR" for number in range(header.width)},
        "quote": quoting.quote,
        "escape": quoting.escape,
    }
    query = f"""
        FROM read_csv(getvariable('path'), delim = getvariable('delimiter'), columns = getvariable('columns'),
            quote = getvariable('quote'), escape = getvariable('escape'), comment = '', header = false,
            auto_detect = false, hive_partitioning = false, store_rejects = true,
            rejects_limit = {_MAX_REJECTS}, max_line_size = {MAX_LINE_BYTES}, buffer_size = {2 * MAX_LINE_BYTES})
    """
    with copy.open("rb") as file:
        sample = file.read(MAX_LINE_BYTES)
    line_bytes = len(sample) / (sample.count(b"\n") + 1)
    row_bytes = line_bytes + 3 * header.width  # Arrow has a 4-byte offset where the file has a delimiter.
    names: list[str | None] = []

    def batches(reader: Any) -> Iterator[list[Any]]:
        try:
            for batch in reader:
                if not names:
                    names.extend(cells[0].as_py() for cells in batch.columns)
                    batch = batch[1:]
                yield batch.columns
        except (OSError, pa.ArrowException) as error:  # Arrow passes DuckDB's errors on as these.
            raise duckdb.Error(str(error)) from error

    with duckdb.connect(config={"temp_directory": str(copy.parent), "autoinstall_known_extensions": False}) as database:
        database.execute("SET enable_progress_bar = false")
        # A query with parameters of its own may be run to its end before its first row is given.
        for name, value in variables.items():
            database.execute(f'SET VARIABLE "{name}" = ?', [value])
        reader = database.sql(query).to_arrow_reader(rows_per_batch(row_bytes))
        size = int(copy.stat().st_size * row_bytes / line_bytes)
        columns = spool(batches(reader), reader.schema.types, size, scratch)
        rejects = database.execute("SELECT line, error_type, csv_line FROM reject_errors ORDER BY line").fetchall()
    # The only lines that may be dropped are those with nothing in them, and a short header that comes again.
    harmless = {"", header.line.strip(" \t\n,;|")} if header.is_short else {""}
    faults = [reject for reject in rejects if reject[2].strip(" \t\n,;|") not in harmless]
    return _Split(names or [None] * header.width, columns, faults or rejects[_MAX_REJECTS - 1 :], quoting)


def _refusal(path: Path, header: Header, options: Options, line: int, kind: str, text: str) -> HedgerowError:
    place = f"{path}, line {header.skipped + line}"
    if kind == "INVALID ENCODING":
        return HedgerowError(f"{place}: this is not {options.encoding or 'UTF-8'} text. {ENCODING_ADVICE}")
    problem = {
        "MISSING COLUMNS": f"has fewer than the header's {header.width} cells. The file may be cut short",
        "TOO MANY COLUMNS": f"has more than the header's {header.width} cells. A cell may lack its quotes",
        "UNQUOTED VALUE": 'has an unpaired quote. Inside a quoted cell, write it as ""',
    }.get(kind, f"cannot be read ({kind.lower()})")
    return HedgerowError(
        f"{place}: {quoted(text.strip())} {problem}. Correct the line. "
        f"Line {header.skipped + 1} was taken for the header. {_ADVICE}"
    )


def _placer(path: Path, header: Header, options: Options, quoting: _Quoting) -> Callable[[int], str]:
    """DuckDB does not tell on which line a row ends, so the file is read again if a message needs that."""

    def place(row: int) -> str:
        with open_text(path, options.encoding, "replace") as text, suppress(csv.Error, StopIteration):
            records = csv.reader(
                islice(text, header.skipped, None),
                delimiter=header.delimiter,
                quotechar=quoting.quote or None,
                escapechar="\\" if quoting is _BACKSLASH else None,
                skipinitialspace=header.delimiter != " ",
            )
            next(records)
            next(islice((record for record in records if len(record) >= header.width), row, None))
            return f"line {header.skipped + records.line_num}"
        return f"row {row + 1}"

    return place
