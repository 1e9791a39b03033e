"""From a preset, a config file and overrides to checked, typed settings."""

from __future__ import annotations

import inspect
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from .._coerce import typed
from .._data.splits import given_split, share_to_split_within
from .._data.store import IncidenceStore
from .._data.table import LEVELS, Level
from .._errors import HedgerowError, suggest
from .._files import PathLike
from .._nn.exchanger import ExchangerChoice
from .._plugins import find, install_hint, plugins
from .._tasks.task import check_is_complete, defines
from .known_labels import StepTransform
from .settings import Training

Flat = Mapping[str, Any]
# Parameters that the caller of a factory supplies, and that are therefore not settings.
_SUPPLIED = {"exchangers": {"width", "heads", "dropout"}, "readouts": {"schema", "model"}}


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


def read_config(path: PathLike) -> dict[str, Any]:
    try:
        return flatten(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except RecursionError as error:
        raise HedgerowError(
            f"The config file {path} is nested too deeply. Write each setting as KEY = VALUE."
        ) from error
    except (OSError, ValueError) as error:
        raise HedgerowError(f"Cannot read the config file {path}: {error}.") from error


def flatten(settings: Flat) -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= {f"{key}.{k}": v for k, v in flatten(value).items()} if isinstance(value, Mapping) else {key: value}
    return flat


def resolve(store: IncidenceStore, given: Flat) -> Settings:
    """The user's settings over the preset's, over the dataset's own protocol."""
    model, preset = str(given.get("model", "hmp")), str(given.get("preset", "default"))
    model_class: Any = find("models", model)
    name = _task_for(store, str(given.get("task", "auto")))
    task = find("tasks", name)()
    check_is_complete(task, name)
    level: Level = task.level
    protocol = store.metadata
    if not task.reads_labels:  # a preset may count labels, and a dataset's protocol is for its labels
        store, protocol = store.in_memory().replace(level, labels=None), {}
    defaults = {**protocol.get("settings", {}), **flatten(_preset(model, preset)(store, level))}
    # A model with node states cannot start without node features, whatever the task would rather do without.
    keeps_identity = "node" in model_class.levels and "node-identity" in defaults.get("transforms", ())
    defaults |= task.defaults(store)
    if keeps_identity:
        defaults["transforms"] = (*defaults["transforms"], "node-identity")
    merged = {**defaults, **given, "task": name}

    needed = [*protocol.get("transforms", ())]
    if any(store.table(at).columns for at in LEVELS):
        needed.append("columns")
    chosen = typed("transforms", merged.get("transforms", ()), tuple[str, ...])
    merged["transforms"] = tuple(dict.fromkeys([*needed, *chosen]))
    if merged.get("split", "auto") == "auto":
        merged["split"] = "random" if given_split(store, level) is None else "given"
    if merged.get("split_within", "auto") == "auto":
        merged["split_within"] = share_to_split_within(store, level, merged["split"])
    settings = structure(merged, optional=set(defaults) - set(given))
    if task.reads_labels and not defines(task, "as_inputs"):
        return _without_labels_as_inputs(settings, is_asked_for="transforms" in given)
    return settings


def _without_labels_as_inputs(settings: Settings, is_asked_for: bool) -> Settings:
    chosen = settings.training
    made = {name: find("transforms", name)(**settings.options[name]) for name in chosen.transforms}
    showing = [name for name, transform in made.items() if isinstance(transform, StepTransform)]
    if showing and is_asked_for:
        raise HedgerowError(f"The task {chosen.task!r} lacks `as_inputs`, which {showing[0]} needs. Leave that out.")
    settings = attrs.evolve(settings, options={k: v for k, v in settings.options.items() if k not in showing})
    return settings.with_training(transforms=tuple(name for name in made if name not in showing))


def structure(flat: Flat, optional: set[str] | None = None) -> Settings:
    """Type and check flat settings. An `optional` dotted key is dropped if its plugin is not in use."""
    training = Training(**_fields(Training, flat))
    model_class: Any = find("models", training.model)
    model = model_class.Settings(**_fields(model_class.Settings, flat))

    slots = {"task": ("tasks", training.task), **{name: ("transforms", name) for name in training.transforms}}
    if training.readout != "auto":
        slots["readout"] = ("readouts", training.readout)
    choices = {k: v for k, v in attrs.asdict(model, recurse=False).items() if isinstance(v, ExchangerChoice)}
    slots |= {key: ("exchangers", choice.name) for key, choice in choices.items()}
    options = {prefix: _options(prefix, kind, name, flat) for prefix, (kind, name) in slots.items()}
    model = attrs.evolve(model, **{key: ExchangerChoice(c.name, options[key]) for key, c in choices.items()})

    settings = Settings(training, model, options)
    known = settings.flat()
    for key in flat:
        if key not in known and not ("." in key and key in (optional or ())):
            hint = "Name the readout too." if key.startswith("readout.") and "readout" not in slots else ""
            raise HedgerowError(f"There is no setting {key!r} for {training.model}. {hint or suggest(key, known)}")
    return settings


def _task_for(store: IncidenceStore, task: str) -> str:
    """A task's full name, from that, a level, a kind such as "regression", or "auto"."""
    levels, kind = store.labelled_levels(), "classification" if task == "auto" else task
    lists = [at for at in levels if store.table(at).label_name in store.metadata.get("list_columns", ())]
    kind = "multi-label" if task == "auto" and lists else kind
    if task in LEVELS:
        task = f"{task}-{'multi-label' if task in lists else 'classification'}"
    is_kind = task not in plugins("tasks") and all(f"{level}-{kind}" in plugins("tasks") for level in LEVELS)
    if not is_kind and not find("tasks", task)().reads_labels:
        return task
    if not levels:
        raise HedgerowError(
            "The data has no labels. Name them with --label, --node-label or --hyperedge-label, "
            "or pass --task hyperedge-prediction, which needs none."
        )
    if is_kind and len(levels) > 1:
        choices = levels if task == "auto" else [f"{level}-{kind}" for level in levels]
        raise HedgerowError(f"The data has labels at several levels. Pick one with --task: {', '.join(choices)}.")
    task = f"{levels[0]}-{kind}" if is_kind else task
    level = getattr(find("tasks", task)(), "level", levels[0])
    if level not in levels:
        raise HedgerowError(f"The task {task!r} needs {level} labels, but the data has {' and '.join(levels)} labels.")
    return task


def _preset(model: str, preset: str) -> Callable[..., Flat]:
    usable = {name.removeprefix(f"{model}:") for name in plugins("presets")}
    usable = {name for name in usable if ":" not in name}
    if preset not in usable:
        raise HedgerowError(
            f"There is no preset {preset!r} for {model}. {install_hint('presets') or suggest(preset, usable)}"
        )
    own = f"{model}:{preset}"
    return find("presets", own if own in plugins("presets") else preset)


def _fields(cls: type[Any], flat: Flat) -> dict[str, Any]:
    fields = [field for field in attrs.fields(attrs.resolve_types(cls)) if field.name in flat]
    return {
        field.name: typed(field.name, flat[field.name], str | None if field.metadata.get("exchanger") else field.type)
        for field in fields
    }


def _options(prefix: str, kind: str, name: str, flat: Flat) -> dict[str, Any]:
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
