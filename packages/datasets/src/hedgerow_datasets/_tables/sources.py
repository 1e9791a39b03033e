"""Opening a table, whatever holds it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from hedgerow import HedgerowError

from .options import Options
from .python_types import TEXT, dtype_name
from .raw import RawTable
from .streams import rows_per_batch, spool

PARQUET, WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm")


def open_table(
    source: Any, keys: Sequence[str], options: Options, scratch: ExitStack, ending: str | None = None
) -> RawTable:
    """Open a DataFrame or a file, until `scratch` is closed.

    `keys` are columns that its header names, and `ending` overrides the name's.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise HedgerowError(f"A table must be a file's path or a pandas DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    ending = ending or path.suffix.lower()
    if ending in PARQUET:
        return _from_parquet(path, scratch)
    if ending in WORKBOOK:
        from .workbooks import read_workbook

        return read_workbook(path, keys, options)
    if ending in (".xls", ".ods", ".numbers"):
        raise HedgerowError(f"{path} is in a spreadsheet format that is not read. Save it as .xlsx or .csv.")
    from .delimited import read_delimited

    return read_delimited(path, keys, options.encoding, options.delimiter, options.skip_rows, scratch)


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
