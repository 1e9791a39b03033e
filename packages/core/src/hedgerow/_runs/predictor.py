"""A trained pipeline's tables and scores, for its own data or for new data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
import torch

from .._data.join import join
from .._data.splits import Split
from .._data.store import Hypergraph, IncidenceStore
from .._data.table import NO_SPLIT, SPLITS, TRAIN, VALID, Indices, Level
from .._errors import HedgerowError
from .._tasks.classification import Classification
from .._training.forward import Mask
from .._training.pipeline import Pipeline
from .inference import embeddings, outputs_for, rows_of
from .new_data import not_learned_from, read_new, warn_of_strange_classes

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
        found = outputs_for(self.pipeline, store, self.device, [(_mask(len(known), rows[kept]), known)])
        yield under_ids(source, level, kept, self.pipeline.task.predictions(rows_of(found, rows[kept]), **shape))

    def predict_some(self, items: Indices) -> pd.DataFrame:
        """Rows of the table for its own data, among them those of `items`, indexed by item."""
        return pd.concat(self._predict_own(_mask(len(self.split), items))).set_axis(np.unique(items))

    def _predict_own(self, wanted: Mask, **shape: Any) -> Iterator[pd.DataFrame]:
        known = self.labelled(self.data)
        requests = [(wanted & ~known, known), (wanted & known, self.split == TRAIN)]
        for items, outputs in outputs_for(self.pipeline, self.data, self.device, requests):
            is_unlabelled = ~known[items] & (self.split[items] == NO_SPLIT)
            split = SPLIT_NAMES[np.where(is_unlabelled, len(SPLITS), self.split[items])]
            columns = {**self.pipeline.task.predictions(outputs, **shape), "split": split}
            yield under_ids(self.data, self.pipeline.task.level, items, columns)

    def evaluate(self, data: Any, options: Options) -> dict[str, float]:
        level = self.pipeline.task.level
        source, store, rows = self.situate(data, options, level)
        scored = np.flatnonzero(self.labelled(source)) if rows is None else rows[self.labelled(source)]
        if not len(scored):
            name = self.data.table(level).label_name
            raise HedgerowError(f"The data has no {level} labels to evaluate on. The run's are called {name!r}.")
        scored = scored[not_learned_from(np.isin(scored, self.learned_from()), f"labelled {level}s")]
        wanted = _mask(store.count(level), scored)
        found = outputs_for(self.pipeline, store, self.device, [(wanted, self.labelled(store) & ~wanted)])
        return self.pipeline.task.metrics(rows_of(found, scored), self.pipeline.targets(store)(scored))

    def held_out(self, part: str) -> Hypergraph:
        raise HedgerowError("Only a run of hyperedge prediction has held-out sets, for 'valid' and for 'test'.")

    def embed(self, data: Any, options: Options, level: Level) -> Iterator[pd.DataFrame]:
        source, store, rows = self.situate(data, options, level)
        shown = np.pad(self.split == TRAIN, (0, store.count(self.pipeline.task.level) - len(self.split)))
        chunks = embeddings(self.pipeline, store, self.device, shown, level)
        for items, states in chunks if rows is None else [(np.arange(len(rows)), rows_of(chunks, rows))]:
            yield under_ids(source, level, items, {f"embedding_{i}": x for i, x in enumerate(states.numpy().T)})

    def situate(
        self, data: Any, options: Options, level: Level
    ) -> tuple[IncidenceStore, IncidenceStore, Indices | None]:
        """The data as given, the hypergraph to run on, and where the data's items are in that, if it is another."""
        if data is None:
            if given := [key for key, value in options.items() if value is not None]:
                raise HedgerowError(f"The option {given[0]!r} describes new data, but none was given.")
            return self.data, self.data, None
        source = read_new(data, self.data, options)
        if isinstance(self.pipeline.task, Classification):
            warn_of_strange_classes(self.pipeline.labels(source), self.pipeline.task.state["classes"])
        joined, rows = join(self.history, source)
        return source, joined, rows[level]

    def labelled(self, store: IncidenceStore) -> Mask:
        return self.pipeline.labels(store).codes >= 0

    def learned_from(self) -> Indices:
        return np.flatnonzero(np.isin(self.split, (TRAIN, VALID)))


def under_ids(source: IncidenceStore, level: Level, items: Indices, columns: Mapping[str, Any]) -> pd.DataFrame:
    # An id column that is called like one of ours keeps its values under a longer name.
    ids = {f"{name}_id" if name in columns else name: texts for name, texts in source.ids(level, items).items()}
    return pd.DataFrame({**ids, **columns})


def _mask(count: int, items: Indices) -> Mask:
    mask = np.zeros(count, bool)
    mask[items] = True
    return mask
