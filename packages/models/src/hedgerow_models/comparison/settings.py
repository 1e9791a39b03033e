"""The settings that all comparison models have, and their checks."""

from typing import Any

import attrs

from hedgerow import HedgerowError, at_least, rate


@attrs.frozen(kw_only=True)
class StackSettings:
    """The settings that every comparison model has. `dropout` acts on states, and `input_dropout` on features."""

    layers: int = at_least(1, default=2)
    width: int = at_least(1, default=128)
    dropout: float = rate(default=0.5)
    input_dropout: float = rate(default=0.0)


def between(least: float, most: float, *, default: float) -> Any:
    """An attrs field for a number with two bounds, both included."""

    def validate(_: object, field: "attrs.Attribute[float]", value: float) -> None:
        if not least <= value <= most:
            raise HedgerowError(f"The setting {field.name} must be from {least} to {most}, not {value!r}.")

    return attrs.field(default=default, validator=validate)
