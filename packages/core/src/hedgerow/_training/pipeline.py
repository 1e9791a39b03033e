"""The fitted parts between a store and a task's outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.splits import Split
from .._data.splits import split as make_split
from .._data.store import IncidenceStore
from .._data.table import LEVELS, TRAIN, Categorical, Indices, Level, Matrix
from .._data.transform import FitContext, Lookup, Transform
from .._errors import HedgerowError, PluginError
from .._nn.batch import Batch
from .._nn.model import Model, Schema
from .._nn.network import Network
from .._nn.readouts import Readout
from .._plugins import find
from .._tasks.task import Task
from .examples import Examples, LabelExamples
from .known_labels import StepTransform, TensorLookup
from .memory import miniature
from .resolve import Settings
from .sampled import SampledExamples
from .seeding import seeded
from .team import ALONE, Team

Lookups = Mapping[Level, Lookup]
_MOST_FOR_THE_CONSTANT = 2**16


@attrs.frozen(eq=False)
class Inputs:
    """A store on the device: its batch before any label is shown, and its labels as targets."""

    batch: Batch
    targets: Tensor


class Pipeline:
    """Task, transforms and network. Call `fit` or `restore` before anything else."""

    schema: Schema
    network: Network

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.task: Task = find("tasks", settings.training.task)(**settings.options["task"])
        made = {name: find("transforms", name)(**settings.options[name]) for name in settings.training.transforms}
        self.step_transforms = {k: t for k, t in made.items() if isinstance(t, StepTransform)}
        self.transforms: dict[str, Transform] = {k: t for k, t in made.items() if not isinstance(t, StepTransform)}

    @property
    def seed(self) -> int:
        return self.settings.training.seed

    def split(self, store: IncidenceStore) -> Split:
        """The split that the settings ask for."""
        chosen = self.settings.training
        return make_split(
            store,
            self.task.level,
            chosen.split,
            shares=chosen.shares,
            seed=chosen.seed,
            valid_values=chosen.valid_values,
            test_values=chosen.test_values,
            within=chosen.split_within,
        )

    def fit(self, store: IncidenceStore, split: Split) -> Lookups:
        """Fit the task and the transforms, build a fresh network, and return the store's `lookups`."""
        level, labels = self.task.level, self.labels(store)
        self.task.fit(Categorical(labels.codes[split == TRAIN], labels.categories))
        for transform in self.transforms.values():
            transform.fit(store, FitContext(level, split, self.seed))
        lookups = self.lookups(store)
        batch = miniature(store, lookups)
        targets = self.targets(store)(np.arange(batch.counts[level]))
        self._build_for(store, self.showing(Inputs(batch, targets), torch.zeros(len(targets), dtype=torch.bool)), level)
        return lookups

    def examples(
        self,
        store: IncidenceStore,
        split: Split,
        device: torch.device,
        lookups: Lookups | None = None,
        team: Team = ALONE,
    ) -> Examples:
        lookups = self.lookups(store) if lookups is None else lookups
        if self.settings.training.batch_size:
            return SampledExamples(self, store, split, device, lookups, team)
        return LabelExamples(self, store, split, self.inputs(store, device, lookups))

    def obstacle_to_sampling(self) -> str | None:
        """Why it needs the whole hypergraph at once, if it does."""
        chosen, model = self.settings.training, self.network.model
        if model.hops is None or not model.steps():
            return f"the model {chosen.model!r} needs the whole hypergraph at once, by design or for a setting"
        if _overrides(model, "forward", since="steps"):
            return f"the model {chosen.model!r} has its own `forward`, but inherits its `steps`"
        if self.network.readout.hops is None or _overrides(self.network.readout, "forward", since="hops"):
            return f"the readout {chosen.readout!r} does not declare its `hops`"
        for name, transform in self.step_transforms.items():
            if type(transform).lookups is StepTransform.lookups:
                return f"the transform {name!r} has no `lookups`"
        return None

    def state(self) -> dict[str, Any]:
        """What `fit` learned: JSON data, with arrays as the values of transforms' states."""
        states = {name: dict(transform.state) for name, transform in self.transforms.items()}
        return {"schema": attrs.asdict(self.schema), "task": self.task.state, "transforms": states}

    def restore(self, state: Mapping[str, Any], weights: Mapping[str, Tensor] | None) -> None:
        """Take up a saved `state`, with trained weights or else the same fresh ones as `fit` drew."""
        self.task.state = state["task"]
        for name, transform in self.transforms.items():
            transform.state = state["transforms"][name]
        self._build(Schema(**state["schema"]))
        if weights is not None:
            self.network.load_state_dict(weights)

    def _build_for(self, store: IncidenceStore, batch: Batch, level: Level) -> None:
        widths = {at: x.shape[1] for at, x in batch.features.items()}
        self._build(Schema(features=widths, level=level, counts={at: store.count(at) for at in LEVELS}))

    def _build(self, schema: Schema) -> None:
        training = self.settings.training
        with seeded(training.seed, 0):
            model = find("models", training.model)(schema, self.settings.model)
            if not isinstance(model, Model):
                raise PluginError(f"The model {training.model!r} must be a subclass of hedgerow.Model.")
            name = model.default_readout(schema.level) if training.readout == "auto" else training.readout
            readout = find("readouts", name)(schema, model, **self.settings.options.get("readout", {}))
            self.network = self._network(model, schema, readout)
        self.schema, self.settings = schema, self.settings.with_training(readout=name)

    def _network(self, model: Model, schema: Schema, readout: Readout) -> Network:
        return Network(model, schema, self.task.outputs, readout)

    def labels(self, store: IncidenceStore) -> Categorical:
        table = store.table(self.task.level)
        return Categorical(np.full(table.count, -1, np.int32), []) if table.labels is None else table.labels

    def targets(self, store: IncidenceStore) -> TensorLookup:
        """A function from some items to their targets."""
        labels = self.labels(store)
        of_codes = self.task.targets(Categorical(np.arange(-1, len(labels.categories)), labels.categories))
        return lambda items: of_codes.index_select(0, torch.from_numpy(labels.codes[items] + 1))

    def constant(self, store: IncidenceStore, split: Split) -> Tensor:
        """The outputs of the constant guess."""
        items = np.flatnonzero(split == TRAIN)
        return self.task.constant(self.targets(store)(items[:: len(items) // _MOST_FOR_THE_CONSTANT + 1]))

    def lookups(self, store: IncidenceStore) -> Lookups:
        """For each level, a function from some rows to their ready features and the transforms', side by side."""
        parts = {level: [x.__getitem__] if (x := store.table(level).features) is not None else [] for level in LEVELS}
        for name, transform in self.transforms.items():
            try:
                made = transform.lookups(store)
            except PluginError as error:
                raise PluginError(f"The transform {name!r} is at fault. {error}") from error
            for level, look_up in made.items():
                parts[level].append(look_up)
        joined = {level: partial(_side_by_side, of_level) for level, of_level in parts.items() if of_level}
        return {level: look_up for level, look_up in joined.items() if look_up(np.zeros(0, np.int64)).shape[1]}

    def check_can_take(self, store: IncidenceStore) -> None:
        """Refuse what could never be predicted on."""
        self.check_is_not_tied(store)
        miniature(store, self.lookups(store))

    def check_is_not_tied(self, store: IncidenceStore) -> None:
        model = self.network.model
        if model.tied and any(store.count(side) != self.schema.counts[side] for side in ("node", "hyperedge")):
            raise HedgerowError(
                f"The model {self.settings.training.model!r} is tied to the hypergraph that it was trained on, "
                "and this data has new nodes or hyperedges. Train it on all the data, or use hmp."
            )

    def inputs(self, store: IncidenceStore, device: torch.device, lookups: Lookups | None = None) -> Inputs:
        self.check_is_not_tied(store)
        model = self.network.model
        batch = Batch.of(
            store,
            model.virtual,
            features=_whole(store, self.lookups(store) if lookups is None else lookups),
            device=device,
            keep_sparse=model.takes_sparse,
            backend=self.settings.training.backend,
        )
        return Inputs(batch, self.task.targets(self.labels(store)).to(device))

    def showing(self, inputs: Inputs, shown: Tensor) -> Batch:
        """The batch with the labels of the `shown` items as inputs."""
        batch = inputs.batch
        for transform in self.step_transforms.values():
            known = self._known(inputs.targets, shown)
            batch = batch.with_columns(transform.features(inputs.batch, self.task.level, *known))
        return batch

    def label_lookups(self, store: IncidenceStore, shown: NDArray[np.bool_]) -> Mapping[Level, TensorLookup]:
        """Functions from some rows to the columns that `showing` would add for them."""
        targets, parts = self.targets(store), defaultdict[Level, list[TensorLookup]](list)

        def known(items: Indices) -> tuple[Tensor, Tensor]:
            return self._known(targets(items), torch.from_numpy(shown[items]))

        def side_by_side(level: Level, rows: Indices) -> Tensor:
            return torch.cat([look_up(rows) for look_up in parts[level]], 1)

        for transform in self.step_transforms.values():
            for level, look_up in transform.lookups(store, self.task.level, known).items():
                parts[level].append(look_up)
        return {level: partial(side_by_side, level) for level in parts}

    def _known(self, targets: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
        """This is the only way in for a label."""
        return self.task.as_inputs(targets).where(shown[:, None], 0), shown[:, None].float()

    def outputs(self, inputs: Inputs, shown: Tensor) -> Tensor:
        """The network's outputs in evaluation mode, in float32 so that they agree across machines."""
        self.network.to(inputs.batch.device).eval()
        with torch.no_grad():
            outputs: Tensor = self.network(self.showing(inputs, shown))[0]
        return outputs


def _overrides(thing: object, method: str, *, since: str) -> bool:
    """Whether a subclass replaced the method after `since` was declared, which then may no longer be true of it."""
    nearest = next(vars(owner) for owner in (thing, *type(thing).__mro__) if vars(owner).keys() & {method, since})
    return since not in nearest


def _whole(store: IncidenceStore, lookups: Lookups) -> Mapping[Level, Matrix]:
    return {level: look_up(np.arange(store.count(level))) for level, look_up in lookups.items()}


def _side_by_side(lookups: list[Lookup], rows: Indices) -> Matrix:
    parts = [look_up(rows) for look_up in lookups]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.hstack(parts, dtype=np.float32)
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr", dtype=np.float32)
