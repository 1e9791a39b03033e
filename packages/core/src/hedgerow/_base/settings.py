"""The settings of training, and the checks that models' settings share."""

import math
from collections.abc import Callable
from typing import Any, Literal

import attrs

from .errors import HedgerowError

NO_CLOCK = "none"


def _checked(default: Any, holds: Callable[[Any], bool], rule: str) -> Any:
    def validate(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if not holds(value):
            raise HedgerowError(f"The setting {field.name} must be {rule}, not {value!r}.")

    return attrs.field(default=default, validator=validate)


def at_least(least: float, *, default: float) -> Any:
    """An attrs field for a finite number with a lower bound."""
    return _checked(default, lambda value: least <= value < math.inf, f"{least} or more")


def rate(*, default: float) -> Any:
    """An attrs field for a share such as a dropout rate."""
    return _checked(default, lambda value: 0 <= value < 1, "at least 0 and below 1")


def _are_shares(shares: tuple[float, ...]) -> bool:
    return len(shares) == 3 and shares[0] > 0 and min(shares) >= 0 and math.isclose(sum(shares), 1, abs_tol=0.011)


@attrs.frozen(kw_only=True)
class Training:
    """The settings that every model shares. Each "auto" is saved with the run as what it came to."""

    model: str = "auto"
    preset: str = "default"
    task: str = "auto"
    readout: str = "auto"
    transforms: tuple[str, ...] = ()
    blend: tuple[str, ...] = ()
    seed: int = _checked(0, lambda seed: 0 <= seed < 2**63 - 1, "from 0 to 2^63")

    time: str = NO_CLOCK
    refresh: str = ""
    split: str = "auto"
    shares: tuple[float, ...] = _checked((0.7, 0.15, 0.15), _are_shares, "three shares that add up to 1")
    split_within: float = _checked(0.0, lambda share: 0 <= share <= 1, "auto, or from 0 to 1")
    valid_values: tuple[str, ...] = ()
    test_values: tuple[str, ...] = ()
    refit: bool = False

    epochs: int = at_least(1, default=500)
    patience: int = at_least(0, default=0)
    validate_every: int = at_least(1, default=1)
    optimizer: Literal["adam", "muon"] = "adam"
    lr: float = _checked(1e-3, lambda lr: 0 < lr < math.inf, "above 0")
    schedule: Literal["constant", "cosine"] = "constant"
    weight_decay: float = at_least(0, default=0.0)
    averaging: float = rate(default=0.0)
    hidden_share: float = _checked(0.3, lambda share: 0 < share <= 1, "above 0 and at most 1")

    batch_size: int | None = _checked(None, lambda size: size is None or size >= 0, "auto, or 0 or more")
    fanout: tuple[int, ...] = _checked((), lambda caps: min(caps, default=0) >= -1, "-1 or more for each hop")
    batch_share: float = rate(default=0.0)
    steps_per_epoch: int = at_least(0, default=0)
    devices: int = at_least(0, default=0)

    workers: int | None = _checked(None, lambda workers: workers is None or workers >= 0, "auto, or 0 or more")
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    recompute: Literal["auto", "on", "off"] = "auto"
    memory_gb: float = at_least(0, default=0.0)
    backend: Literal["torch", "scatter"] = "torch"
    checkpoint_seconds: float = at_least(0, default=30.0)
