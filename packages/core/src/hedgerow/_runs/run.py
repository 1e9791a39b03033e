"""A trained run, and what can be asked of it."""

from __future__ import annotations

import csv
import io
import logging
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from .._candidates.pipeline import CandidatePipeline, pipeline_for
from .._candidates.predictor import CandidatePredictor
from .._data.formats import load, save
from .._data.splits import Split
from .._data.store import Hypergraph, IncidenceStore
from .._data.table import LEVELS, Level
from .._errors import HedgerowError, suggest
from .._files import PathLike
from .._nn.network import Network
from .._training.hardware import choose_device, explaining_memory_errors
from .._training.pipeline import Pipeline
from .._training.resolve import structure
from . import folder as files
from .folder import RunFolder
from .predictor import Predictor

log = logging.getLogger("hedgerow")


class Run:
    """A trained model with everything it needs to predict. `train` and `open_run` return one.

    Where a method takes `data`, that is anything `load` reads, with `options` for it. A table is read
    with the column roles of the training data, and its rows are joined to the run's own hypergraph.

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
        return pd.concat(self.predict_in_chunks(data, **choices, **options), ignore_index=True)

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

    def evaluate(self, data: Any, **options: Any) -> dict[str, float]:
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

        Where the run takes labels as inputs, the training labels are shown, so they are in these states.
        """
        return pd.concat(self.embed_in_chunks(data, level=level, **options), ignore_index=True)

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
            self._read_appended()  # another process may have appended since this run was opened
            predictor, history = self._predictor, self._predictor.history
            _, store, _ = predictor.situate(data, options, self.level)
            self._pipeline.check_can_take(store)
            added = {f"{level}s": store.count(level) - history.count(level) for level in LEVELS}
            before, after = (self._pipeline.labels(graph).texts() for graph in (history, store))
            added["labels"] = int(predictor.labelled(store).sum() - predictor.labelled(history).sum())
            if replaced := int((predictor.labelled(history) & (before != after[: len(before)])).sum()):
                log.warning("Replaced %s labels that the run's history had under the same ids.", f"{replaced:,}")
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
            self._predictor.history = load(self._folder.path / files.APPENDED)


def open_run(path: PathLike, *, device: str = "auto", memory_gb: float | None = None) -> Run:
    """Open a finished run's folder, wherever it has been moved. `memory_gb` replaces that of its training."""
    folder = RunFolder(path)
    pipeline = pipeline_for(structure(folder.read_settings() | ({} if memory_gb is None else {"memory_gb": memory_gb})))
    if not folder.has(files.METRICS):
        raise HedgerowError(
            f"{folder.path} has not finished training. Continue it: hedgerow train --resume {folder.path}"
        )
    fitted = folder.read_state(files.FITTED)
    pipeline.restore(fitted, folder.read_tensors(files.WEIGHTS)[0])
    history = [
        {key: int(value) if key == "epoch" else float(value) for key, value in row.items() if value}
        for row in csv.DictReader(folder.read_text(files.HISTORY).splitlines())
    ]
    data, metrics = load(folder.path / files.DATA), folder.read_json(files.METRICS)
    return Run(pipeline, data, fitted["split"], metrics, history, folder, choose_device(device))
