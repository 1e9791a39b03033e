"""A trained run, and what can be asked of it."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from .._candidates.pipeline import CandidatePipeline, pipeline_for
from .._candidates.predictor import CandidatePredictor
from .._data.formats import load, save
from .._data.frames import in_one_frame
from .._data.splits import Split
from .._data.store import SIDES, Hypergraph, IncidenceStore
from .._data.table import LEVELS, SPLITS, Level
from .._errors import HedgerowError, suggest
from .._files import PathLike
from .._nn.network import Network
from .._tasks.intervals import Scores
from .._training.hardware import choose_device, explaining_memory_errors
from .._training.pipeline import Pipeline
from .._training.resolve import structure
from . import folder as files
from .folder import RunFolder
from .predictor import Predictor

_METRICS = {"valid": dict, "test": dict, "best_epoch": int, "epochs": int, "seconds_per_step": float}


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
        pipeline: Pipeline,
        data: IncidenceStore,
        split: Split,
        metrics: dict[str, Any],
        history: list[dict[str, float]],
        folder: RunFolder | None,
        device: torch.device,
    ) -> None:
        self.data, self.split, self.metrics, self.history = data, split, metrics, history
        self._pipeline, self._folder, self._device = pipeline, folder, device
        predictor = CandidatePredictor if isinstance(pipeline, CandidatePipeline) else Predictor
        self._predictor = predictor(pipeline, data, data, split, device)
        self._saved_metrics = folder.read_text(files.METRICS) if folder and folder.has(files.METRICS) else None
        self._read_appended()

    def __repr__(self) -> str:
        return f"Run({self.settings['model']}, {self.settings['task']}, test={self.metrics['test']})"

    @property
    def path(self) -> Path | None:
        return self._folder.path if self._folder else None

    @property
    def settings(self) -> dict[str, Any]:
        return self._pipeline.settings.flat()

    @property
    def level(self) -> Level:
        return self._pipeline.task.level

    @property
    def network(self) -> Network:
        return self._pipeline.network

    def scores(self, part: str = "test") -> Scores:
        """The scores of "test" or "valid", with their number of items, their intervals and the constant guess."""
        if part not in SPLITS[1:] or not self.metrics[part]:
            raise HedgerowError(f"The run has no {part} items to score.")
        if "intervals" in self.metrics:
            return Scores(self.metrics[part], *(self.metrics[key][part] for key in ("items", "intervals", "constant")))
        with explaining_memory_errors():
            answers = self._pipeline.examples(self.data, self.split, self._device).answers()
        return self._predictor.scores(answers[SPLITS.index(part)])

    def predict(
        self,
        data: Any = None,
        *,
        top_k: int = 1,
        all_probabilities: bool = False,
        unlabelled_only: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """A row per item of `data`, in its order, or of the training data if there is none.

        No row sees its own label. New data and unlabelled rows see every other known label. Labelled rows
        of the training data see training labels only, so the test rows give the scores in `metrics`.
        In hyperedge prediction, the items are candidate sets, and none sees itself in the structure.
        """
        choices: dict[str, Any] = {
            "top_k": top_k,
            "all_probabilities": all_probabilities,
            "unlabelled_only": unlabelled_only,
        }
        return in_one_frame(self.predict_in_chunks(data, **choices, **options))

    def predict_in_chunks(
        self,
        data: Any = None,
        *,
        top_k: int = 1,
        all_probabilities: bool = False,
        unlabelled_only: bool = False,
        **options: Any,
    ) -> Iterator[pd.DataFrame]:
        """The table of `predict` in consecutive pieces, which `save` writes without holding them all."""
        if top_k < 1:
            raise HedgerowError(f"top_k must be 1 or more, not {top_k}.")
        with explaining_memory_errors():
            shape = {"top_k": top_k, "all_probabilities": all_probabilities}
            yield from self._predictor.predict(data, options, unlabelled_only, **shape)

    def evaluate(self, data: Any, **options: Any) -> Scores:
        """The task's metrics on the labelled items of `data`, all of whose labels are hidden.

        Items that the run was trained or validated on are left out.
        In hyperedge prediction, the hyperedges of `data` are taken as real, and negatives are drawn for them.
        """
        with explaining_memory_errors():
            return self._predictor.evaluate(data, options)

    def held_out(self, part: str = "test") -> Hypergraph:
        """In hyperedge prediction, the sets behind a part's scores, labelled "real" or "drawn", to test a baseline."""
        return self._predictor.held_out(part)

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
            yield from self._predictor.embed(data, options, level)

    def append(self, data: Any, **options: Any) -> dict[str, int]:
        """Add rows and labels to what later predictions see, without retraining. Returns counts of the changes."""
        with self._folder.held(patience=-1) if self._folder else nullcontext():
            if self._folder and self._folder.read_text(files.METRICS) != self._saved_metrics:
                raise HedgerowError(f"{self.path} has been trained anew since it was opened. Open it again.")
            self._read_appended()  # another process may have appended since this run was opened
            predictor, history = self._predictor, self._predictor.history
            _, store, _ = predictor.situate(data, options, self.level, for_keeping=True)
            self._pipeline.check_can_take(store)
            added = {f"{level}s": store.count(level) - history.count(level) for level in LEVELS}
            added["labels"] = int(predictor.labelled(store).sum() - predictor.labelled(history).sum())
            if self._folder:
                save(store, self._folder.path / files.APPENDED, force=True)
        predictor.history = store
        return added

    def save_results(self) -> None:
        """Finish the folder. The metrics go last, since they mark the run as whole."""
        if not self._folder:
            return
        weights = {name: weight.cpu().clone().contiguous() for name, weight in self.network.state_dict().items()}
        self._folder.write_tensors(files.WEIGHTS, weights)
        self._folder.write_state(files.FITTED, {**self._pipeline.state(), "split": self.split})
        text = io.StringIO()
        writer = csv.DictWriter(
            text, list(dict.fromkeys(key for row in self.history for key in row)), lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(self.history)
        self._folder.write_text(files.HISTORY, text.getvalue())
        self._folder.write_json(files.METRICS, self.metrics)

    def _read_appended(self) -> None:
        if self._folder and self._folder.has(files.APPENDED):
            history = load(self._folder.file(files.APPENDED))
            if not _begins_with(history, self.data):
                raise self._folder.damaged(files.APPENDED, f"it does not begin with the rows of {files.DATA}")
            self._predictor.history = history


def _begins_with(history: IncidenceStore, data: IncidenceStore) -> bool:
    is_as_long = all(history.count(level) >= data.count(level) for level in LEVELS)
    first = slice(min(data.count("incidence"), 1000))
    return is_as_long and all(np.array_equal(history.index(side)[first], data.index(side)[first]) for side in SIDES)


def open_run(path: PathLike, *, device: str = "auto", memory_gb: float | None = None) -> Run:
    """Open a finished run's folder, wherever it has been moved. `memory_gb` replaces that of its training."""
    folder = RunFolder(path)
    settings = folder.read_settings() | ({} if memory_gb is None else {"memory_gb": memory_gb})
    if not folder.has(files.METRICS):
        raise HedgerowError(
            f"{folder.path} has not finished training. Continue it: hedgerow train --resume {folder.path}"
        )
    pipeline, data, split = read_fitted(folder, settings)
    weights = folder.read_tensors(files.WEIGHTS)[0]
    with folder.reading(files.WEIGHTS):
        check_weights(pipeline.network, weights)
        pipeline.network.load_state_dict(weights)
    with folder.reading(files.HISTORY):
        history = [
            {key: int(value) if key == "epoch" else float(value) for key, value in row.items() if value}
            for row in csv.DictReader(folder.read_text(files.HISTORY).splitlines())
        ]
        if not history or not all({"epoch", "loss"} <= row.keys() for row in history):
            raise ValueError("it lacks epochs")
    metrics = folder.read_json(files.METRICS)
    if not all(isinstance(metrics.get(key), kind) for key, kind in _METRICS.items()):
        raise folder.damaged(files.METRICS, f"it needs {', '.join(_METRICS)}")
    return Run(pipeline, data, split, metrics, history, folder, choose_device(device))


def read_fitted(folder: RunFolder, settings: Mapping[str, Any]) -> tuple[Pipeline, IncidenceStore, Split]:
    """A run's pipeline with its first weights, its data and its split."""
    if lacking := sorted({"model", "task", "transforms", "seed"} - settings.keys()):
        raise folder.damaged(files.SETTINGS, f"it lacks the setting {lacking[0]!r}")
    pipeline, fitted = pipeline_for(structure(settings)), folder.read_state(files.FITTED)
    with folder.reading(files.FITTED):
        pipeline.restore(fitted, None)
        split, counts = fitted["split"], pipeline.schema.counts
    data = load(folder.file(files.DATA))
    level, has_all_items = pipeline.task.level, pipeline.task.reads_labels
    if len(split) != data.count(level) or (has_all_items and any(data.count(at) != counts[at] for at in LEVELS)):
        raise folder.damaged(files.DATA, f"it is not the data that {files.FITTED} was fitted on")
    return pipeline, data, split


def check_weights(network: Network, weights: Mapping[str, torch.Tensor]) -> None:
    shapes = [{name: weight.shape for name, weight in state.items()} for state in (network.state_dict(), weights)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"its weights do not fit the settings in {files.SETTINGS}")
