"""What a store's header may hold. Anything that is read from it later is checked here first."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from hedgerow import LEVELS

from ._tables.options import REMEMBERED


class _Fields(NamedTuple):
    """A record. Its fields may be absent unless they are required, and there may be others unless it is closed."""

    fields: Mapping[str, Any]
    required: tuple[str, ...] = ()
    closed: bool = False


# A shape is a type, a record, a list of one shape, or a dict from `str` to the shape of all its values.
_TABLE = {
    "count": int,
    "ids": [str],
    "columns": {str: str},
    "attributes": {str: str},
    "label_name": str,
    "feature_width": int | None,
}
_TYPE = _Fields({"dtype": str, "categories": [str], "ordered": bool}, required=("dtype",))
_INDEX_LEVEL = _Fields({"name": str | int, "type": _TYPE, "key": str, "attribute": str})
_READING = {
    "options": _Fields(REMEMBERED, closed=True),
    "spellings": {str: {str: str}},
    "semicolons": {str: {str: bool}},
}
_METADATA = {
    "chain_length": int,
    "notes": [str],
    "warnings": [str],
    "transforms": [str],
    "settings": dict,
    "reading": _Fields(_READING),
    "side_tables": {str: [[str]]},
    "list_columns": [str],
    "python_types": {str: _Fields({"ids": {str: _TYPE}, "labels": _TYPE, "index": [_INDEX_LEVEL]})},
    "hif": dict,
}
_HEADER = _Fields(
    {**dict.fromkeys(LEVELS, _Fields(_TABLE, required=tuple(_TABLE))), "metadata": _Fields(_METADATA)},
    required=(*LEVELS, "metadata"),
)


def fault_in(header: Any) -> str | None:
    """The first thing that is wrong with a header, in words, if anything is."""
    return next(_faults(header, _HEADER, "header"), None)


def _faults(value: Any, shape: Any, path: str) -> Iterator[str]:
    kind: Any = dict if isinstance(shape, _Fields | dict) else list if isinstance(shape, list) else shape
    if not isinstance(value, kind):
        yield f"{path} cannot be a {type(value).__name__}"
    elif isinstance(shape, _Fields):
        yield from (f"{path} lacks {name!r}" for name in shape.required if name not in value)
        for name, inner in value.items():
            if name in shape.fields:
                yield from _faults(inner, shape.fields[name], f"{path}.{name}")
            elif shape.closed:
                yield f"{path} may not hold {name!r}"
    elif isinstance(shape, dict):
        for inner in value.values():
            yield from _faults(inner, shape[str], f"a value of {path}")
    elif isinstance(shape, list):
        for inner in value:
            yield from _faults(inner, shape[0], f"an item of {path}")
