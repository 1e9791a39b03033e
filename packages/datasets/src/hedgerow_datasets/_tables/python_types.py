"""The types of a DataFrame's or a Parquet file's columns, so that ids and labels can come back in them."""

from typing import Any

import pandas as pd
import pyarrow as pa

from .cells import Texts
from .raw import RawTable
from .streams import Cells

TEXT = "str"
_MOST_CATEGORIES = 100_000
_HELD_AS_OBJECTS = {"date": pa.types.is_date, "time": pa.types.is_time, "decimal": pa.types.is_decimal}


def dtype_name(column: Any, arrow_type: Any) -> str:
    """The name of the type of a pandas column's values, or of the members in its lists."""
    if not pa.types.is_nested(arrow_type) and column.dtype not in (object, "category"):
        return str(column.dtype)
    while hasattr(arrow_type, "value_type"):
        arrow_type = arrow_type.value_type
    for name, is_of_type in _HELD_AS_OBJECTS.items():
        if is_of_type(arrow_type):
            return name
    if pa.types.is_primitive(arrow_type) and not pa.types.is_null(arrow_type):
        return str(pa.array([], arrow_type).to_pandas().dtype)
    return "mixed-integer" if pd.api.types.infer_dtype(column) == "mixed-integer" else TEXT


def python_type(table: RawTable, column: str) -> dict[str, Any] | None:
    """What a store records of a table's column, if that came with a type."""
    table = table.holding(column)
    if column not in table.dtypes or table.is_nested(column):
        return None
    return type_record(table.dtypes[column], table.columns[column])


def type_record(dtype: str, cells: Cells) -> dict[str, Any] | None:
    """What a store records of a column's type. Plain text needs nothing."""
    if pa.types.is_dictionary(cells.type) and cells.count:
        categories = Texts.of(*(piece.dictionary for piece in cells)).values
        if len(categories) <= _MOST_CATEGORIES:
            return {"dtype": dtype, "categories": categories.to_pylist(), "ordered": cells.type.ordered}
    return None if dtype == TEXT else {"dtype": dtype}
