"""From a preset, a config file and overrides to a run's settings."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .._base.coerce import typed
from .._base.errors import HedgerowError, PluginError, suggest
from .._base.files import PathLike
from .._base.plugins import declaring, find, install_hint, plugins
from .._base.settings import NO_CLOCK
from .._data.splits import given_split, share_to_split_within
from .._data.store import IncidenceStore
from .._data.table import LEVELS
from .._data.transform import column_encoders
from .._fitted.settings import Flat, Settings
from .._fitted.transforms import Transforms
from .._tasks.task import Task, check_is_complete, defines, no_labels
from .timing import chosen_clock, settings_for_a_clock, transforms_for_a_clock

_IF_TIMED = "with_clock."


def given_settings(config: PathLike | None, settings: Flat | None, overrides: Flat) -> dict[str, Any]:
    """What the user gave, with dotted keys. Later ones win, and an override of None is none."""
    given = {**(read_config(config) if config else {}), **flatten(settings or {})}
    return given | {key: value for key, value in overrides.items() if value is not None}


def read_config(path: PathLike) -> dict[str, Any]:
    try:
        return flatten(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except RecursionError as error:
        advice = "Write each setting as KEY = VALUE."
        raise HedgerowError(f"The config file {path} is nested too deeply. {advice}") from error
    except (OSError, ValueError) as error:
        raise HedgerowError(f"Cannot read the config file {path}: {error}.") from error


def flatten(settings: Flat) -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= {f"{key}.{k}": v for k, v in flatten(value).items()} if isinstance(value, Mapping) else {key: value}
    return flat


def resolve(store: IncidenceStore, given: Flat) -> Settings:
    """The user's settings over the task's, over the preset's, over the dataset's own protocol."""
    model = typed("model", given["model"], str) if "model" in given else _default_model()
    model_class: Any = find("models", model)
    name = _task_name(store, str(given.get("task", "auto")))
    task: Task = find("tasks", name)()
    check_is_complete(task, name)
    store = task.view(store)
    preset = flatten(_preset(model, str(given.get("preset", "default")))(store, task.level))
    if_timed = {key.removeprefix(_IF_TIMED): preset.pop(key) for key in list(preset) if key.startswith(_IF_TIMED)}
    defaults = {**store.metadata.get("settings", {}), **preset, **task.defaults(store)}
    if "node" in model_class.levels:  # it cannot start without node features, whatever the task would do without
        identities = [
            name for name in preset.get("transforms", ()) if name in declaring("transforms", "identifies_nodes")
        ]
        defaults["transforms"] = (*defaults.get("transforms", ()), *identities)
    if task.objective is None:
        defaults.pop("blend", None)
    time = chosen_clock(store, task, given)
    if time != NO_CLOCK and not task.shows_only_the_past:
        defaults |= {**if_timed, **settings_for_a_clock(model)}
    if time == NO_CLOCK and given.get("refresh"):
        raise HedgerowError("The setting refresh needs a clock, and the run has none. Name its column with --time.")
    merged = {**defaults, **given, "model": model, "task": name, "time": time}

    needed = [*store.metadata.get("transforms", ()), *column_encoders(store)]
    chosen = typed("transforms", merged.get("transforms", ()), tuple[str, ...])
    merged["transforms"] = tuple(dict.fromkeys([*needed, *chosen]))
    if merged.get("split", "auto") == "auto":
        own = "random" if time == NO_CLOCK else f"time:{time}"
        merged["split"] = own if given_split(store, task.level) is None else "given"
    if merged.get("split_within", "auto") == "auto":
        merged["split_within"] = share_to_split_within(store, task.level, merged["split"]) if time == NO_CLOCK else 0
    optional = set(defaults) - set(given)
    settings = Settings.of(merged, optional)
    if time != NO_CLOCK:
        if settings.training.split_within:
            raise HedgerowError(
                "Under a clock no row sees its own hyperedge's labels. Leave out split_within or --time."
            )
        merged["transforms"] = transforms_for_a_clock(task, settings)
        settings = Settings.of(merged, optional)
    if defines(task, "as_inputs") or not (showing := Transforms.of(settings).per_step):
        return settings
    if "transforms" in given:
        raise HedgerowError(f"The task {name!r} lacks `as_inputs`, so it reads no labels. Leave out {min(showing)}.")
    return Settings.of(merged | {"transforms": [t for t in merged["transforms"] if t not in showing]}, optional)


def _default_model() -> str:
    if names := declaring("models", "is_default"):
        return names[0]
    raise PluginError(f"None of the models declares `is_default`. {install_hint('models')}".strip())


def _task_name(store: IncidenceStore, task: str) -> str:
    """A task's full name, from that, a level, a kind such as "regression", or "auto"."""
    levels = [level for level in LEVELS if level == task] or store.labelled_levels()
    kind = task
    if task in ("auto", *LEVELS):
        has_lists = any(store.table(level).label_name in store.metadata.get("list_columns", ()) for level in levels)
        kind = "multi-label" if has_lists else "classification"
    if task in plugins("tasks") or not all(f"{level}-{kind}" in plugins("tasks") for level in LEVELS):
        return task
    if not levels:
        raise no_labels()
    if len(levels) > 1:
        choices = levels if task == "auto" else [f"{level}-{kind}" for level in levels]
        raise HedgerowError(f"The data has labels at several levels. Pick one with --task: {', '.join(choices)}.")
    return f"{levels[0]}-{kind}"


def _preset(model: str, preset: str) -> Callable[..., Flat]:
    usable = {name.removeprefix(f"{model}:") for name in plugins("presets")}
    usable = {name for name in usable if ":" not in name}
    if preset not in usable:
        raise HedgerowError(
            f"There is no preset {preset!r} for {model}. {install_hint('presets') or suggest(preset, usable)}"
        )
    own = f"{model}:{preset}"
    return find("presets", own if own in plugins("presets") else preset)
