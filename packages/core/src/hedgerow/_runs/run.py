"""A trained run, and what can be asked of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from .._base.errors import HedgerowError, suggest
from .._base.files import PathLike
from .._data.frames import in_one_frame
from .._data.names import Id
from .._data.new_data import Joined, NewData
from .._data.parts import compact_part_of
from .._data.store import Hypergraph
from .._data.table import LEVELS, SPLITS, TRAIN, Indices, Level, mask_of
from .._fitted.encoders import Encoders
from .._fitted.fitted import Fitted
from .._fitted.inputs import Inputs
from .._fitted.outputs import answers, held_out_answers
from .._nn.batch import Batch
from .._nn.hardware import choose_device, explaining_memory_errors
from .._nn.network import Network
from .._tasks.query import Answers, RunData
from .._tasks.scores import DETAILS, Scores
from .._tasks.task import Task, warn_of_unknown_classes
from . import folder as files
from . import saved, tables
from .explaining.explanation import check_request, explanation, named_side
from .explaining.importance import importance
from .explaining.measures import is_measurable
from .folder import RunFolder
from .history import History


class Run:
    """A trained model with everything it needs to predict. `train` and `open_run` return one.

    Where a method takes `data`, that is anything `load` reads, with `options` for it. A table is read
    with the column roles of the training data, and its rows are joined to the run's own hypergraph.
    The option `known_hyperedges` says whether those under known ids "extend" the old ones or are "new".

    Attributes:
        metrics: The content of `metrics.json`.
        history: A row per epoch: loss, seconds and validation scores.
        data: The hypergraph that it was trained on.
        split: For each item of the labelled level in `data`: 0 train, 1 valid, 2 test, -1 none.
    """

    def __init__(
        self,
        fitted: Fitted,
        data: RunData,
        history: saved.Epochs,
        metrics: dict[str, Any],
        folder: RunFolder | None,
        device: torch.device,
    ) -> None:
        self.metrics, self.history, self.data, self.split = metrics, history, data.store, data.split
        self._fitted, self._folder, self._device = fitted, folder, device
        self._history = History(fitted, data, folder, device)

    def __repr__(self) -> str:
        return f"Run({self.settings['model']}, {self.settings['task']}, test={self.metrics['test']})"

    @property
    def path(self) -> Path | None:
        """The run's folder, or None if it lives in memory only."""
        return self._folder.path if self._folder else None

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, under the key that `--set` takes."""
        return self._fitted.settings.flat()

    @property
    def task(self) -> Task:
        """The fitted task."""
        return self._fitted.task

    @property
    def level(self) -> Level:
        """The level of the items that it predicts."""
        return self.task.level

    @property
    def network(self) -> Network:
        """The trained torch module."""
        return self._fitted.network

    @property
    def encoders(self) -> Encoders:
        """The fitted transforms that read no labels, for a model in your own loop."""
        return Encoders(self._fitted.transforms)

    def predict(
        self,
        data: Any = None,
        *,
        top_k: int = 1,
        all_probabilities: bool = False,
        unlabelled_only: bool = False,
        consistent: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """A row per item of `data`, in its order, or of the training data if there is none.

        No row sees its own label. New data and unlabelled rows see every other known label. Labelled rows
        of the training data see training labels only, so the test rows give the scores in `metrics`.
        In hyperedge prediction, the items are candidate sets, and none sees itself in the structure.
        With `consistent`, each hyperedge gets the likeliest labelling that keeps the run's rules and its known labels.
        """
        shape = {"top_k": top_k, "all_probabilities": all_probabilities}
        with self._predicting(data, options, shape, unlabelled_only, consistent, stores=True) as frames:
            return in_one_frame(frames)

    def predict_in_chunks(
        self,
        data: Any = None,
        *,
        top_k: int = 1,
        all_probabilities: bool = False,
        unlabelled_only: bool = False,
        consistent: bool = False,
        **options: Any,
    ) -> Iterator[pd.DataFrame]:
        """The table of `predict` in consecutive pieces, which `save` writes without holding them all.

        It stores no states for later calls.
        """
        shape = {"top_k": top_k, "all_probabilities": all_probabilities}
        with self._predicting(data, options, shape, unlabelled_only, consistent, stores=False) as frames:
            yield from frames

    @contextmanager
    def _predicting(
        self,
        data: Any,
        options: Mapping[str, Any],
        shape: Mapping[str, Any],
        unlabelled_only: bool,
        consistent: bool,
        stores: bool,
    ) -> Iterator[Iterator[pd.DataFrame]]:
        if shape["top_k"] < 1:
            raise HedgerowError(f"top_k must be 1 or more, not {shape['top_k']}.")
        joining = self._history.joined(data, options, stores) if _is_given(data, options) else nullcontext()
        with explaining_memory_errors(), joining as joined:
            inputs = self._inputs(joined)
            wanted = tables.asked(inputs.store, joined, self.level)
            if unlabelled_only:
                wanted &= self.task.labels(inputs.store).codes < 0
            yield tables.predictions(inputs, self._data, joined, wanted, shape, consistent)

    def predict_items(self, items: Indices) -> pd.DataFrame:
        """Just some rows of `predict()`, indexed by their row numbers in `data`."""
        wanted = mask_of(len(self.split), items)
        if (wanted & ~tables.asked(self.data, None, self.level)).any():
            raise HedgerowError(f"Some of these {self.level}s are a relation's. Ask for the main table's alone.")
        return pd.concat(tables.predictions(self._inputs(), self._data, None, wanted, {})).set_axis(np.unique(items))

    def evaluate(self, data: Any, **options: Any) -> Scores:
        """The task's scores on the labelled items of `data`, all of whose labels are hidden.

        Items that the run was trained or validated on are left out.
        In hyperedge prediction, the hyperedges of `data` are taken as real, and negatives are drawn for them.
        """
        with explaining_memory_errors():
            joined = self.task.joined(self._history.latest(), data, options, for_scoring=True)
            inputs = self._inputs(joined)
            (found,) = answers(self._fitted, inputs, self.task.evaluation(self._data, joined), to_score=True)
        return Scores.of(self.task, found, self._data)

    def scores(self, part: str = "test") -> Scores:
        """The scores of "test" or "valid", with their number of items, their intervals and the constant guess."""
        if part in self.metrics.get("intervals", ()):
            details = {key: self.metrics[key][part] for key in DETAILS if part in self.metrics.get(key, ())}
            return Scores.restore(self.metrics[part], details)
        return Scores.of(self.task, self.answers(part), self._data)

    def answers(self, part: str = "test") -> Answers:
        """The query and the network's outputs behind the scores of "test" or "valid"."""
        if "refit" in self.metrics:
            raise HedgerowError(
                "The run was refitted on its validation and test labels, so it holds none out. `scores` has what was "
                "measured before that. For more, train without --refit."
            )
        if part not in SPLITS[1:] or not self.metrics[part]:
            raise HedgerowError(f"The run has no {part} items to score.")
        return self._answers[SPLITS.index(part)]

    def held_out(self, part: str = "test") -> Hypergraph:
        """In hyperedge prediction, the sets behind a part's scores, labelled "real" or "drawn", to test a baseline."""
        if part not in SPLITS[1:] or not (query := self.task.held_out(self._data, SPLITS.index(part))):
            raise HedgerowError(f"The run has no {part} items. Held-out sets are for 'valid' and for 'test'.")
        return query.as_hypergraph()

    def embed(self, data: Any = None, *, level: Level | None = None, **options: Any) -> pd.DataFrame:
        """The ids and the model's last states for each item of a level, by default the labelled one.

        Where the run takes labels as inputs, the training labels are shown, but to no item its own.
        """
        return in_one_frame(self.embed_in_chunks(data, level=level, **options))

    def embed_in_chunks(
        self, data: Any = None, *, level: Level | None = None, **options: Any
    ) -> Iterator[pd.DataFrame]:
        """The table of `embed` in consecutive pieces."""
        level = level or self.level
        if level not in LEVELS:
            raise HedgerowError(f"There is no level {level!r}. {suggest(level, LEVELS)}")
        with explaining_memory_errors():
            new = NewData.read(data, self.data, options) if _is_given(data, options) else None
            joined = new.joined_to(self._history.latest().history, clock=self._data.clock) if new else None
            yield from tables.embeddings(self._inputs(joined), self._data, joined, level)

    @property
    def is_explainable(self) -> bool:
        """Whether `explain` and `importance` work for its task."""
        return is_measurable(self.task)

    def explain(
        self,
        data: Any = None,
        *,
        hyperedge_id: Id | None = None,
        node_id: Id | None = None,
        passes: int | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """For one hyperedge or node, how far each column, member and part of the history moves its predictions.

        Each is taken away in turn, within `passes` passes of the model. `attrs["notes"]` says what was left out.
        """
        check_request(self._fitted, passes)
        side, name = named_side(hyperedge_id, node_id)
        with explaining_memory_errors():
            joined = self.task.joined(self._history.latest(), data, options) if _is_given(data, options) else None
            return explanation(self._inputs(joined), self._data, joined, side, name, passes)

    def importance(self, *, passes: int | None = None) -> pd.DataFrame:
        """How far the validation score falls when each column is shuffled. `passes` limits the model's passes."""
        check_request(self._fitted, passes)
        with explaining_memory_errors():
            return importance(self._inputs(), self._data, self.answers("valid"), passes)

    def batch(self) -> Batch:
        """The training data as the network takes it, with the training labels shown."""
        self.network.to(self._device).eval()
        return self._inputs().showing(self.split == TRAIN)

    def append(self, data: Any, **options: Any) -> dict[str, int]:
        """Add rows and labels to what later predictions see, without retraining. Returns counts of the changes."""
        before, after = self._history.append(NewData.read(data, self.data, options), self._check)
        labels = [int(np.count_nonzero(self.task.labels(store).codes >= 0)) for store in (before, after)]
        return {**{f"{at}s": after.count(at) - before.count(at) for at in LEVELS}, "labels": labels[1] - labels[0]}

    def update(self, **options: Any) -> Run:
        """A new run that carries on from these weights with all that was appended. See `hedgerow.update`."""
        import hedgerow  # training builds on runs, so it is reached through the public names

        return hedgerow.update(self, **options)

    def save_results(self) -> None:
        """Write the weights, the history and the metrics to the run's folder, if it has one."""
        if self._folder:
            saved.write_results(self._folder, self._fitted, self._data, self.history, self.metrics)
            self._history.note_saved()

    @property
    def _data(self) -> RunData:
        return self._history.data

    def _inputs(self, joined: Joined | None = None) -> Inputs:
        if joined:
            given = joined.rows[self.level][self.task.labels(joined.source).codes >= 0]
            warn_of_unknown_classes(self.task, self.task.labels(joined.store)[given], "the data's")
        return Inputs(self._fitted, joined.store if joined else self.data, self._device)

    def _check(self, joined: Joined) -> None:
        """What cannot be predicted on is refused before it is kept."""
        self._inputs(joined)
        part, _ = compact_part_of(joined.store, np.unique(joined.rows["hyperedge"]), joined.rows["node"])
        for level, look_up in self._fitted.transforms.lookups(part).items():
            look_up(np.arange(min(part.count(level), 1)))

    @cached_property
    def _answers(self) -> Mapping[int, Answers]:
        with explaining_memory_errors():
            return held_out_answers(self._fitted, self._inputs(), self._data)


def _is_given(data: Any, options: Mapping[str, Any]) -> bool:
    if data is None and (named := [key for key, value in options.items() if value is not None]):
        raise HedgerowError(f"The option {named[0]!r} describes new data, but none was given.")
    return data is not None


def open_run(path: PathLike, *, device: str = "auto", memory_gb: float | None = None) -> Run:
    """Open a finished run's folder, wherever it has been moved. `memory_gb` replaces that of its training."""
    folder = RunFolder(path)
    settings = folder.read_settings() | ({} if memory_gb is None else {"memory_gb": memory_gb})
    if not folder.has(files.METRICS):
        raise HedgerowError(
            f"{folder.path} has not finished training. Continue it: hedgerow train --resume {folder.path}"
        )
    fitted, data = saved.read_start(folder, settings)
    return Run(fitted, data, *saved.read_results(folder, fitted), folder, choose_device(device))
