"""Running the papers' experiments again."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._base.errors import HedgerowError, from_extra, suggest
from .._base.files import PathLike, atomic_write
from .._base.plugins import find, install_hint, plugins
from .._data.formats import load, save
from .._data.store import Hypergraph
from .._runs.folder import RunFolder
from .._training.job import OnEpoch
from .._training.resolve import given_settings
from .experiment import OF_THE_MACHINE, on_one_device
from .grid import Grid, PlannedRun
from .reproduction import PLACE_COLUMNS, Reproduction, identity, in_words, name_in_grid
from .study import Cell, Study

log = logging.getLogger("hedgerow")


def reproduce(
    tables: str | Sequence[str],
    *,
    out: PathLike,
    models: Sequence[str] = (),
    datasets: Sequence[str] = (),
    only: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    force: bool = False,
    settings: Mapping[str, Any] | None = None,
    on_epoch: OnEpoch | None = None,
    **overrides: Any,
) -> dict[str, Reproduction]:
    """Run the cells of published tables that `out` lacks, and write each table with all that `out` holds.

    Every cell gets a run before any gets its next. Several processes may work on one folder.

    Args:
        tables: Names of registered studies, which `plugins("studies")` lists.
        out: The folder for the results.
        models: Run these alone, also where the paper has no figure for them.
        datasets: Run on these alone.
        only: Run the cells alone whose setting or dataset option has one of some values, as in {"length": [1, 2]}.
        seeds: The runs in each cell, by default the paper's number. 0 only writes the tables.
        force: Discard the chosen cells' earlier runs, and replace other files that have the tables' names.
        settings: Changes to the paper's settings. The tables name them.
        on_epoch: Called with a `Progress` after every epoch of every run.
        overrides: More settings, such as `epochs` or `device`.
    """
    if not plugins("studies"):
        raise HedgerowError(f"There are no tables to reproduce. {install_hint('studies')}")
    if hint := install_hint("datasets"):
        raise HedgerowError(f"The papers' experiments need their datasets. {hint}")
    chosen = {name: find("studies", name)() for name in _checked(_listed(tables), plugins("studies"), "table")}
    given = on_one_device(given_settings(None, settings, overrides))
    if fixed := given.keys() & {"model", "seed", "task"}:
        raise HedgerowError(
            f"The tables fix the setting {fixed.pop()}. Choose cells with --model, --dataset and --seeds."
        )
    cells = _selected(chosen.values(), _listed(models), _listed(datasets), only or {})
    folder, grid = RunFolder(out), Grid(out)
    if not force:
        for name in chosen:
            _refuse_foreign_files(folder, name)
    planned = []
    unavailable: set[str] = set()
    for study, cell in cells:
        for seed in range(study.seeds if seeds is None else seeds):
            planned.append(_planned(study, cell, seed, given, unavailable))
    if planned:
        for _, cell in cells:
            if force:
                grid.discard(name_in_grid(cell))
            _check_same_changes(grid, cell, _changes(given))
    try:
        grid.fill(planned, on_epoch)
    except KeyboardInterrupt:
        _write(chosen, grid, folder)
        raise
    return _write(chosen, grid, folder)


def _refuse_foreign_files(folder: RunFolder, table: str) -> None:
    """A table's own files are known by the header of its CSV, which is written first."""
    if folder.has(f"{table}.csv"):
        with folder.reading(f"{table}.csv") as path, path.open(encoding="utf-8", errors="replace") as file:
            header = file.readline()
        if header.startswith(",".join([*PLACE_COLUMNS, "runs"])):
            return
    for name in (f"{table}.csv", f"{table}.md", f"{table}.tex", f"{table}.pdf"):
        if folder.has(name):
            raise HedgerowError(
                f"{folder.path} already holds a file called {name}. Pass --force to replace it, or another --out."
            )


def _listed(values: Any) -> list[str]:
    """From a list, or from text with commas."""
    parts = values if isinstance(values, list | tuple | range) else [values]
    return [text.strip() for part in parts for text in str(part).split(",") if text.strip()]


def _checked(names: list[str], known: Iterable[str], kind: str) -> list[str]:
    known = set(known)
    for name in names:
        if name not in known:
            raise HedgerowError(f"There is no {kind} {name!r} to reproduce here. {suggest(name, known)}".strip())
    return names


def _selected(
    chosen: Iterable[Study], models: list[str], datasets: list[str], only: Mapping[str, Any]
) -> list[tuple[Study, Cell]]:
    pairs = [(study, cell) for study in chosen for cell in study.cells]
    _checked(models, (cell.model for _, cell in pairs), "model")
    _checked(datasets, (cell.dataset for _, cell in pairs), "dataset")
    varied = [_varied(cell) for _, cell in pairs]
    wanted = {key: [value.lower() for value in _listed(values)] for key, values in only.items()}
    for key in _checked([*only], set().union(*varied), "setting or option"):
        _checked(wanted[key], (values[key] for values in varied if key in values), key)

    def is_wanted(cell: Cell) -> bool:
        return (
            (cell.model in models if models else not cell.is_optional)
            and (not datasets or cell.dataset in datasets)
            and all(_varied(cell).get(key) in values for key, values in wanted.items())
        )

    if selected := [(study, cell) for study, cell in pairs if is_wanted(cell)]:
        return selected
    raise HedgerowError("No cell of those tables fits the choice of models, datasets and values.")


def _varied(cell: Cell) -> dict[str, str]:
    return {key: str(value).lower() for key, value in {**cell.settings, **cell.options}.items()}


def _changes(given: Mapping[str, Any]) -> dict[str, str]:
    """The given settings that can change a result."""
    return {key: str(value) for key, value in sorted(given.items()) if key not in OF_THE_MACHINE}


def _check_same_changes(grid: Grid, cell: Cell, changes: Mapping[str, str]) -> None:
    for run in grid.records(name_in_grid(cell)).values():
        if run["changes"] != changes:
            earlier, asked = (in_words(given) or "the paper's settings" for given in (run["changes"], changes))
            raise HedgerowError(
                f"{grid.folder.path} holds {cell.model} on {cell.dataset} with {earlier}, not with {asked}. "
                "Give the same settings, --force to run it afresh, or another --out."
            )


def _planned(study: Study, cell: Cell, seed: int, given: Mapping[str, Any], unavailable: set[str]) -> PlannedRun:
    names = dict.fromkeys([cell.model, cell.dataset, cell.panel, cell.row, str(cell.column)])
    return PlannedRun(
        cell=name_in_grid(cell),
        seed=seed,
        title=", ".join(name for name in names if name),
        load=functools.partial(_load, cell, seed, unavailable),
        settings={"preset": "paper", **cell.settings, **given, "model": cell.model},
        is_rehearsed="memory_mb" in study.figures,
        notes={**identity(cell), "changes": _changes(given)},
    )


def _load(cell: Cell, seed: int, unavailable: set[str]) -> Hypergraph | None:
    """A generated dataset is drawn afresh for each seed. One that cannot be had leaves its cells empty."""
    if cell.dataset in unavailable:
        return None
    try:
        return load(cell.dataset, **cell.options, seed=seed if cell.options else None).in_memory()
    except HedgerowError as error:
        log.warning("Leaving %s out. %s", cell.dataset, error)
        unavailable.add(cell.dataset)
        return None


def _write(chosen: Mapping[str, Study], grid: Grid, folder: RunFolder) -> dict[str, Reproduction]:
    tables = {name: Reproduction.of(study, grid) for name, study in chosen.items()}
    for name, table in tables.items():
        save(table.cells.astype({"column": str}), folder.path / f"{name}.csv", force=True)
        folder.write_text(f"{name}.md", table.markdown(whole=True))
        folder.write_text(f"{name}.tex", table.latex())
    try:
        with from_extra("report"):
            from .figures.reproduction import beside_published
    except HedgerowError as error:
        log.warning("No plots were drawn. %s", error)
        return tables
    for name, table in tables.items():
        if table.cells["runs"].any():
            with atomic_write(folder.path / f"{name}.pdf", force=True) as scratch:
                beside_published(table).savefig(scratch)
    return tables
