"""The hooks of the entry-point group `hedgerow`. Each returns a mapping from name to factory."""

from collections.abc import Callable, Mapping
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("hedgerow")
Factories = Mapping[str, Callable[..., Any]]


@hookspec
def hedgerow_exchangers() -> Factories | None:
    """Subclasses of `Exchanger`."""


@hookspec
def hedgerow_readouts() -> Factories | None:
    """Subclasses of `Readout`."""


@hookspec
def hedgerow_models() -> Factories | None:
    """Subclasses of `Model`."""


@hookspec
def hedgerow_presets() -> Factories | None:
    """Functions `(store, level)` that return settings, named "PRESET" or, for one model, "MODEL:PRESET"."""


@hookspec
def hedgerow_tasks() -> Factories | None:
    """Subclasses of `Task`."""


@hookspec
def hedgerow_formats() -> Factories | None:
    """Subclasses of `Format`."""


@hookspec
def hedgerow_datasets() -> Factories | None:
    """Functions that return an `IncidenceStore`."""


@hookspec
def hedgerow_transforms() -> Factories | None:
    """Subclasses of `Transform` or `StepTransform`."""


@hookspec
def hedgerow_studies() -> Factories | None:
    """Functions that return a `Study`, a table for `reproduce`."""
