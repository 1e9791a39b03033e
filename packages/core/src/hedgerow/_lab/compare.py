"""Training several models on the same splits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from .._base.errors import HedgerowError
from .._base.files import PathLike
from .._base.plugins import declaring, find, install_hint, plugins
from .._data.formats import load, save
from .._data.store import Hypergraph
from .._data.table import TEST
from .._fitted.settings import Flat, Settings
from .._nn.estimator import Estimator
from .._runs.folder import RunFolder
from .._tasks.task import Task, defines
from .._training.job import OnEpoch
from .._training.resolve import flatten, given_settings, read_config, resolve
from .comparison import Comparison
from .experiment import PROTOCOL, claim, fingerprint, on_one_device, portable
from .grid import Grid, PlannedRun, cell_name
from .measuring import Record

_OLD_RESULTS = "results.json"
_FILES = ("comparison.json", _OLD_RESULTS, "runs.csv", "comparison.csv", "comparison.md", "comparison.tex")
_ROW_PREFIX = "comparison"


def compare(
    data: Any,
    models: Sequence[PathLike] | Mapping[str, Mapping[str, Any]],
    *,
    out: PathLike,
    seeds: int | Sequence[int] = 5,
    force: bool = False,
    settings: Mapping[str, Any] | None = None,
    on_epoch: OnEpoch | None = None,
    **overrides: Any,
) -> Comparison:
    """Train each model with each seed, beside the baseline models, the task's own rules and the constant guess.

    The same call again does only the runs that are left.

    Args:
        data: A hypergraph, or anything that `load` reads without options.
        models: Models' names and TOML files of settings, or else a mapping from each row's name to its settings.
        out: The folder for the results and the tables.
        seeds: The seeds, or how many from 0 up. A seed fixes the split, which all models share, and the weights.
        force: Discard a comparison that is already there.
        settings: For every model, over its own. A key such as "ROW:layers" is for that row alone.
        on_epoch: Called with a `Progress` after every epoch of every run.
        overrides: Settings for every model, such as `preset`, `split` or `epochs`.
    """
    if hint := install_hint("formats"):
        raise HedgerowError(f"A comparison is written as CSV. {hint}")
    seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(map(int, seeds)))
    if not seeds or not models:
        raise HedgerowError("A comparison needs at least one model and one seed.")
    store = load(data).in_memory()
    rows = _rows(store, _named_rows(models), given_settings(None, settings, overrides))
    resolved = {name: resolve(store, given) for name, given in rows.items()}
    first = next(iter(resolved.values()))
    task = first.new_task()
    splits = (task.split(store, first.with_training(seed=seed).training) for seed in seeds)
    if not all((split == TEST).any() for split in splits):
        raise HedgerowError("The split has no test labels to compare on. Give them a part with --set shares=.")

    definition = {f"{name}:{key}": value for name in resolved for key, value in portable(resolved[name]).items()}
    definition |= {"data": fingerprint(store), **_protocol(first)}
    folder, grid = RunFolder(out), Grid(out)
    with folder.locked():
        run_files = [str(path.relative_to(folder.path)) for path in grid.files(f"{_ROW_PREFIX}_*")]
        claim(folder, [*_FILES, *run_files], definition, force)
        _take_up_old_results(folder, grid, task)
        _redo_baselines_without_references(grid, task, seeds)
        grid.fill([_planned(store, name, rows[name], seed) for name in rows for seed in seeds], on_epoch)
        records = {name: grid.records(_cell(name)) for name in rows}
        runs = [records[name][seed] for name in rows for seed in seeds]
        comparison = Comparison.of([*runs, *_untrained_rows(task, runs)], task.selection)
        save(comparison.runs, folder.path / "runs.csv", force=True)
        save(comparison.summary, folder.path / "comparison.csv", force=True)
        folder.write_text("comparison.md", comparison.markdown())
        folder.write_text("comparison.tex", comparison.latex())
    return comparison


def _named_rows(models: Sequence[PathLike] | Mapping[str, Flat]) -> dict[str, Flat]:
    if isinstance(models, Mapping):
        return {name: flatten(given) for name, given in models.items()}
    names = map(str, [models] if isinstance(models, str) else models)
    return {name: read_config(name) if name.endswith(".toml") else {"model": name} for name in names}


def _baselines(task: Task) -> list[str]:
    """Those that can learn the task. A subclass of one is a model of its own, unless it too says that it is one."""
    names = [name for name in declaring("models", "is_baseline") if "is_baseline" in vars(find("models", name))]
    return [name for name in names if task.objective or not _is_estimator(name)]


def _is_estimator(model: str) -> bool:
    factory = find("models", model)
    return isinstance(factory, type) and issubclass(factory, Estimator)


def _rows(store: Hypergraph, named: Mapping[str, Flat], shared: Flat) -> dict[str, dict[str, Any]]:
    """The settings of the named rows and then of the baselines, all with the first row's task and split."""
    for_all: dict[str, Any] = {}
    for_one: dict[str, dict[str, Any]] = {}
    for key, value in shared.items():
        row, _, setting = key.rpartition(":")
        if setting in ("seed", "model") or (row and setting in PROTOCOL):
            raise HedgerowError(f"A comparison cannot set {key}: use --model and --seeds, and one split for all.")
        (for_one.setdefault(row, {}) if row else for_all)[setting] = value
    rows = {name: {**given, **for_all} for name, given in named.items()}
    first = resolve(store, next(iter(rows.values())))
    protocol = _protocol(first)
    for name in _baselines(first.new_task()):
        rows.setdefault(name, _baseline_settings(store, name, protocol, for_all))
    for row, own in for_one.items():
        if row not in rows:
            raise HedgerowError(f"The setting {row}:{min(own)} is for {row!r}, which is not compared.")
        rows[row] |= own
    return {name: on_one_device({**given, **protocol, "seed": 0}) for name, given in rows.items()}


def _protocol(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in portable(settings).items() if key in PROTOCOL}


def _baseline_settings(store: Hypergraph, model: str, protocol: Flat, shared: Flat) -> dict[str, Any]:
    """It takes only those shared settings that are about training or the data, so that it stays a baseline."""
    plain = resolve(store, {"model": model, **protocol})
    usable = plain.flat().keys() - {"transforms", "readout", "blend", *attrs.fields_dict(type(plain.model))}
    if f"{model}:{shared.get('preset')}" not in plugins("presets"):
        usable -= {"preset"}
    return {"model": model} | {key: value for key, value in shared.items() if key in usable}


def _cell(row: str) -> str:
    return cell_name(_ROW_PREFIX, row)


def _planned(store: Hypergraph, row: str, settings: Flat, seed: int) -> PlannedRun:
    # An estimator has no epochs to cut short, and its memory is not in tensors.
    is_rehearsed = "model" not in settings or not _is_estimator(settings["model"])
    return PlannedRun(_cell(row), seed, row, lambda: store, settings, is_rehearsed, notes={"model": row})


def _untrained_rows(task: Task, runs: Sequence[Record]) -> list[Record]:
    """The task's rules and the constant guess. The runs of one seed share a split, so any that finished has them."""
    found = {(name, run["seed"]): scores for run in runs for name, scores in run.get("references", {}).items()}
    found |= {(task.constant_name, run["seed"]): run["constant"] for run in runs if "constant" in run}
    return [{"model": name, "seed": seed, "outcome": "finished", **scores} for (name, seed), scores in found.items()]


def _redo_baselines_without_references(grid: Grid, task: Task, seeds: Sequence[int]) -> None:
    """Older folders lack the scores of the task's rules. The baselines run again to give them."""
    if not defines(task, "references"):
        return
    for cell in map(_cell, _baselines(task)):
        for seed, run in grid.records(cell).items():
            if seed in seeds and run["outcome"] == "finished" and "references" not in run:
                grid.discard(cell, seed)


def _take_up_old_results(folder: RunFolder, grid: Grid, task: Task) -> None:
    """Older folders have all runs in one file, without the constant guess. The baselines run again to give it."""
    if folder.has(_OLD_RESULTS):
        for run in folder.read_json(_OLD_RESULTS)["runs"]:
            if run["model"] not in _baselines(task):
                grid.write(_cell(run["model"]), run["seed"], run)
        (folder.path / _OLD_RESULTS).unlink()
