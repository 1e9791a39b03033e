"""CSV and its relatives. Python decodes the bytes, and DuckDB finds the delimiter and splits the cells."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow import HedgerowError, scratch_folder

from .._long_arrays import PURPOSE
from .decoding import MAX_LINE_BYTES, encoding_of, open_file
from .raw import MAX_TITLE_LINES, RawTable, check_width, header_row, quoted
from .streams import Cells, rows_per_batch, spool

MAX_GZIP_RATIO = 500
_USUAL_GZIP_RATIO = 5
_MAX_REJECTS = 100_000
# Left to the sniffer, an apostrophe could become a quote, and a row that starts with # a comment.
_DIALECT = """header = false, quote = '"', escape = '"', comment = '', hive_partitioning = false"""
_QUOTED = re.compile(r'"[^"]*"')
_ADVICE = "If that is not its header, pass --skip-rows, --delimiter or --encoding."


def read_delimited(
    path: Path,
    keys: Sequence[str],
    encoding: str | None,
    delimiter: str | None,
    skip_rows: int | None,
    scratch: ExitStack,
) -> RawTable:
    """Every cell as text. Unless `skip_rows` says otherwise, the header is the line that names the `keys`."""
    size = path.stat().st_size * (_USUAL_GZIP_RATIO if path.suffix.lower() == ".gz" else 1)
    with scratch_folder(size, PURPOSE) as folder:
        clean = Path(folder, "table.csv")
        try:
            encoding = encoding_of(path, encoding)
            skipped, header = _copy_as_utf8(path, clean, keys, encoding, skip_rows)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise HedgerowError(f"{path} is cut short or is not a gzip file. Fetch or export it again.") from error
        with duckdb.connect(config={"temp_directory": str(folder), "autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")
            try:
                delimiter = delimiter or _sniff_delimiter(database, header, Path(folder, "header.csv"))
                width = header.count(delimiter) + 1
                check_width(path, width)
                names, columns = _split_cells(database, clean, delimiter, width, scratch)
            except duckdb.Error as error:
                cause = str(error).partition("\n")[0].replace(str(clean), str(path))
                raise HedgerowError(f"Cannot read {path} as a table: {cause}. Check --delimiter.") from error
            _refuse_rejects(database, path, skipped, width)
    if header.count(f"{delimiter} ") == width - 1:
        columns[1:] = [cells.map(pc.utf8_ltrim_whitespace) for cells in columns[1:]]

    def place(row: int) -> str:
        with _open(path, encoding) as text:
            line = next(islice(_record_lines(text, skipped, delimiter, width), row + 1, None), None)
        return f"line {line}" if line else f"row {row + 1}"

    return RawTable.of(
        str(path),
        names,
        columns,
        place=place,
        notes=(f"The header of {path.name} is on line {skipped + 1}.",) if skipped else (),
        advice=_ADVICE,
        semicolons=delimiter == ";",
    )


def _open(path: Path, encoding: str | None, errors: str = "strict") -> TextIO:
    text: TextIO = open_file(path, "rt", encoding=encoding or "utf-8", errors=errors)
    return text


def _copy_as_utf8(
    path: Path, clean: Path, keys: Sequence[str], encoding: str | None, skip_rows: int | None
) -> tuple[int, str]:
    """Copy from the header on, with one kind of line end. Returns the lines skipped and the header's outline."""
    budget = MAX_GZIP_RATIO * path.stat().st_size + 2 * MAX_LINE_BYTES
    try:
        with _open(path, encoding) as text, clean.open("w", encoding="utf-8", newline="") as copy:
            chunk = text.read(MAX_LINE_BYTES).removeprefix("\ufeff")
            lines = chunk.split("\n", (skip_rows or 0) + MAX_TITLE_LINES)
            skipped = skip_rows
            if skipped is None:
                skipped = header_row([re.split('[,;\t|"]', line[: 2**16]) for line in lines[:MAX_TITLE_LINES]], keys)
            while skipped < len(lines) and not lines[skipped].strip():
                skipped += 1
            chunk = "\n".join(lines[skipped:])
            if not chunk.strip():
                raise HedgerowError(f"{path} is empty{' after --skip-rows' if skip_rows else ''}. Export it again.")
            header = _QUOTED.sub("_", chunk[: 2**21]).partition("\n")[0]
            while chunk:
                if len(chunk) == MAX_LINE_BYTES and "\n" not in chunk:
                    raise HedgerowError(f"{path} has a line over the limit of {MAX_LINE_BYTES >> 20} MiB. Split it.")
                budget -= copy.write(chunk)
                if budget < 0:
                    raise HedgerowError(f"{path} grows over {MAX_GZIP_RATIO} times when unpacked. Unpack it yourself.")
                chunk = text.read(MAX_LINE_BYTES)
    except UnicodeError as error:
        raise HedgerowError(
            f"{path}{_undecodable_line(path, encoding)}: this is not {encoding or 'UTF-8'} text. If the file is "
            "a text table, name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    return skipped, header


def _undecodable_line(path: Path, encoding: str | None) -> str:
    try:
        with _open(path, encoding, errors="replace") as text:
            return next((f", line {number}" for number, line in enumerate(text, 1) if "\ufffd" in line), "")
    except UnicodeError:
        return ""


def _sniff_delimiter(database: duckdb.DuckDBPyConnection, header: str, sample: Path) -> str:
    """From the header alone: in the rows below it, decimal commas can pass for delimiters."""
    check_width("The header", len(re.findall("[,;\t|]", header)))
    sample.write_text(header + "\n", encoding="utf-8")
    query = f"SELECT Delimiter FROM sniff_csv(?, all_varchar = true, {_DIALECT})"
    return str(database.execute(query, [str(sample)]).fetchall()[0][0])


def _split_cells(
    database: duckdb.DuckDBPyConnection, clean: Path, delimiter: str, width: int, scratch: ExitStack
) -> tuple[list[str | None], list[Cells]]:
    """The first row, and the columns below it."""
    query = f"""
        FROM read_csv(getvariable('path'), delim = getvariable('delimiter'), columns = getvariable('columns'),
            auto_detect = false, {_DIALECT}, store_rejects = true,
            rejects_limit = {_MAX_REJECTS}, max_line_size = {MAX_LINE_BYTES}, buffer_size = {2 * MAX_LINE_BYTES})
    """
    columns = {f"c{number}": "VARCHAR" for number in range(width)}
    # A query with parameters of its own may be run to its end before its first row is given.
    for name, value in {"path": str(clean), "delimiter": delimiter, "columns": columns}.items():
        database.execute(f'SET VARIABLE "{name}" = ?', [value])
    with clean.open("rb") as file:
        sample = file.read(MAX_LINE_BYTES)
    line_bytes = len(sample) / (sample.count(b"\n") + 1)
    row_bytes = line_bytes + 3 * width  # Arrow has a 4-byte offset where the file has a delimiter.
    reader = database.sql(query).to_arrow_reader(rows_per_batch(row_bytes))
    names: list[str | None] = []

    def batches() -> Iterator[list[Any]]:
        try:
            for batch in reader:
                if not names:
                    names.extend(cells[0].as_py() for cells in batch.columns)
                    batch = batch[1:]
                yield batch.columns
        except (OSError, pa.ArrowException) as error:  # Arrow passes DuckDB's errors on as these.
            raise duckdb.Error(str(error)) from error

    size = int(clean.stat().st_size * row_bytes / line_bytes)
    cells = spool(batches(), reader.schema.types, size, scratch)
    return names or [None] * width, cells


def _refuse_rejects(database: duckdb.DuckDBPyConnection, path: Path, skipped: int, width: int) -> None:
    """The only lines that may be dropped are those with nothing in them."""
    rejects = database.execute("SELECT line, error_type, csv_line FROM reject_errors ORDER BY line").fetchall()
    for line, kind, text in rejects:
        if text.strip(" \t\n,;|") or len(rejects) >= _MAX_REJECTS:
            problem = {
                "MISSING COLUMNS": f"has fewer than the header's {width} cells. The file may be cut short",
                "TOO MANY COLUMNS": f"has more than the header's {width} cells. A cell may lack its quotes",
                "UNQUOTED VALUE": 'has an unpaired quote. Inside a quoted cell, write it as ""',
            }.get(kind, f"cannot be read ({kind.lower()})")
            raise HedgerowError(
                f"{path}, line {skipped + line}: {quoted(text.strip())} {problem}. "
                f"Correct the line or, if line {skipped + 1} is not the header, pass --skip-rows or --delimiter."
            )


def _record_lines(text: TextIO, skipped: int, delimiter: str, width: int) -> Iterator[int]:
    """The line on which each row ends. DuckDB does not tell, and only messages need it."""
    records = csv.reader(islice(text, skipped, None), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from (skipped + records.line_num for record in records if len(record) >= width)
    except csv.Error:
        return
