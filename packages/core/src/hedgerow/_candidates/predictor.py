"""A run's tables and scores in hyperedge prediction, where the items are candidate sets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._data.frames import frame_of
from .._data.store import Hypergraph
from .._data.table import SPLITS, TRAIN, Indices, Table
from .._runs.new_data import not_learned_from
from .._runs.predictor import SPLIT_NAMES, Options, Predictor
from .._tasks.intervals import Scores
from .inference import evaluate_sets, outputs_for_sets, with_candidates
from .member_sets import hyperedge_keys, owners_of, part_of, sets_of
from .pipeline import CandidatePipeline


class CandidatePredictor(Predictor):
    pipeline: CandidatePipeline

    def predict(self, data: Any, options: Options, unlabelled_only: bool, **shape: Any) -> Iterator[pd.DataFrame]:
        if data is None:
            source, store, _ = self.situate(data, options, "hyperedge")
            history, extra = self.data, {"split": SPLIT_NAMES[self.split]}
            visible, rows = np.flatnonzero(self.split == TRAIN), np.arange(store.count("hyperedge"))
        else:
            source, store = with_candidates(self.history, data, self.data, options)
            history, extra = self.history, {}
            visible, rows = np.split(np.arange(store.count("hyperedge")), [history.count("hyperedge")])
        structure, sets = part_of(store, visible), sets_of(store)[rows]
        outputs = outputs_for_sets(self.pipeline, structure, history.count("node"), sets, self.device)
        yield frame_of(source, "hyperedge", np.arange(len(rows)), {**self.pipeline.task.predictions(outputs), **extra})

    def predict_some(self, items: Indices) -> pd.DataFrame:
        return next(self.predict(None, {}, unlabelled_only=False))

    def evaluate(self, data: Any, options: Options) -> Scores:
        joined, first = with_candidates(self.history, data, self.data, options)[1], self.history.count("hyperedge")
        keys = hyperedge_keys(joined)
        is_new = not_learned_from(np.isin(keys[first:], keys[self.learned_from()]), "hyperedges")
        kept = part_of(joined, np.concatenate([np.arange(first), first + np.flatnonzero(is_new)]))
        return self.scores(evaluate_sets(self.pipeline, kept, first, self.device))

    def held_out(self, part: str) -> Hypergraph:
        if part not in SPLITS[1:]:
            return super().held_out(part)
        structure, sets = self.pipeline.held_out(self.data, self.split, SPLITS.index(part))
        labels = np.repeat(["real", "drawn"], sets.shape[0] // 2)
        return Hypergraph(
            owners_of(sets), sets.indices, nodes=structure.nodes, hyperedges=Table(len(labels), labels=labels)
        )
