"""A run's settings, typed and checked against the plugins that they name."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import attrs

from .._base.coerce import typed
from .._base.errors import HedgerowError, suggest
from .._base.plugins import find
from .._base.settings import Training
from .._nn.exchanger import ExchangerChoice
from .._tasks.task import Task

Flat = Mapping[str, Any]
# Parameters that the caller of a factory supplies, and that are therefore not settings.
_SUPPLIED = {"exchangers": {"width", "heads", "dropout", "labels"}, "readouts": {"schema", "model"}}


@attrs.frozen
class Settings:
    """Everything that defines a run.

    Attributes:
        training: The settings that all models share.
        model: An instance of the model's own `Settings`.
        options: The settings of the task, the readout, each exchanger and each transform, by prefix.
    """

    training: Training
    model: Any
    options: Mapping[str, Flat]

    @classmethod
    def of(cls, flat: Flat, optional: Collection[str] = ()) -> Settings:
        """Type and check flat settings. An `optional` dotted key is dropped if its plugin is not in use."""
        training = Training(**_fields(Training, flat))
        model_class: Any = find("models", training.model)
        model = model_class.Settings(**_fields(model_class.Settings, flat))

        slots = {"task": ("tasks", training.task), **{name: ("transforms", name) for name in training.transforms}}
        if training.readout != "auto":
            slots["readout"] = ("readouts", training.readout)
        choices = {k: v for k, v in attrs.asdict(model, recurse=False).items() if isinstance(v, ExchangerChoice)}
        slots |= {key: ("exchangers", choice.name) for key, choice in choices.items()}
        options = {prefix: options_of(prefix, kind, name, flat) for prefix, (kind, name) in slots.items()}
        model = attrs.evolve(model, **{key: ExchangerChoice(c.name, options[key]) for key, c in choices.items()})

        settings = cls(training, model, options)
        known = settings.flat()
        for key in flat:
            if key not in known and not ("." in key and key in optional):
                hint = "Name the readout too." if key.startswith("readout.") and "readout" not in slots else ""
                raise HedgerowError(f"There is no setting {key!r} for {training.model}. {hint or suggest(key, known)}")
        return settings

    def flat(self) -> dict[str, Any]:
        """As the keys that `--set` takes."""
        own = attrs.asdict(self.model, recurse=False)
        return {
            **attrs.asdict(self.training),
            **{key: value.name if isinstance(value, ExchangerChoice) else value for key, value in own.items()},
            **{f"{prefix}.{key}": value for prefix, options in self.options.items() for key, value in options.items()},
        }

    def with_training(self, **changes: Any) -> Settings:
        return attrs.evolve(self, training=attrs.evolve(self.training, **changes))

    def new_task(self) -> Task:
        """The task, not yet fitted."""
        task: Task = find("tasks", self.training.task)(**self.options["task"])
        return task


def _fields(cls: type[Any], flat: Flat) -> dict[str, Any]:
    fields = [field for field in attrs.fields(attrs.resolve_types(cls)) if field.name in flat]
    return {
        field.name: typed(field.name, flat[field.name], str | None if field.metadata.get("exchanger") else field.type)
        for field in fields
    }


def options_of(prefix: str, kind: str, name: str, flat: Flat) -> dict[str, Any]:
    """The keyword arguments of a plugin's factory, from the settings under its prefix."""
    options = {}
    for key, parameter in inspect.signature(find(kind, name), eval_str=True).parameters.items():
        if key in _SUPPLIED.get(kind, ()) or parameter.kind in (
            parameter.VAR_KEYWORD,
            parameter.VAR_POSITIONAL,
        ):
            continue
        value = flat.get(f"{prefix}.{key}", parameter.default)
        if value is parameter.empty:
            raise HedgerowError(f"The {kind[:-1]} {name!r} needs the setting {prefix}.{key}.")
        declared = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
        options[key] = value if value is parameter.default else typed(f"{prefix}.{key}", value, declared)
    return options
