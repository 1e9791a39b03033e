"""Training several models on the same splits."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from .._base.errors import HedgerowError
from .._base.files import PathLike
from .._base.plugins import install_hint, plugins
from .._data.formats import load, save
from .._data.store import Hypergraph
from .._data.table import TEST
from .._fitted.settings import Settings
from .._runs.folder import RunFolder
from .._training.job import OnEpoch
from .._training.resolve import flatten, read_config, resolve
from .comparison import Comparison
from .constant import constant_scores
from .experiment import PROTOCOL, claim, fingerprint, on_one_device, portable
from .measuring import measured_run, rehearse

log = logging.getLogger("hedgerow")
_RESULTS = "results.json"
_FILES = ("comparison.json", _RESULTS, "runs.csv", "comparison.csv", "comparison.md", "comparison.tex")
_FEATURES_ONLY = "mlp"
Contenders = dict[str, dict[str, Any]]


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
    """Train each model with each seed, beside two baselines. The same call again does only the runs that are left.

    Args:
        data: A hypergraph, or anything that `load` reads without options.
        models: Models' names and TOML files of settings, or else a mapping from each row's name to its settings.
        out: The folder for the results and the tables.
        seeds: The seeds, or how many from 0 up. A seed fixes the split, which all models share, and the weights.
        force: Discard a comparison that is already there.
        settings: For every model, over its own. A key such as "hmp:layers" is for that row alone.
        on_epoch: Called with a `Progress` after every epoch of every run.
        overrides: Settings for every model, such as `preset`, `split` or `epochs`.
    """
    if hint := install_hint("formats"):
        raise HedgerowError(f"A comparison is written as CSV. {hint}")
    seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(map(int, seeds)))
    if not seeds or not models:
        raise HedgerowError("A comparison needs at least one model and one seed.")
    shared = flatten(settings or {}) | {key: value for key, value in overrides.items() if value is not None}
    store = load(data).in_memory()
    contenders = _contenders(store, models, shared)
    resolved = {name: resolve(store, given) for name, given in contenders.items()}
    first = next(iter(resolved.values()))
    task = first.new_task()
    splits = {seed: task.split(store, first.with_training(seed=seed).training) for seed in seeds}
    if not all((split == TEST).any() for split in splits.values()):
        raise HedgerowError("The split has no test labels to compare on. Give them a part with --set shares=.")

    definition = {f"{name}:{key}": value for name in resolved for key, value in portable(resolved[name]).items()}
    definition |= {"data": fingerprint(store), **_protocol(first)}
    with (folder := RunFolder(out)).locked():
        claim(folder, _FILES, definition, force)
        runs = _run_what_is_left(store, contenders, seeds, folder, on_epoch)
        constant = [
            {"model": task.constant_name, "seed": seed, "outcome": "finished"}
            | constant_scores(task, store, splits[seed])
            for seed in seeds
        ]
        comparison = Comparison.of([*runs, *constant], task.selection)
        save(comparison.runs, folder.path / "runs.csv", force=True)
        save(comparison.summary, folder.path / "comparison.csv", force=True)
        folder.write_text("comparison.md", comparison.markdown())
        folder.write_text("comparison.tex", comparison.latex())
    return comparison


def _contenders(
    store: Hypergraph, models: Sequence[PathLike] | Mapping[str, Mapping[str, Any]], shared: Mapping[str, Any]
) -> Contenders:
    """Each row's settings, with the first row's task and split."""
    if isinstance(models, Mapping):
        own = {name: flatten(given) for name, given in models.items()}
    else:
        names = map(str, [models] if isinstance(models, str) else models)
        own = {name: read_config(name) if name.endswith(".toml") else {"model": name} for name in names}
    for key in shared:
        row, _, setting = key.rpartition(":")
        if setting in ("seed", "model") or (row and setting in PROTOCOL):
            raise HedgerowError(f"A comparison cannot set {key}: use --model and --seeds, and one split for all.")
        if row and row not in (*own, _FEATURES_ONLY):
            raise HedgerowError(f"The setting {key} is for {row!r}, which is not compared.")
    for_all = {key: value for key, value in shared.items() if ":" not in key}
    contenders = {name: given | for_all for name, given in own.items()}
    protocol = _protocol(resolve(store, next(iter(contenders.values()))))
    baseline = {"model": _FEATURES_ONLY, **protocol}
    contenders.setdefault(_FEATURES_ONLY, baseline | _for_baseline(store, baseline, for_all))
    for name, given in contenders.items():
        given |= {key.rpartition(":")[2]: value for key, value in shared.items() if key.rpartition(":")[0] == name}
        given |= {**protocol, "seed": 0}
    return {name: on_one_device(given) for name, given in contenders.items()}


def _protocol(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in portable(settings).items() if key in PROTOCOL}


def _for_baseline(store: Hypergraph, baseline: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the shared settings that are about training or the data, so that it stays a model of features only."""
    plain = resolve(store, baseline)
    usable = plain.flat().keys() - {"transforms", "readout", *attrs.fields_dict(type(plain.model))}
    if f"{_FEATURES_ONLY}:{shared.get('preset')}" not in plugins("presets"):
        usable -= {"preset"}
    return {key: value for key, value in shared.items() if key in usable}


def _run_what_is_left(
    store: Hypergraph, contenders: Contenders, seeds: Sequence[int], folder: RunFolder, on_epoch: OnEpoch | None
) -> list[dict[str, Any]]:
    saved = folder.read_json(_RESULTS)["runs"] if folder.has(_RESULTS) else []
    done = {(run["model"], run["seed"]): run for run in saved}
    left = [(name, seed) for seed in seeds for name in contenders if (name, seed) not in done]
    # Rehearsals find mistakes before the long runs, and keep the loading of kernels out of their times.
    memory = {name: rehearse(name, store, contenders[name]) for name in dict(left)}
    for position, (name, seed) in enumerate(left, 1):
        log.info("Run %d of %d: %s, seed %d.", position, len(left), name, seed)
        result = measured_run(store, contenders[name] | {"seed": seed}, memory[name], on_epoch)
        done[name, seed] = {"model": name, "seed": seed, **result}
        folder.write_json(_RESULTS, {"runs": list(done.values())})
    return [done[name, seed] for name in contenders for seed in seeds]
