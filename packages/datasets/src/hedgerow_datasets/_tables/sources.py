"""Opening a table, whatever holds it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import attrs
import pandas as pd
import pyarrow as pa

from hedgerow import HedgerowError, find_files

from .options import Options
from .parts import read_parts
from .python_types import TEXT, dtype_name
from .raw import ROW_NAMES, RawTable, is_text, listing
from .streams import rows_per_batch, spool

PARQUET, WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm")
BASKETS, GMT = ".basket", ".gmt"
_TABLES = (".csv", ".tsv", *PARQUET, *WORKBOOK, BASKETS, GMT)
_SHEET = re.compile(r"(.*\.xls[xm])#(.+)", re.IGNORECASE)


def open_table(
    source: Any, keys: Sequence[str], options: Options, scratch: ExitStack, ending: str | None = None
) -> RawTable:
    """Open a DataFrame, a file, a folder of parts, a wildcard or a list of files, until `scratch` is closed.

    `keys` are columns that its header names, and `ending` overrides the name's.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    names = list(source) if isinstance(source, list | tuple) else [source]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise HedgerowError(f"A table must be a file's path or a pandas DataFrame, not a {type(source).__name__}.")
    if len(names) == 1:
        if (sheet := _SHEET.fullmatch(str(names[0]))) and not Path(names[0]).exists():
            names, options = [sheet[1]], attrs.evolve(options, sheet=sheet[2])
        if (path := Path(names[0]).expanduser()).exists() and not path.is_dir():
            return _from_file(path, keys, options, scratch, ending)

    def read(file: Path, own_scratch: ExitStack) -> RawTable:
        # Parts may be of several kinds, but sets on lines have a shape that only their format asks for.
        is_own_kind = _ending(file) in _TABLES and ending not in (BASKETS, GMT)
        return _from_file(file, keys, options, own_scratch, None if is_own_kind else ending)

    files, others = table_files(names)
    name = str(names[0]) if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more"
    table = read_parts(name, files, keys, read, scratch)
    note = f"Left out {listing([file.name for file in others])}, which the other files are not like."
    return attrs.evolve(table, warnings=(*table.warnings, note)) if others else table


def table_files(names: Sequence[Any]) -> tuple[list[Path], list[Path]]:
    """The files that some names stand for, and those that are passed over, such as a folder's README."""
    files: list[Path] = []
    others: list[Path] = []
    for name in names:
        if Path(name, "_delta_log").expanduser().exists():
            raise HedgerowError(f"{name} is a Delta table, whose files may hold deleted rows. Export it as Parquet.")
        found = find_files(name)
        if not found:
            raise HedgerowError(f"There is no file at {str(name)!r}.")
        tables = [file for file in found if _ending(file) in _TABLES]
        files += tables or found
        others += [file for file in found if tables and _ending(file) not in _TABLES]
    return list(dict.fromkeys(files)), others


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _from_file(path: Path, keys: Sequence[str], options: Options, scratch: ExitStack, ending: str | None) -> RawTable:
    kind = ending or _ending(path)
    if kind in PARQUET:
        return _from_parquet(path, scratch)
    if kind in WORKBOOK:
        from .workbooks import read_workbook

        return _keyed_by_row_names(read_workbook(path, keys, options), keys, options)
    if kind in (".xls", ".ods", ".numbers"):
        raise HedgerowError(f"{path} is in a spreadsheet format that is not read. Save it as .xlsx or .csv.")
    if ending in (BASKETS, GMT):
        from .set_lines import read_baskets, read_gmt

        return (read_gmt if ending == GMT else read_baskets)(path, options, scratch)
    from .delimited import read_delimited

    return _keyed_by_row_names(read_delimited(path, keys, options, scratch), keys, options)


def _keyed_by_row_names(table: RawTable, keys: Sequence[str], options: Options) -> RawTable:
    """pandas and R write a side table's ids without a heading. Numbers there may only count the rows."""
    names = table.columns.get(ROW_NAMES)
    is_side_table = len(keys) == 1 and tuple(keys) != options.main_keys()
    if not is_side_table or names is None or table.find(keys[0]) or not is_text(names):
        return table
    if not names.contains(r"\D"):
        return attrs.evolve(table, advice=f"If the ids are in {ROW_NAMES!r}, give it the heading {keys[0]!r}.")
    columns = {keys[0] if name == ROW_NAMES else name: cells for name, cells in table.columns.items()}
    note = f"The first column of {table.source} has no heading, and is taken for {keys[0]!r}."
    return attrs.evolve(table, columns=columns, warnings=(*table.warnings, note))


def to_cells(values: Any) -> Any:
    """An Arrow column of Python values. Those of mixed types become text."""
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        cells = None
    # pandas' periods and intervals are extension types, whose storage means nothing by itself.
    is_usable = cells is not None and "extension<" not in str(cells.type)
    return cells if is_usable else pa.array([_as_text(value) for value in values])


def dtype_of(values: Any) -> str:
    """The name of the type of some Python values. Tuples and the like are text."""
    column = pd.Series(values, dtype=object if isinstance(values, list) else None)
    cells = to_cells(column)
    return TEXT if pa.types.is_nested(cells.type) else dtype_name(column, cells.type)


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        return str([str(member) for member in value])
    return None if pd.isna(value) is True else str(value)


def _from_frame(frame: pd.DataFrame) -> RawTable:
    """The named levels of its index are columns too."""
    index = frame.index.set_names([None if name in frame.columns else name for name in frame.index.names])
    if named := [name for name in index.names if name is not None]:
        frame = frame.reset_index(named)
    columns = [to_cells(column) for _, column in frame.items()]
    dtypes = {
        str(name).strip(): dtype_name(column, cells.type)
        for (name, column), cells in zip(frame.items(), columns, strict=True)
    }
    return RawTable.of("the DataFrame", [str(name) for name in frame.columns], columns, dtypes=dtypes, index=index)


def _from_parquet(path: Path, scratch: ExitStack) -> RawTable:
    from pyarrow import parquet

    with path.open("rb") as file:
        with _reading_parquet(path):
            table = parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
            # The file's own sizes are those of its encoded columns, which can be far smaller.
            row_bytes = next((_row_bytes(batch) for batch in table.iter_batches(1000) if len(batch)), 0)

        def batches() -> Iterator[list[Any]]:
            with _reading_parquet(path):
                yield from (batch.columns for batch in table.iter_batches(rows_per_batch(row_bytes)))

        columns = spool(batches(), table.schema_arrow.types, int(row_bytes * table.metadata.num_rows), scratch)
    return RawTable.of(str(path), table.schema_arrow.names, columns, dtypes=_parquet_dtypes(table.schema_arrow))


def _parquet_dtypes(schema: Any) -> dict[str, str]:
    """As pandas would read them. It notes in the file which of its columns were nullable."""
    noted = {column["name"]: column["numpy_type"] for column in (schema.pandas_metadata or {}).get("columns", ())}
    dtypes = {field.name: dtype_name(pd.Series(dtype=object), field.type) for field in schema}
    return {
        name.strip(): noted[name] if str(noted.get(name)).lower() in (dtype, "boolean") else dtype
        for name, dtype in dtypes.items()
    }


def _row_bytes(batch: Any) -> float:
    return float(sum(getattr(cells, "indices", cells).nbytes for cells in batch.columns) / len(batch))


@contextmanager
def _reading_parquet(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise HedgerowError(f"{path} is cut short or is not a Parquet file. Export it again.") from error
