"""A trained run, and what can be asked of it."""

from __future__ import annotations

import csv
import io
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._candidates.inference import evaluate_sets, outputs_for_sets, read_candidates, with_candidates
from .._candidates.member_sets import hyperedge_keys, owners_of, part_of, sets_of
from .._candidates.pipeline import CandidatePipeline, pipeline_for
from .._data.formats import load, save
from .._data.join import join
from .._data.splits import Split
from .._data.store import Hypergraph, IncidenceStore
from .._data.table import LEVELS, NO_SPLIT, SPLITS, TRAIN, VALID, Indices, Level, Table
from .._errors import HedgerowError, suggest
from .._files import PathLike
from .._nn.network import Network
from .._tasks.classification import Classification
from .._training.forward import Mask
from .._training.hardware import choose_device, explaining_memory_errors
from .._training.pipeline import Pipeline
from .._training.resolve import structure
from . import folder as files
from .folder import RunFolder
from .inference import embeddings, outputs_for, rows_of
from .new_data import not_learned_from, read_new, warn_of_strange_classes

log = logging.getLogger("hedgerow")
_SPLIT_NAMES = np.array([*SPLITS, "unlabelled", "unused"], object)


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
        self._known = data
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
        choices = {"top_k": top_k, "all_probabilities": all_probabilities, "unlabelled_only": unlabelled_only}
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
            if isinstance(self._pipeline, CandidatePipeline):
                yield self._predict_sets(self._pipeline, data, options)
                return
            source, store, rows = self._situate(data, options, self.level)
            known = self._labelled(store)
            chunks: Iterable[tuple[Indices, Tensor]]
            if rows is None:
                requests = [(~known, known)] + [(known, self.split == TRAIN)] * (not unlabelled_only)
                chunks = outputs_for(self._pipeline, store, self._device, requests)
            else:
                kept = np.flatnonzero(~known[rows]) if unlabelled_only else np.arange(len(rows))
                found = outputs_for(self._pipeline, store, self._device, [(_mask(len(known), rows[kept]), known)])
                chunks = [(kept, rows_of(found, rows[kept]))]
            for items, outputs in chunks:
                columns = {**self._pipeline.task.predictions(outputs, top_k=top_k, all_probabilities=all_probabilities)}
                if rows is None:
                    is_unlabelled = ~known[items] & (self.split[items] == NO_SPLIT)
                    columns["split"] = _SPLIT_NAMES[np.where(is_unlabelled, len(SPLITS), self.split[items])]
                yield _frame(source, self.level, items, columns)

    def evaluate(self, data: Any, **options: Any) -> dict[str, float]:
        """The task's metrics on the labelled items of `data`, all of whose labels are hidden.

        Items that the run was trained or validated on are left out.
        In hyperedge prediction, the hyperedges of `data` are taken as real, and negatives are drawn for them.
        """
        learned_from = np.flatnonzero(np.isin(self.split, (TRAIN, VALID)))
        if isinstance(self._pipeline, CandidatePipeline):
            source = read_candidates(data, self.data, options)
            is_old = np.isin(hyperedge_keys(source), hyperedge_keys(self.data)[learned_from])
            source = part_of(source, np.flatnonzero(not_learned_from(is_old, "hyperedges")))
            with explaining_memory_errors():
                return evaluate_sets(self._pipeline, self._known, source, self._device)
        source, store, rows = self._situate(data, options, self.level)
        scored = np.flatnonzero(self._labelled(source)) if rows is None else rows[self._labelled(source)]
        if not len(scored):
            name = self.data.table(self.level).label_name
            raise HedgerowError(f"The data has no {self.level} labels to evaluate on. The run's are called {name!r}.")
        scored = scored[not_learned_from(np.isin(scored, learned_from), f"labelled {self.level}s")]
        wanted = _mask(store.count(self.level), scored)
        with explaining_memory_errors():
            found = outputs_for(self._pipeline, store, self._device, [(wanted, self._labelled(store) & ~wanted)])
            return self._pipeline.task.metrics(rows_of(found, scored), self._pipeline.targets(store)(scored))

    def held_out(self, part: str = "test") -> Hypergraph:
        """In hyperedge prediction, the sets behind a part's scores, labelled "real" or "drawn", to test a baseline."""
        if not isinstance(self._pipeline, CandidatePipeline) or part not in SPLITS[1:]:
            raise HedgerowError("Only a run of hyperedge prediction has held-out sets, for 'valid' and for 'test'.")
        structure, sets = self._pipeline.held_out(self.data, self.split, SPLITS.index(part))
        labels = np.repeat(["real", "drawn"], sets.shape[0] // 2)
        return Hypergraph(
            owners_of(sets), sets.indices, nodes=structure.nodes, hyperedges=Table(len(labels), labels=labels)
        )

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
            source, store, rows = self._situate(data, options, level)
            shown = np.pad(self.split == TRAIN, (0, store.count(self.level) - len(self.split)))
            chunks = embeddings(self._pipeline, store, self._device, shown, level)
            for items, states in chunks if rows is None else [(np.arange(len(rows)), rows_of(chunks, rows))]:
                yield _frame(source, level, items, {f"embedding_{i}": x for i, x in enumerate(states.numpy().T)})

    def append(self, data: Any, **options: Any) -> dict[str, int]:
        """Add rows and labels to what later predictions see, without retraining. Returns counts of the changes."""
        self._read_appended()  # another process may have appended since this run was opened
        _, store, _ = self._situate(data, options, self.level)
        self._pipeline.check_can_take(store)
        added = {f"{level}s": store.count(level) - self._known.count(level) for level in LEVELS}
        before, after = (self._pipeline.labels(graph).texts() for graph in (self._known, store))
        added["labels"] = int(self._labelled(store).sum() - self._labelled(self._known).sum())
        if replaced := int((self._labelled(self._known) & (before != after[: len(before)])).sum()):
            log.warning("Replaced %s labels that the run's history had under the same ids.", f"{replaced:,}")
        if self._folder:
            save(store, self._folder.path / files.APPENDED, force=True)
        self._known = store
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

    def _predict_sets(self, pipeline: CandidatePipeline, data: Any, options: Mapping[str, Any]) -> pd.DataFrame:
        if data is None:
            source, store, _ = self._situate(data, options, "hyperedge")
            rows = np.arange(store.count("hyperedge"))
            history, visible, extra = (
                self.data,
                np.flatnonzero(self.split == TRAIN),
                {"split": _SPLIT_NAMES[self.split]},
            )
        else:
            source = read_candidates(data, self.data, options)
            history, store, extra = self._known, with_candidates(self._known, source), {}
            visible, rows = np.split(np.arange(store.count("hyperedge")), [history.count("hyperedge")])
        with explaining_memory_errors():
            structure, sets = part_of(store, visible), sets_of(store)[rows]
            outputs = outputs_for_sets(pipeline, structure, history.count("node"), sets, self._device)
        return _frame(source, "hyperedge", np.arange(len(rows)), {**pipeline.task.predictions(outputs), **extra})

    def _read_appended(self) -> None:
        if self._folder and self._folder.has(files.APPENDED):
            self._known = load(self._folder.path / files.APPENDED)

    def _situate(
        self, data: Any, options: Mapping[str, Any], level: Level
    ) -> tuple[IncidenceStore, IncidenceStore, Indices | None]:
        """The data as given, the hypergraph to run on, and where the data's items are in that, if it is another."""
        if data is None:
            if given := [key for key, value in options.items() if value is not None]:
                raise HedgerowError(f"The option {given[0]!r} describes new data, but none was given.")
            return self.data, self.data, None
        source = read_new(data, self.data, options)
        if isinstance(self._pipeline.task, Classification):
            warn_of_strange_classes(self._pipeline.labels(source), self._pipeline.task.state["classes"])
        joined, rows = join(self._known, source)
        return source, joined, rows[level]

    def _labelled(self, store: IncidenceStore) -> Mask:
        return self._pipeline.labels(store).codes >= 0


def open_run(path: PathLike, *, device: str = "auto") -> Run:
    """Open a finished run's folder, wherever it has been moved."""
    folder = RunFolder(path)
    pipeline = pipeline_for(structure(folder.read_settings()))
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


def _mask(count: int, items: Indices) -> Mask:
    mask = np.zeros(count, bool)
    mask[items] = True
    return mask


def _frame(source: IncidenceStore, level: Level, items: Indices, columns: Mapping[str, Any]) -> pd.DataFrame:
    # An id column that is called like one of ours keeps its values under a longer name.
    ids = {f"{name}_id" if name in columns else name: texts for name, texts in source.ids(level, items).items()}
    return pd.DataFrame({**ids, **columns})
