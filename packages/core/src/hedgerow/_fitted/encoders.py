"""A run's encoders, for a model in someone's own loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from .._base.errors import HedgerowError, suggest
from .._base.plugins import find
from .._data.store import Hypergraph, IncidenceStore
from .._data.table import LEVELS, Level
from .._data.transform import FitContext, Lookups, Transform, column_encoders
from .settings import options_of
from .transforms import Transforms


@attrs.frozen(eq=False)
class Encoders:
    """Fitted transforms, which turn a hypergraph's columns into features. `run.encoders` has those of a run."""

    _transforms: Transforms

    @classmethod
    def fit(
        cls,
        data: IncidenceStore,
        level: Level,
        split: ArrayLike | None = None,
        *,
        transforms: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> Encoders:
        """Fit the encoders that the data's columns need, and any other `transforms`.

        Args:
            data: The hypergraph.
            level: The level whose items are predicted.
            split: For each of those, 0 train, 1 valid, 2 test or -1 none. Validation and test rows are not fitted on.
            transforms: The names of transforms that read no labels, such as "sizes".
            settings: Their settings, such as {"text.max_ngrams": 1000}.
            seed: For those that draw random numbers.
        """
        parts = np.zeros(data.count(level), np.int8) if split is None else np.asarray(split, np.int8)
        if parts.shape != (data.count(level),):
            raise HedgerowError(f"The split must have a number for each of the {data.count(level):,} {level}s.")
        names = dict.fromkeys([*data.metadata.get("transforms", ()), *column_encoders(data), *transforms])
        options = {name: options_of(name, "transforms", name, settings or {}) for name in names}
        known = [f"{name}.{key}" for name in names for key in options[name]]
        if unknown := sorted(set(settings or {}) - set(known)):
            raise HedgerowError(f"There is no setting {unknown[0]!r} here. {suggest(unknown[0], known)}".strip())
        made = {name: find("transforms", name)(**options[name]) for name in names}
        for name, transform in made.items():
            if not isinstance(transform, Transform):
                raise HedgerowError(f"The transform {name!r} reads labels in every step, so only `train` can use it.")
            transform.fit(data, FitContext(level, parts, seed))
        return cls(Transforms(made, {}))

    def lookups(self, data: IncidenceStore) -> Lookups:
        """For each level, a function from some rows to their features, as `Neighbourhoods` takes them."""
        return self._transforms.lookups(data)

    def encode(self, data: IncidenceStore) -> Hypergraph:
        """The same hypergraph, with a feature matrix in the place of each level's columns."""
        lookups, encoded = self.lookups(data), data.in_memory()
        for level in LEVELS:
            table = data.table(level)
            features = lookups[level](np.arange(table.count)) if level in lookups else None
            kept = table.all_columns
            encoded = encoded.replace(level, features=features, columns={}, attributes=kept)
        return encoded
