"""A trained pipeline's tables and scores, for its own data or for new data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
import torch

from .._data.frames import frame_of, typed_labels
from .._data.splits import Split, independent_groups
from .._data.store import Hypergraph, IncidenceStore
from .._data.table import NO_SPLIT, SPLITS, TRAIN, VALID, Indices, Level
from .._errors import HedgerowError
from .._tasks.intervals import Answers, Scores
from .._training.forward import Mask
from .._training.pipeline import Pipeline
from .inference import Asked, embeddings, in_units_of, mask_of, outputs_for, rows_of
from .new_data import NewData, not_learned_from, warn_of_unknown_classes

Options = Mapping[str, Any]
SPLIT_NAMES = np.array([*SPLITS, "unlabelled", "unused"], object)


@attrs.define(eq=False)
class Predictor:
    """`Run` documents the methods.

    Attributes:
        data: What it was trained on.
        history: That, and any rows appended since. New data is joined to it.
    """

    pipeline: Pipeline
    data: IncidenceStore
    history: IncidenceStore
    split: Split
    device: torch.device

    def predict(self, data: Any, options: Options, unlabelled_only: bool, **shape: Any) -> Iterator[pd.DataFrame]:
        level = self.pipeline.task.level
        source, store, rows = self.situate(data, options, level)
        known = self.labelled(store)
        if rows is None:
            yield from self._predict_own(~known if unlabelled_only else np.ones_like(known), **shape)
            return
        kept = np.flatnonzero(~known[rows]) if unlabelled_only else np.arange(len(rows))
        asked = Asked(mask_of(len(known), rows[kept]), known, in_units_of(store, level, rows))
        found = outputs_for(self.pipeline, store, self.device, [asked])
        yield frame_of(source, level, kept, self._columns(rows_of(found, rows[kept]), **shape))

    def predict_some(self, items: Indices) -> pd.DataFrame:
        """Rows of the table for its own data, among them those of `items`, indexed by item."""
        return pd.concat(self._predict_own(mask_of(len(self.split), items))).set_axis(np.unique(items))

    def _predict_own(self, wanted: Mask, **shape: Any) -> Iterator[pd.DataFrame]:
        known, parts = self.labelled(self.data), self._parts()
        requests = [Asked(wanted & ~known, known), Asked(wanted & known, self.split == TRAIN)]
        for items, outputs in outputs_for(self.pipeline, self.data, self.device, requests):
            columns = {**self._columns(outputs, **shape), "split": SPLIT_NAMES[parts[items]]}
            yield frame_of(self.data, self.pipeline.task.level, items, columns)

    def _columns(self, outputs: torch.Tensor, **shape: Any) -> dict[str, Any]:
        task = self.pipeline.task
        return {
            name: typed_labels(self.data, task.level, values) if name.startswith("prediction") else values
            for name, values in task.predictions(outputs, **shape).items()
        }

    def evaluate(self, data: Any, options: Options) -> Scores:
        level = self.pipeline.task.level
        source, store, rows = self.situate(data, options, level, for_scoring=True)
        scored = np.flatnonzero(self.labelled(source)) if rows is None else rows[self.labelled(source)]
        if not len(scored):
            name = self.data.table(level).label_name
            raise HedgerowError(f"The data has no {level} labels to evaluate on. The run's are called {name!r}.")
        scored = scored[not_learned_from(np.isin(scored, self.learned_from()), f"labelled {level}s")]
        wanted = mask_of(store.count(level), scored)
        found = outputs_for(self.pipeline, store, self.device, [Asked(wanted, self.labelled(store) & ~wanted)])
        groups = independent_groups(store, level, "given", scored)
        return self.scores(Answers(rows_of(found, scored), self.pipeline.targets(store)(scored), groups))

    def scores(self, answers: Answers) -> Scores:
        return Scores.of(self.pipeline.task, answers, self.pipeline.constant(self.data, self.split))

    def held_out(self, part: str) -> Hypergraph:
        raise HedgerowError("Only a run of hyperedge prediction has held-out sets, for 'valid' and for 'test'.")

    def embed(self, data: Any, options: Options, level: Level) -> Iterator[pd.DataFrame]:
        source, store, rows = self.situate(data, options, level)
        shown = np.pad(self.split == TRAIN, (0, store.count(self.pipeline.task.level) - len(self.split)))
        wanted = np.ones(store.count(level), bool) if rows is None else mask_of(store.count(level), rows)
        chunks = embeddings(self.pipeline, store, self.device, level, wanted, shown)
        parts = self._parts_at(level) if rows is None else None
        for items, states in chunks if rows is None else [(np.arange(len(rows)), rows_of(chunks, rows))]:
            columns = {f"embedding_{i}": x for i, x in enumerate(states.numpy().T)}
            yield frame_of(
                source, level, items, columns | ({} if parts is None else {"split": SPLIT_NAMES[parts[items]]})
            )

    def _parts(self) -> Split:
        """For each item of the training data, its place in `SPLIT_NAMES`."""
        is_unlabelled = ~self.labelled(self.data) & (self.split == NO_SPLIT) & self.pipeline.task.reads_labels
        return np.where(is_unlabelled, np.int8(len(SPLITS)), self.split)

    def _parts_at(self, level: Level) -> Split | None:
        """Likewise at another level, if its items have labels to call their own. Of several, the first part counts."""
        labelled, parts = self.pipeline.task.level, self._parts()
        if level == labelled:
            return parts
        if level == "incidence" and labelled != "incidence":
            return parts[self.data.index(labelled)]
        if level == "hyperedge" and labelled == "incidence":
            first = np.full(self.data.count(level), len(SPLITS), np.int8)
            np.minimum.at(first, self.data.index("hyperedge"), parts % len(SPLIT_NAMES))
            return first
        return None

    def situate(
        self, data: Any, options: Options, level: Level, **purpose: bool
    ) -> tuple[IncidenceStore, IncidenceStore, Indices | None]:
        """The data as given, the hypergraph to run on, and where the data's items are in that, if it is another."""
        if data is None:
            if given := [key for key, value in options.items() if value is not None]:
                raise HedgerowError(f"The option {given[0]!r} describes new data, but none was given.")
            return self.data, self.data, None
        new, task = NewData.read(data, self.data, options), self.pipeline.task
        joined, rows = new.joined_to(self.history, **purpose)
        labelled = rows[task.level][self.labelled(new.source)]
        warn_of_unknown_classes(task, self.pipeline.labels(joined)[labelled], "the data's")
        return new.source, joined, rows[level]

    def labelled(self, store: IncidenceStore) -> Mask:
        return self.pipeline.labels(store).codes >= 0

    def learned_from(self) -> Indices:
        return np.flatnonzero(np.isin(self.split, (TRAIN, VALID)))
