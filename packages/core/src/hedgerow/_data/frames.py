"""Tables of results with the types and the index that the data came with.

A store holds ids and labels as text. Readers of typed data record the rest in `metadata["python_types"]`,
which docs/store.md describes.
"""

import datetime
import decimal
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .store import IncidenceStore
from .table import Categorical, Indices, Level

PythonType = Mapping[str, Any]


def frame_of(store: IncidenceStore, level: Level, items: Indices, columns: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each of some items: its ids, then the `columns`."""
    id_texts, id_types = store.ids(level, items), _types(store, level).get("ids", {})
    # An id column that is called like one of ours keeps its values under a longer name.
    ids = {
        f"{name}_id" if name in columns else name: _typed(texts, id_types.get(name))[0]
        for name, texts in id_texts.items()
    }
    frame = pd.DataFrame({**ids, **columns})
    if not has_own_index(store, level):
        return frame
    parts = _types(store, level)["index"]
    values = [_index_values(store, level, items, id_texts, part) for part in parts]
    # pandas cannot merge on a name that is both a column and a level of the index.
    names = [None if part.get("name") in frame.columns else part.get("name") for part in parts]
    if len(parts) > 1:
        return frame.set_axis(pd.MultiIndex.from_arrays(values, names=names))
    return frame.set_axis(pd.Index(values[0], name=names[0]))


def in_one_frame(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The pieces that `frame_of` made, end to end. They are numbered anew unless they have the data's own index."""
    pieces = list(frames)
    return pd.concat(pieces, ignore_index=isinstance(pieces[0].index, pd.RangeIndex))


def has_own_index(store: IncidenceStore, level: Level) -> bool:
    """Whether `frame_of` indexes the items as the DataFrame that they came from did."""
    parts = _types(store, level).get("index", ())
    attributes = store.table(level).attributes
    return bool(parts) and all(part["attribute"] in attributes for part in parts if "attribute" in part)


def typed_labels(store: IncidenceStore, level: Level, texts: Any) -> Any:
    """Class names in the type of the store's labels. They stay as they are unless all of them convert."""
    python_type = _types(store, level).get("labels")
    if python_type is None or pd.api.types.infer_dtype(texts) not in ("string", "empty"):
        return texts
    values, all_converted = _typed(texts, python_type)
    return values if all_converted else texts


def _types(store: IncidenceStore, level: Level) -> Mapping[str, Any]:
    types: Mapping[str, Any] = store.metadata.get("python_types", {}).get(level, {})
    return types


def _index_values(
    store: IncidenceStore, level: Level, items: Indices, ids: Mapping[str, Any], part: Mapping[str, Any]
) -> Any:
    if "attribute" in part:
        column = store.table(level).attributes[part["attribute"]][items]
        return _typed(column.texts(), part.get("type"))[0] if isinstance(column, Categorical) else column
    return _typed(ids[part["key"]], part.get("type"))[0] if part.get("key") in ids else items


def _typed(texts: Any, python_type: PythonType | None) -> tuple[Any, bool]:
    """An array of the type, or else of objects in which what does not convert is still text. Also which it is."""
    if python_type is None:
        return texts, True
    codes, distinct = pd.factorize(np.asarray(texts, object), use_na_sentinel=False)
    values, all_converted = _converted(distinct, python_type["dtype"])
    if "categories" in python_type:
        categories = pd.Index(_converted(python_type["categories"], python_type["dtype"])[0])
        if categories.is_unique and not categories.hasnans and values.dropna().isin(categories).all():
            values = values.astype(pd.CategoricalDtype(categories, python_type.get("ordered", False)))
    array = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    return array[codes], all_converted


def _converted(texts: Any, name: str) -> tuple["pd.Series[Any]", bool]:
    dtype = _dtype(name)
    parse = _OBJECT_PARSERS.get(name) or _PARSERS.get(dtype.kind, str)
    parsed, all_converted = [], True
    for text in texts:
        try:
            parsed.append(parse(text) if isinstance(text, str) and text else None)
        except (ValueError, KeyError, ArithmeticError):
            parsed.append(text)
            all_converted = name == "mixed-integer"
    values = pd.Series(parsed, dtype=object)
    cannot_be_blank = isinstance(dtype, np.dtype) and dtype.kind in "biu"
    if not all_converted or (cannot_be_blank and values.hasnans):
        return values, all_converted
    try:
        return values.astype(dtype), True
    except (ValueError, TypeError, OverflowError):
        return values, False


def _dtype(name: str) -> Any:
    # Such a time zone is read from any file that it names, and a store may not make that happen.
    if name in _OBJECT_PARSERS or "dateutil" in name:
        return np.dtype(object)
    try:
        return pd.api.types.pandas_dtype(name)
    except (TypeError, ValueError, NotImplementedError):
        return np.dtype(object)


def _whole_number(text: str) -> int:
    if str(number := int(text)) != text:
        raise ValueError(text)  # 007 is another id than 7.
    return number


_PARSERS: Mapping[str, Callable[[str], Any]] = {
    "b": {"True": True, "False": False}.__getitem__,
    "i": _whole_number,
    "u": _whole_number,
    "f": float,
    "M": pd.Timestamp,
    "m": pd.Timedelta,
}
# What pandas holds as objects, under the names that its `infer_dtype` gives them.
_OBJECT_PARSERS: Mapping[str, Callable[[str], Any]] = {
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "decimal": decimal.Decimal,
    "mixed-integer": _whole_number,
}
