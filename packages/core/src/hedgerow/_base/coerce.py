"""Giving a value the type that its parameter declares."""

import inspect
import types
import typing
from typing import Any

import attrs
import cattrs
from cattrs.errors import CattrsError

from .errors import HedgerowError

_converter = cattrs.Converter(detailed_validation=False)
# Through text, so that 0.5 is not cut to 0 and "false" is not true.
_converter.register_structure_hook(bool, lambda value, _: attrs.converters.to_bool(str(value)))
_converter.register_structure_hook(int, lambda value, _: int(str(value)))


def typed(key: str, value: Any, declared: Any) -> Any:
    """A value of the declared type, from one of that type or from text as typed after `--set`."""
    origin, arguments = typing.get_origin(declared), typing.get_args(declared)
    if declared in (None, types.NoneType, inspect.Parameter.empty):
        return value
    if types.NoneType in arguments and value in ("none", "auto"):
        return None
    items = value if origin in (tuple, list) and isinstance(value, list | tuple) else [value]
    holds_single_values = {declared, *arguments} <= {str, int, float, bool, types.NoneType, ..., origin and declared}
    if holds_single_values and any(isinstance(item, list | dict) for item in items):
        raise HedgerowError(f"The setting {key} cannot hold {'a table' if isinstance(value, dict) else 'this list'}.")
    if origin in (tuple, list) and not isinstance(value, list | tuple):
        value = [part.strip() for part in str(value).split(",") if part.strip()]
    try:
        return _converter.structure(value, declared)
    except (ValueError, TypeError, CattrsError) as error:
        plain = {int: "a whole number", float: "a number", bool: "true or false"}
        inner = arguments[0] if arguments else declared
        expected = (
            f"one of {', '.join(map(str, arguments))}" if origin is typing.Literal else plain.get(inner, declared)
        )
        several = " for each item, with commas between them" if origin in (tuple, list) else ""
        raise HedgerowError(f"The setting {key} must be {expected}{several}, not {value!r}.") from error
