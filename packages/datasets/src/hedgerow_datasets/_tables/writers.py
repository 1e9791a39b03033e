"""Writing a table a piece at a time, so that its text stays text."""

import gzip
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import HedgerowError, chunks

log = logging.getLogger("hedgerow")

# A spreadsheet computes what follows =, what follows + or - unless it is a number, and @ before a call or a link.
_FORMULA = re.compile(r"\s*(=.|[-+](?!(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?\s*$).*[\w(]|@.*[(|!])", re.DOTALL)
_TEXT = pa.large_string()
_GZIP_LEVEL = 4


def write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """The first piece decides the columns' types. One that has only blanks there is text."""
    from pyarrow.parquet import ParquetWriter

    with ExitStack() as stack:
        writer = None
        for frame in _pieces_of_one_table(frames):
            mixed = [name for name, column in frame.items() if pd.api.types.infer_dtype(column) == "mixed-integer"]
            table = pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)
            if writer is None:
                fields = [field.with_type(_TEXT) if field.type == pa.null() else field for field in table.schema]
                writer = stack.enter_context(ParquetWriter(path, pa.schema(fields, table.schema.metadata)))
            try:
                table = table.cast(writer.schema)
            except pa.ArrowException as error:
                raise HedgerowError(f"A column changes its type between the pieces of {path.name}: {error}") from error
            writer.write_table(table)


def write_delimited(frames: Iterable[pd.DataFrame], path: Path, delimiter: str, verbatim: bool) -> None:
    """UTF-8 text. Unless it is verbatim, an apostrophe stands before each cell that a spreadsheet would run."""
    escaped = 0
    with gzip.open(path, "wb", _GZIP_LEVEL) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        for frame in _header_then_rows(frames):
            columns = []
            for _, column in frame.items():
                cells = _as_text(column)
                if column.dtype.kind in "OU" and not verbatim:
                    cells, count = _escape_formulas(cells)
                    escaped += count
                columns.append(_quote_where_needed(cells, delimiter))
            file.write(_lines(columns, delimiter))
    if escaped:
        log.warning(
            "Put an apostrophe before %d cells that a spreadsheet would run as formulas. "
            "--verbatim or a .parquet file keeps them exactly.",
            escaped,
        )


def _pieces_of_one_table(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    names = None
    for frame in frames:
        if names is not None and list(frame.columns) != names:
            raise HedgerowError(f"The pieces of a table have different columns: {names} and {list(frame.columns)}.")
        names = list(frame.columns)
        yield frame
    if names is None:
        raise HedgerowError("There is no table to write. Give at least one piece, even if it has no rows.")


def _header_then_rows(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    for number, frame in enumerate(_pieces_of_one_table(frames)):
        if number == 0 and len(frame.columns):
            yield pd.DataFrame([list(frame.columns)], dtype=object)
        if not frame.empty:
            yield from (frame.iloc[rows] for rows in chunks(len(frame)))


def _as_text(column: "pd.Series[Any]") -> pa.Array:
    """Each value as pandas prints it, and blanks as empty text."""
    if column.dtype in (np.float32, np.float64):
        return _floats_as_text(column.to_numpy())
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # values of mixed types
        cells = None
    if cells is not None and cells.type == pa.list_(pa.float32()):
        cells = _vectors_as_text(cells)
    if cells is None or not (cells.type in (pa.string(), _TEXT) or pa.types.is_integer(cells.type)):
        cells = pa.array(column.astype(str).to_numpy(object), _TEXT, mask=column.isna().to_numpy())
    cells = cells.cast(_TEXT).fill_null("")
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _vectors_as_text(vectors: pa.Array) -> pa.Array:
    """NumPy would round them, and leave out the middle of a long one."""
    numbers = _floats_as_text(np.asarray(vectors.values))
    lists = pa.ListArray.from_arrays(vectors.offsets, numbers, mask=vectors.is_null())
    return _join("[", pc.binary_join(lists, pa.scalar(", ", _TEXT)), "]")


def _floats_as_text(numbers: NDArray[np.floating[Any]]) -> pa.Array:
    """Arrow finds NumPy's digits several times faster, but drops ".0" and has other rules for exponents."""
    cells = pa.array(numbers, from_pandas=True).cast(_TEXT)
    cells = pc.if_else(numbers == np.trunc(numbers), _join(cells, ".0"), cells)
    extreme = (np.abs(numbers) > 1e5) | ((np.abs(numbers) < 2e-4) & (numbers != 0))
    if extreme.any():
        cells = pc.replace_with_mask(cells, extreme, pa.array(numbers[extreme].astype(str), _TEXT))
    return cells.fill_null("")


def _escape_formulas(cells: pa.Array) -> tuple[pa.Array, int]:
    """The safe cells, and how many were not. Only the few that start with no letter or digit reach Python."""
    suspects = cells.filter(pc.invert(pc.utf8_is_alnum(pc.utf8_slice_codeunits(cells, 0, 1)))).unique()
    if not (formulas := list(filter(_FORMULA.match, suspects.to_pylist()))):
        return cells, 0
    chosen = pc.is_in(cells, pa.array(formulas, _TEXT))
    return pc.if_else(chosen, _join("'", cells), cells), chosen.true_count


def _quote_where_needed(cells: pa.Array, delimiter: str) -> pa.Array:
    special, content = f'"\r\n{delimiter}', _content(cells).to_pybytes()
    if not any(byte in content for byte in special.encode()):
        return cells
    quoted = _join('"', pc.replace_substring(cells, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(cells, f"[{special}]"), quoted, cells)


def _lines(columns: list[pa.Array], delimiter: str) -> pa.Buffer:
    """Arrow's own CSV writer would quote all text or none."""
    *others, last = columns
    if not others:  # readers skip an empty line
        last = pc.if_else(pc.equal(last, ""), '""', last)
    return _content(_join(*others, _join(last, "\n"), separator=delimiter))


def _join(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    texts = (pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, separator))
    return pc.binary_join_element_wise(*texts)


def _content(cells: pa.Array) -> pa.Buffer:
    """The bytes of all the cells, one after another."""
    _, offsets, content = cells.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[cells.offset, cells.offset + len(cells)]].tolist()
    return content[start:stop]
