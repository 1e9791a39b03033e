"""All that lies between a store and a task's outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import torch

from .._base.errors import PluginError
from .._base.plugins import find
from .._base.settings import NO_CLOCK
from .._data.clock import Clock
from .._data.parts import part_of
from .._data.splits import Split
from .._data.store import IncidenceStore
from .._data.table import LEVELS, TRAIN, Categorical
from .._data.transform import FitContext, Lookups
from .._nn.batch import Batch
from .._nn.estimator import Estimator
from .._nn.model import Model, Schema
from .._nn.network import Network
from .._nn.seeding import seeded
from .._nn.step_transform import StepTransform
from .._tasks.query import RunData
from .._tasks.task import Task, defines, target_lookup
from .blend import Blend
from .settings import Settings
from .start import Start
from .transforms import Transforms


@attrs.frozen(eq=False)
class Fitted:
    """Settings, a fitted task, fitted transforms, a network with the schema that it was built for, and its blend.

    It has a `start` if its training carries on from another.
    """

    settings: Settings
    task: Task
    transforms: Transforms
    schema: Schema
    network: Network
    blend: Blend
    start: Start | None = None

    @classmethod
    def fit(
        cls, settings: Settings, store: IncidenceStore, split: Split, clock: Clock | None
    ) -> tuple[Fitted, Lookups]:
        """With a network that is not trained yet. The lookups are the store's, which may have taken long to make."""
        task, transforms = settings.new_task(), Transforms.of(settings, clock)
        labels = task.labels(store)
        task.fit(Categorical(labels.codes[split == TRAIN], labels.categories))
        for transform in transforms.all().values():
            transform.fit(store, FitContext(task.level, split, settings.training.seed, task.outputs))
        lookups = transforms.lookups(store)
        return cls._built(settings, task, transforms, _schema(store, lookups, task, transforms)), lookups

    @classmethod
    def restore(cls, settings: Settings, state: Mapping[str, Any]) -> Fitted:
        """From a saved `state`, with the same first weights as `fit` drew, or else those of its start."""
        clock = Clock(**state["clock"]) if settings.training.time != NO_CLOCK else None
        task, transforms = settings.new_task(), Transforms.of(settings, clock)
        task.state = state["task"]
        for name, transform in transforms.all().items():
            transform.state = (
                state["transforms"][name] if name in transforms.static else state["transforms"].get(name, {})
            )
        fitted = cls._built(settings, task, transforms, Schema(**state["schema"]))
        fitted.restore_results(state)
        if not state.get("start"):
            return fitted
        fitted.network.load_state_dict(state["start"]["weights"] or fitted.network.state_dict())
        return attrs.evolve(fitted, start=Start(**state["start"]))

    def restore_results(self, state: Mapping[str, Any]) -> None:
        """Take on what training adds to a `state`, beside the network's weights."""
        self.task.state = state["task"]
        if "blend" in state:
            self.blend.restore(state["blend"])
        if isinstance(self.network.model, Estimator):
            self.network.model.state = state["model"]

    @classmethod
    def _built(cls, settings: Settings, task: Task, transforms: Transforms, schema: Schema) -> Fitted:
        chosen = settings.training
        with seeded(chosen.seed, 0):
            model = find("models", chosen.model)(schema, settings.model)
            if not isinstance(model, Model):
                raise PluginError(f"The model {chosen.model!r} must be a subclass of hedgerow.Model.")
            name = model.default_readout(schema.level) if chosen.readout == "auto" else chosen.readout
            readout = find("readouts", name)(schema, model, **settings.options.get("readout", {}))
            network = task.network(model, schema, readout)
        return cls(
            settings.with_training(readout=name), task, transforms, schema, network, Blend.of(chosen.blend, schema)
        )

    def rebuilt_for(self, schema: Schema) -> Fitted:
        """With a new network that is not trained."""
        return self._built(self.settings, self.task, self.transforms, schema)

    def state(self) -> dict[str, Any]:
        """What `fit` learned: JSON data, with arrays as the values of transforms' states."""
        states = {name: dict(transform.state) for name, transform in self.transforms.all().items()}
        clock = self.transforms.clock and attrs.asdict(self.transforms.clock)
        model = self.network.model
        return {
            "schema": attrs.asdict(self.schema),
            "task": self.task.state,
            "transforms": states,
            "clock": clock,
            "blend": self.blend.state(),
            "model": dict(model.state) if isinstance(model, Estimator) else None,
            "start": self.start and attrs.asdict(self.start),
        }

    @property
    def is_refit(self) -> bool:
        return self.start is not None and bool(self.start.history)

    def copy_of_weights(self) -> dict[str, torch.Tensor]:
        return {name: weight.to("cpu", copy=True) for name, weight in self.network.state_dict().items()}

    def with_training(self, **changes: Any) -> Fitted:
        return attrs.evolve(self, settings=self.settings.with_training(**changes))

    def data(self, store: IncidenceStore, split: Split) -> RunData:
        return RunData(store, split, self.settings.training, bool(self.transforms.per_step), self.transforms.clock)

    def obstacle_to_sampling(self) -> str | None:
        """Why it needs the whole hypergraph at once, if it does."""
        chosen, model = self.settings.training, self.network.model
        if defines(self.task, "examples"):
            return f"the task {chosen.task!r} asks about the whole structure in every step"
        if model.hops is None or not model.steps():
            return f"the model {chosen.model!r} needs the whole hypergraph at once, by design or for a setting"
        if _overrides(model, "forward", since="steps"):
            return f"the model {chosen.model!r} has its own `forward`, but inherits its `steps`"
        if self.network.readout.hops is None or _overrides(self.network.readout, "forward", since="hops"):
            return f"the readout {chosen.readout!r} does not declare its `hops`"
        for name, transform in self.transforms.per_step.items():
            if type(transform).lookups is StepTransform.lookups:
                return f"the transform {name!r} has no `lookups`"
        return None


def _schema(store: IncidenceStore, lookups: Lookups, task: Task, transforms: Transforms) -> Schema:
    """The widths come from the first hyperedge alone."""
    first = np.arange(min(store.count("hyperedge"), 1))
    sample, _ = part_of(store, first, np.unique(store.index("node")[store.incidences_of("hyperedge", first).order]))
    targets = target_lookup(task, sample)(np.arange(sample.count(task.level)))
    nothing = torch.zeros(len(targets), dtype=torch.bool)
    of_labels = transforms.with_labels(Batch.of(sample, features={}), sample, task, targets, nothing).features
    widths = {level: look_up(np.zeros(0, np.int64)).shape[1] for level, look_up in lookups.items()}
    widths |= {level: widths.get(level, 0) + x.shape[1] for level, x in of_labels.items()}
    has_clock = transforms.clock is not None and not task.shows_only_the_past
    return Schema(
        features=widths,
        level=task.read_level,
        counts={level: store.count(level) for level in LEVELS},
        has_clock=has_clock,
        label_width=task.as_inputs(targets).shape[1] if has_clock and transforms.per_step else 0,
        outputs=task.outputs,
        objective=task.objective,
    )


def _overrides(thing: object, method: str, *, since: str) -> bool:
    """Whether a subclass replaced the method after `since` was declared, which then may no longer be true of it."""
    nearest = next(vars(owner) for owner in (thing, *type(thing).__mro__) if vars(owner).keys() & {method, since})
    return since not in nearest
