"""The fitted parts between a store and a task's outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from .._data.splits import Split
from .._data.splits import split as make_split
from .._data.store import IncidenceStore
from .._data.table import LEVELS, TRAIN, Categorical, Level, Matrix
from .._data.transform import FitContext, Transform
from .._errors import HedgerowError, PluginError
from .._nn.batch import Batch
from .._nn.model import Model, Schema
from .._nn.network import Network
from .._nn.readouts import Readout
from .._plugins import find
from .._tasks.task import Task
from .examples import Examples, LabelExamples
from .known_labels import StepTransform
from .resolve import Settings


@contextmanager
def seeded(seed: int, stream: int, device: torch.device) -> Iterator[None]:
    """Draw from a stream of the run's own, and leave the caller's generators as they were."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(int(np.random.SeedSequence([seed, stream]).generate_state(1)[0]))
        yield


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
        self.step_transforms = [t for t in made.values() if isinstance(t, StepTransform)]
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
        )

    def fit(self, store: IncidenceStore, split: Split) -> Mapping[Level, Matrix] | None:
        """Fit the task and the transforms, build a fresh network, and return any features that `examples` can use."""
        level = self.task.level
        self.task.fit(self.labels(store)[np.flatnonzero(split == TRAIN)])
        for transform in self.transforms.values():
            transform.fit(store, FitContext(level, split, self.seed))
        features = self.features(store)
        batch = Batch.of(store, features=features, keep_sparse=True)
        nothing = torch.zeros(store.count(level), dtype=torch.bool)
        self._build_for(self.showing(Inputs(batch, self.task.targets(self.labels(store))), nothing), level)
        return features

    def examples(
        self, store: IncidenceStore, split: Split, device: torch.device, features: Mapping[Level, Matrix] | None = None
    ) -> Examples:
        return LabelExamples(self, store, split, self.inputs(store, device, features))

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

    def _build_for(self, batch: Batch, level: Level) -> None:
        widths = {at: x.shape[1] for at, x in batch.features.items()}
        self._build(Schema(features=widths, level=level, counts=batch.counts))

    def _build(self, schema: Schema) -> None:
        training = self.settings.training
        with seeded(training.seed, 0, torch.device("cpu")):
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
        return Categorical(np.full(table.count, -1), []) if table.labels is None else table.labels

    def features(self, store: IncidenceStore) -> Mapping[Level, Matrix]:
        """Each level's ready features and those of the transforms, side by side."""
        parts = {level: [x] if (x := store.table(level).features) is not None else [] for level in LEVELS}
        for name, transform in self.transforms.items():
            for level, x in transform.features(store).items():
                if x.ndim != 2 or x.shape[0] != store.count(level):
                    raise PluginError(f"The transform {name!r} must give a row per {level}, not shape {x.shape}.")
                parts[level].append(x)
        return {level: _side_by_side(xs) for level, xs in parts.items() if sum(x.shape[1] for x in xs)}

    def inputs(
        self, store: IncidenceStore, device: torch.device, features: Mapping[Level, Matrix] | None = None
    ) -> Inputs:
        model = self.network.model
        if model.tied and any(store.count(side) != self.schema.counts[side] for side in ("node", "hyperedge")):
            raise HedgerowError(
                f"The model {self.settings.training.model!r} is tied to the hypergraph that it was trained on, "
                "and this data has new nodes or hyperedges. Train it on all the data, or use hmp."
            )
        batch = Batch.of(
            store,
            model.virtual,
            features=self.features(store) if features is None else features,
            device=device,
            keep_sparse=model.takes_sparse,
            backend=self.settings.training.backend,
        )
        return Inputs(batch, self.task.targets(self.labels(store)).to(device))

    def showing(self, inputs: Inputs, shown: Tensor) -> Batch:
        """The batch with the labels of the `shown` items as inputs. This is the only way in for a label."""
        batch = inputs.batch
        if self.step_transforms:
            labels = self.task.as_inputs(inputs.targets).where(shown[:, None], 0)
            for transform in self.step_transforms:
                batch = batch.with_columns(
                    transform.features(inputs.batch, self.task.level, labels, shown[:, None].float())
                )
        return batch

    def outputs(self, inputs: Inputs, shown: Tensor) -> Tensor:
        """The network's outputs in evaluation mode, in float32 so that they agree across machines."""
        self.network.to(inputs.batch.device).eval()
        with torch.no_grad():
            outputs: Tensor = self.network(self.showing(inputs, shown))[0]
        return outputs


def _side_by_side(parts: list[Matrix]) -> Matrix:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.hstack(parts, dtype=np.float32)
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr", dtype=np.float32)
