"""The interface of what makes features before training."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from .._base.errors import HedgerowError, PluginError
from .._base.plugins import declaring, find, install_hint
from .clock import Clock
from .store import IncidenceStore
from .table import LEVELS, ColumnKind, Indices, Level, Matrix, kind_of

# Gives the features of some rows of one level.
Lookup: TypeAlias = Callable[[Indices], Matrix]
Lookups: TypeAlias = Mapping[Level, Lookup]


@attrs.frozen(eq=False)
class FitContext:
    """What a transform may know about the run that it is fitted for.

    Attributes:
        level: The level whose labels are predicted.
        split: For each item of that level: 0 train, 1 valid, 2 test, -1 none.
        seed: The run's seed.
        outputs: How many numbers the task needs for each item, such as its classes.
    """

    level: Level
    split: NDArray[np.int8]
    seed: int
    outputs: int = 1


class FeatureMaker:
    """What both kinds of transform have.

    Attributes:
        past_only: Under a clock, it gives a hyperedge nothing from others that are not strictly earlier.
        with_clock: Otherwise, the name of the transform that takes its place. With neither, it refuses a clock.
        needs_history: If not, new hyperedges get the same features from a store that has only them and their nodes.
        clock: The run's clock, if it has one.
        state: What `fit` has learned, saved with the run: each value is a numeric array or JSON data.
    """

    past_only: ClassVar[bool] = False
    with_clock: ClassVar[str | None] = None
    needs_history: ClassVar[bool] = True
    clock: Clock | None = None
    state: Mapping[str, Any] = {}

    def fit(self, store: IncidenceStore, context: FitContext) -> None:
        """Learn from the training data, once the split is known. Under a clock, `store` ends where training does."""


def required_clock(transform: FeatureMaker) -> Clock:
    if transform.clock is None:
        raise HedgerowError(f"{type(transform).__name__} needs a clock. Name its column with --time, or leave it out.")
    return transform.clock


class Transform(FeatureMaker):
    """Makes features. The constructor's keyword parameters are settings, reached as `NAME.parameter`.

    A static transform needs only `features`, or else `lookups`, with which it works out of core. A fitted one also
    has `fit`, and keeps what it learned in `state`. See `FeatureMaker` for those, and for clocks.

    Attributes:
        reads_test_labels: For a benchmark whose protocol makes features from every label. `tune` hides them otherwise.
        encodes: The kinds of column that it encodes. It is added to every run whose tables have one.
        identifies_nodes: It stands in for node features, so a model with node states keeps it under any task.
        node_width: How many node features it makes, if that is known before it is fitted.
    """

    reads_test_labels: ClassVar[bool] = False
    encodes: ClassVar[tuple[ColumnKind, ...]] = ()
    identifies_nodes: ClassVar[bool] = False
    node_width: ClassVar[int] = 0

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        """Columns to append to the features of some levels, for the training data or for new data."""
        if type(self).lookups is Transform.lookups:
            raise NotImplementedError
        return {level: look_up(np.arange(store.count(level))) for level, look_up in self.lookups(store).items()}

    def lookups(self, store: IncidenceStore) -> Mapping[Level, Lookup]:
        """For each level of `features`, a function from some rows to their features, which batches call."""
        matrices = self.features(store)
        for level, x in matrices.items():
            if x.ndim != 2 or x.shape[0] != store.count(level):
                raise PluginError(f"It must give a row per {level}, not shape {x.shape}.")
        return {level: matrix.__getitem__ for level, matrix in matrices.items()}


def column_encoders(store: IncidenceStore) -> list[str]:
    """The transforms that a store's columns need. For each kind of column, the first registered one counts."""
    left, names = {kind_of(x) for level in LEVELS for x in store.table(level).columns.values()}, []
    for name in declaring("transforms", "encodes") if left else ():
        encoder: Any = find("transforms", name)
        if not left.isdisjoint(encoder.encodes):
            names.append(name)
            left.difference_update(encoder.encodes)
    if left:
        raise PluginError(f"No transform encodes columns of {min(left)}. {install_hint('transforms')}".strip())
    return names
