"""The interface of a task: its labels and loss, its split and examples, its predictions and its part of a report."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._base.errors import HedgerowError, PluginError
from .._base.settings import Training
from .._data.new_data import Joined, NewData
from .._data.splits import Split, count_per_unit, independent_groups, split, units_of
from .._data.store import IncidenceStore
from .._data.table import TRAIN, VALID, Categorical, Indices, Level, Mask, mask_of
from .._nn.model import Model, Objective, Schema
from .._nn.network import Network
from .._nn.readouts import Readout
from .._nn.step_transform import TensorLookup
from .folds import queries_by_fold
from .masking import Masker
from .periods import queries_by_part, shown_to, until_training_ends
from .query import Answers, Query, RunData

log = logging.getLogger("hedgerow")
PROPORTION = 0.0, 1.0


class Task:
    """What is learned. The constructor's keyword parameters are settings, reached as `task.NAME`.

    A task that learns the labels of one level needs the methods from `fit` to `predictions`. One that asks something
    else, as hyperedge prediction does, also replaces those from `view` on, which say what the network is asked.

    Attributes:
        level: The level of its items.
        selection: The metric that picks the best epoch. Higher is better.
        ranges: The least and the most that some of the metrics can be, which bound their intervals.
        objective: With one, an `Estimator` can learn it: the outputs are logits of "classes", whose numbers are the
            targets, or they are like `as_outputs`, as logits of "labels" or as "numbers".
        has_one_class: Each item has one class, so that figures can colour by it and mark mistakes.
        shows_only_the_past: Under a clock, its queries' hypergraphs end before what they ask, so any model will do.
        constant_name: What `compare` calls the constant guess.
        state: JSON data that `fit` and `calibrate` have learned, saved with the run.
    """

    level: Level
    selection: ClassVar[str]
    ranges: ClassVar[Mapping[str, tuple[float, float]]] = {}
    objective: ClassVar[Objective | None] = None
    has_one_class: ClassVar[bool] = False
    shows_only_the_past: ClassVar[bool] = False
    constant_name: ClassVar[str] = "best constant"
    state: dict[str, Any] = {}  # noqa: RUF012

    def fit(self, labels: Categorical) -> None:
        """Learn what the outputs mean from the training labels, and from no others."""
        raise NotImplementedError

    @property
    def outputs(self) -> int:
        """How many numbers the network gives for each item."""
        raise NotImplementedError

    def targets(self, labels: Categorical) -> Tensor:
        """A row per item, for `loss` and `metrics`. Rows for blank labels are never used."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean loss of some items, which training lowers."""
        raise NotImplementedError

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """The scores of some items by name, `selection` among them."""
        raise NotImplementedError

    def predictions(
        self, outputs: Tensor, *, top_k: int = 1, all_probabilities: bool = False
    ) -> Mapping[str, NDArray[np.generic]]:
        """The columns of the predictions table, `prediction` first."""
        raise NotImplementedError

    def defaults(self, store: IncidenceStore) -> Mapping[str, Any]:
        """Settings that take precedence over the preset's, and give way to the user's."""
        return {}

    def as_inputs(self, targets: Tensor) -> Tensor:
        """Targets as `[items, width]` features, for showing known labels to the model. Without it, none are."""
        raise NotImplementedError

    def as_outputs(self, targets: Tensor) -> Tensor:
        """Targets as `[items, outputs]` numbers, for an estimator to learn. By default, those of `as_inputs`."""
        return self.as_inputs(targets)

    def decisions(self, outputs: Tensor) -> Tensor:
        """All that scoring keeps of wide outputs: a narrower row for each, which `metrics` takes in its place."""
        return outputs

    def loss_weight(self, targets: Tensor) -> float:
        """What `loss` divides its sum by, so that the losses of several batches can be combined exactly."""
        return len(targets)

    def calibrate(self, outputs: Tensor, targets: Tensor) -> None:
        """Adjust the reported confidence to the validation items."""

    def study(self, data: RunData) -> Mapping[str, Any]:
        """Learn from the training labels in their hyperedges, before the first step. Returns keys for the metrics."""
        return {}

    def whole_scores(self, answers: Answers, data: RunData) -> Mapping[str, float]:
        """A number of `hyperedges`, and the share of them that are wholly right for each way of predicting."""
        return {}

    def calibrate_whole(self, answers: Answers, data: RunData) -> None:
        """After `calibrate`, adjust the confidence in whole hyperedges to the validation answers."""

    def constant(self, targets: Tensor) -> Tensor:
        """The outputs of the constant guess, which scores are shown beside: those with the least loss on `targets`."""
        from scipy.optimize import minimize

        @torch.enable_grad()
        def loss_and_gradient(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            answer = torch.tensor(values, requires_grad=True)
            loss = self.loss(answer.float().expand(len(targets), -1), targets)
            return loss.item(), torch.autograd.grad(loss, answer)[0].numpy()

        return torch.tensor(minimize(loss_and_gradient, np.zeros(self.outputs), jac=True, method="L-BFGS-B").x).float()

    def references(self, query: Query) -> Mapping[str, Sequence[Tensor]]:
        """Outputs for a held-out query from rules that need no training, by the name of their row in `compare`.

        A rule may have several forms, such as a score and its negative. Validation picks one.
        """
        return {}

    def unknown_classes(self, labels: Categorical) -> list[str]:
        """The classes among some labels that it can never predict."""
        return []

    def report_sections(self, answers: Answers) -> Mapping[str, pd.DataFrame]:
        """Tables about held-out answers, by title. Some titles get a figure: see `hedgerow.figures`."""
        return {}

    def view(self, store: IncidenceStore) -> IncidenceStore:
        """The data as presets should see it. It raises an error if the task cannot learn from it."""
        levels = store.labelled_levels()
        if not levels:
            raise no_labels()
        if self.level not in levels:
            raise HedgerowError(f"The task needs {self.level} labels, but the data has {' and '.join(levels)} labels.")
        return store

    def labels(self, store: IncidenceStore) -> Categorical:
        """The label of each item of a store, blank where it has none."""
        labels = store.table(self.level).labels
        return Categorical.blanks(store.count(self.level)) if labels is None else labels

    def split(self, store: IncidenceStore, settings: Training) -> Split:
        """For each item: 0 train, 1 valid, 2 test, -1 none."""
        return split(
            store,
            self.level,
            settings.split,
            shares=settings.shares,
            seed=settings.seed,
            valid_values=settings.valid_values,
            test_values=settings.test_values,
            within=settings.split_within,
        )

    def fitting_data(self, data: RunData) -> tuple[IncidenceStore, Split]:
        """The hypergraph that transforms are fitted on and the model is built for, with its split."""
        return until_training_ends(data, self.level) if data.clock else (data.store, data.split)

    @property
    def read_level(self) -> Level:
        """The level at which the model's states are read out."""
        return self.level

    def network(self, model: Model, schema: Schema, readout: Readout) -> Network:
        """The model with its readout and a head."""
        return Network(model, schema, self.outputs, readout)

    def examples(self, data: RunData, device: torch.device) -> Callable[[], Query]:
        """A function that draws each training step's query, with torch's generator. Another rules out sampling."""
        store, parts = self.fitting_data(data)
        is_training = torch.from_numpy(parts == TRAIN).to(device)
        training = is_training.nonzero()[:, 0]
        targets = self.targets(self.labels(store)).to(device)
        if not data.hides_labels:
            all_labels = Query(store, training, is_training, targets=targets[training])
            return lambda: all_labels
        masker = Masker(data, self.level, device)

        def draw() -> Query:
            hidden = training[masker.draw()]
            return Query(data.store, hidden, is_training.index_fill(0, hidden, False), targets=targets[hidden])

        return draw

    def held_out(self, data: RunData, part: int) -> Query | None:
        """The query that scores validation (1) or test (2), the same every time, or None if that part is empty."""
        items = np.flatnonzero(data.split == part)
        shown = shown_to(part, data, self.level) if data.clock else data.split == TRAIN
        return self._scored(data, data.store, items, shown, data.settings.split) if len(items) else None

    def joined(self, data: RunData, new: Any, options: Mapping[str, Any], *, for_scoring: bool = False) -> Joined:
        """Read new data for `predict` or `evaluate`, and join it to the history."""
        return NewData.read(new, data.store, options).joined_to(data.history, for_scoring=for_scoring, clock=data.clock)

    def queries(self, data: RunData, joined: Joined | None, wanted: Mask) -> Iterable[Query]:
        """What `predict` asks about the `wanted` items of the joined store, or else of the run's own."""
        level, store = self.level, joined.store if joined else data.store
        known = self.labels(store).codes >= 0
        if data.clock and not joined:
            yield from queries_by_part(data, level, wanted, known)
        elif joined:
            is_given = count_per_unit(store, level, mask_of(len(known), joined.main_rows(level))) > 0
            yield from queries_by_fold(data, store, level, known, level, wanted, is_given[units_of(store, level)[1]])
        elif data.shows_labels:
            yield from queries_by_fold(data, store, level, known, level, wanted & ~known)
            yield from queries_by_fold(data, store, level, data.split == TRAIN, level, wanted & known)
        else:
            yield Query(store, np.flatnonzero(wanted))

    def evaluation(self, data: RunData, joined: Joined) -> Query:
        """What `evaluate` asks about new data."""
        items = np.sort(joined.rows[self.level][self.labels(joined.source).codes >= 0])
        if not len(items):
            name = data.store.table(self.level).label_name
            raise HedgerowError(f"The data has no {self.level} labels to evaluate on. The run's are called {name!r}.")
        items = items[not_learned_from(np.isin(items, learned_from(data)), f"labelled {self.level}s")]
        known = self.labels(joined.store).codes >= 0
        shown = known if data.clock else known & ~mask_of(len(known), items)
        return self._scored(data, joined.store, items, shown, "given")

    def _scored(self, data: RunData, store: IncidenceStore, items: Indices, shown: Mask, method: str) -> Query:
        groups, periods = independent_groups(store, self.level, method, items), None
        if data.clock:
            periods = data.clock.periods(store)[units_of(store, self.level)[1][items]]
        return Query(store, items, shown, targets=target_lookup(self, store)(items), groups=groups, periods=periods)


def target_lookup(task: Task, store: IncidenceStore) -> TensorLookup:
    """A function from some items to their targets."""
    labels = task.labels(store)
    of_codes = task.targets(Categorical(np.arange(-1, len(labels.categories)), labels.categories))
    return lambda items: of_codes.index_select(0, torch.from_numpy(labels.codes[items] + 1))


def items_within(task: Task, values: int) -> int:
    """How many items' outputs are that many numbers."""
    return max(1, values // task.outputs)


def learned_from(data: RunData) -> Indices:
    return np.flatnonzero(np.isin(data.split, (TRAIN, VALID)))


def not_learned_from(is_learned_from: Mask, what: str) -> Mask:
    """Which of the items to evaluate are new to the run. Scoring the others would flatter it."""
    left_out = int(is_learned_from.sum())
    if left_out == len(is_learned_from):
        raise HedgerowError(f"The run was trained or validated on all of these {what}. Evaluate it on others.")
    if left_out:
        log.warning("Left out %s %s that the run was trained or validated on.", f"{left_out:,}", what)
    return ~is_learned_from


def warn_of_unknown_classes(task: Task, labels: Categorical, whose: str) -> None:
    """They would otherwise just count as wrong answers."""
    if unknown := task.unknown_classes(labels):
        examples = ", ".join(map(repr, unknown[:5]))
        log.warning("The run cannot predict %d of %s classes, such as %s.", len(unknown), whose, examples)


def no_labels() -> HedgerowError:
    return HedgerowError(
        "The data has no labels. Name them with --label, --node-label or --hyperedge-label, "
        "or pass --task hyperedge-prediction, which needs none."
    )


def defines(task: Task, name: str) -> bool:
    """Whether a task has a method or an attribute of its own."""
    return name in vars(task) or getattr(type(task), name, None) is not getattr(Task, name, None)


def check_is_complete(task: Task, name: str) -> None:
    needed = "level", "selection", "outputs", "fit", "targets", "loss", "metrics", "predictions"
    if lacking := [member for member in needed if not defines(task, member)]:
        raise PluginError(f"The task {name!r} lacks {', '.join(lacking)}. See help(hedgerow.Task).")
