"""The values that a search may give to settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from ..._base.coerce import typed
from ..._base.errors import HedgerowError
from ..experiment import PROTOCOL

Dimension = CategoricalDistribution | FloatDistribution | IntDistribution
_RANGE = re.compile(r"\s*(\S+?)\s*\.\.\s*(\S+)(\s+log)?\s*")


def read_space(space: Mapping[str, Any], start: Mapping[str, Any]) -> dict[str, Dimension]:
    """Read ranges, as "1..10" or "1e-4..1e-2 log", and choices, as a list or "a,b". `start` tells their types."""
    for key in space:
        if key in (*PROTOCOL, "seed", "model", "preset"):
            raise HedgerowError(
                f"{key} cannot be searched: all trials share one model, one preset, one task and one split."
            )
    if "devices" in space:
        raise HedgerowError("devices cannot be searched: each trial has one device.")
    return {key: _dimension(key, values, start.get(key)) for key, values in space.items()}


def extremes(dimension: Dimension) -> tuple[Any, ...]:
    """A range's two ends, or all the choices."""
    return dimension.choices if isinstance(dimension, CategoricalDistribution) else (dimension.low, dimension.high)


def contains(dimension: Dimension, value: Any) -> bool:
    if isinstance(dimension, CategoricalDistribution):
        return value in dimension.choices
    return value is not None and bool(dimension.low <= value <= dimension.high)


def _dimension(key: str, values: Any, current: Any) -> Dimension:
    kind = type(current) if isinstance(current, int | float) else None
    try:
        if isinstance(values, str) and (found := _RANGE.fullmatch(values)):
            kind = kind or (int if (found[1] + found[2]).isdecimal() else float)
            low, high = (typed(key, end, kind) for end in found.group(1, 2))
            return (IntDistribution if kind is int else FloatDistribution)(low, high, log=bool(found[3]))
        if not isinstance(values, str | list):
            raise ValueError('write a range as "1..10", and choices as a list')
        choices = [choice.strip() for choice in values.split(",")] if isinstance(values, str) else values
        # Optuna stores plain values only, and a setting that is a list takes text with commas.
        plain = [",".join(map(str, choice)) if isinstance(choice, list | tuple) else choice for choice in choices]
        return CategoricalDistribution([typed(key, choice, kind) for choice in plain])
    except ValueError as error:
        raise HedgerowError(f"Cannot search {key} over {values!r}: {str(error).rstrip('.')}.") from error
