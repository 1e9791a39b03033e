"""The interface of a model: from a batch to states."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import attrs
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from .._data.store import IncidenceStore, Side
from .._data.table import LEVELS, Level
from .batch import Batch, Virtual

T = TypeVar("T")
Objective = Literal["classes", "labels", "numbers"]


@attrs.frozen(kw_only=True)
class Schema:
    """What a model must know about the data to be built.

    Attributes:
        features: The feature width of each level that has features.
        level: The level whose items are predicted.
        counts: The number of items at each level in the training data.
        has_clock: Whether a hyperedge's outputs may depend on strictly earlier hyperedges alone.
        label_width: Under a clock, the width of the labels in `batch.by_node.past`.
        outputs: How many numbers the task needs for each item.
        objective: What those are, if the task says.
    """

    features: Mapping[Level, int]
    level: Level
    counts: Mapping[Level, int] = attrs.field(factory=dict)
    has_clock: bool = False
    label_width: int = 0
    outputs: int = 0
    objective: Objective | None = None

    @classmethod
    def of(cls, store: IncidenceStore, level: Level) -> Schema:
        """The schema of a store's ready features, as `Batch.of` passes them on."""
        widths = {at: x.shape[1] for at, x in store.ready_features().items()}
        return cls(features=widths, level=level, counts={at: store.count(at) for at in LEVELS})


@attrs.define(eq=False, kw_only=True)
class States:
    """A model's rows at one or more levels, virtual items last, and any loss of its own."""

    node: Tensor | None = None
    hyperedge: Tensor | None = None
    incidence: Tensor | None = None
    loss: Tensor | None = None

    def at(self, level: Level) -> Tensor | None:
        """The rows of one level, if the model gives any."""
        return {"node": self.node, "hyperedge": self.hyperedge, "incidence": self.incidence}[level]


class Step(NamedTuple):
    """A stretch of a forward pass that mixes rows only `within` the segments of one side.

    `run` maps the states so far to new ones. It may change those of that side and of the incidences. Those of the
    other side it passes on as they are, or leaves out if no later step needs them.
    """

    within: Side
    run: Callable[[States, Batch], States]


class Model(nn.Module):
    """Maps a `Batch` to `States`. It is built as `Model(schema, settings)`.

    Attributes:
        Settings: An attrs class of the model's settings, whose fields `--set` reaches.
        is_default: It is trained where no model is named. The first registered one counts.
        is_baseline: `compare` shows it beside the models that are named.
        with_clock: The settings with which it keeps to the past where `schema.has_clock`. None refuses a clock.
        width: The width of its states.
        levels: The levels at which it gives states.
        virtual: The virtual incidences that it needs.
        takes_sparse: Whether it accepts `SparseFeatures`. Otherwise it gets dense tensors.
        tied: Whether it works only on the nodes and hyperedges that it was trained on.
        hops: How many exchanges away an output can be affected, or None if there is no bound. With this and
            `steps`, a model can be trained on samples.
        recompute: Set when memory is short. A model may then redo work instead of storing it.
        can_replay: Whether a GPU may record one training step and replay it. Not if Python decides anything anew in
            a later step, as by counting its calls, or replaces a tensor that it keeps.
    """

    Settings: ClassVar[type[Any]] = attrs.make_class("NoSettings", [], frozen=True)
    is_default: ClassVar[bool] = False
    is_baseline: ClassVar[bool] = False
    with_clock: ClassVar[Mapping[str, Any] | None] = None
    width: int
    levels: tuple[Level, ...] = ("node",)
    virtual: Virtual = Virtual()
    takes_sparse: bool = False
    tied: bool = False
    hops: int | None = None
    recompute: bool = False
    can_replay: bool = True

    def forward(self, batch: Batch) -> States:
        """The states of a batch. By default, it takes the `steps` in turn."""
        if not (steps := self.steps()):
            raise NotImplementedError
        states = States()
        for step in steps:
            states = self.recomputable(step.run, states, batch)
        return states

    def recomputable(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function. With `recompute`, what it would keep for the backward pass is made again then."""
        if not self.recompute:
            return function(*arguments)
        # torch replays the random numbers of those devices only that it finds a tensor on.
        result: T = checkpoint(lambda _: function(*arguments), next(self.parameters()), use_reentrant=False)
        return result

    def steps(self) -> Sequence[Step]:
        """The forward pass as steps, which can be taken on a hypergraph of any size. `forward` need not use them."""
        return ()

    def default_readout(self, level: Level) -> str:
        """The name of the readout that serves a level where the user names none."""
        if level in self.levels:
            return "direct"
        if level == "incidence":
            return "join"
        return "virtual" if "incidence" in self.levels and getattr(self.virtual, level) else "pool"

    def head(self, width: int, outputs: int) -> nn.Module:
        """The last map, from the rows read out to the task's outputs."""
        return nn.Linear(width, outputs)

    def compute_path(self, batch: Batch) -> str:
        """Which kernels this batch will run on, for the log."""
        return "plain PyTorch"

    @classmethod
    def search_space(cls, level: Level) -> Mapping[str, Any]:
        """What `tune` varies by default: for each setting a range, as "1..10" or "1e-4..1e-2 log", or a list."""
        rates = {"dropout", "input_dropout"} & attrs.fields_dict(cls.Settings).keys()
        return {"lr": "3e-4..3e-2 log", **dict.fromkeys(sorted(rates), "0..0.8")}

    def attention(self, batch: Batch, rows: Tensor, asking: Tensor) -> Tensor | None:
        """Among the incidence `rows` of one whole hyperedge, the weights `[asking, rows]` of `rows[asking]`."""
        return None
