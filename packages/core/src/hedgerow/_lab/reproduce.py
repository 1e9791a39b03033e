"""Running the papers' experiments again."""

from __future__ import annotations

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
from .._training.resolve import flatten, resolve
from .experiment import OF_THE_MACHINE, on_one_device
from .measuring import measured_run, rehearse
from .records import Records
from .reproduction import Reproduction, in_words
from .study import Cell, Study

log = logging.getLogger("hedgerow")
_HEADER = b"panel,row,column,model,dataset,runs,"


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
    given = on_one_device(flatten(settings or {}) | {k: v for k, v in overrides.items() if v is not None})
    if fixed := given.keys() & {"model", "seed", "task"}:
        raise HedgerowError(
            f"The tables fix the setting {fixed.pop()}. Choose cells with --model, --dataset and --seeds."
        )
    changes = {key: str(value) for key, value in sorted(given.items()) if key not in OF_THE_MACHINE}
    cells = _selected(chosen.values(), _listed(models), _listed(datasets), only or {})
    runs = [(seed, study, cell) for study, cell in cells for seed in range(study.seeds if seeds is None else seeds)]
    records = Records(out)
    for name in () if force else chosen:
        _refuse_foreign_files(RunFolder(out), name)
    for _, cell in cells if runs else ():
        if force:
            records.discard(cell)
        _check_same_changes(records, cell, changes)
    try:
        left = [run for run in sorted(runs, key=lambda run: run[0]) if not records.has(run[2], run[0])]
        _run(left, given, changes, records, on_epoch)
    except KeyboardInterrupt:
        _write(chosen, records, RunFolder(out))
        raise
    return _write(chosen, records, RunFolder(out))


def _refuse_foreign_files(folder: RunFolder, table: str) -> None:
    """A table's own files are known by the header of its CSV, which is written first."""
    if folder.has(f"{table}.csv"):
        with folder.reading(f"{table}.csv") as path, path.open("rb") as file:
            if file.read(len(_HEADER)) == _HEADER:
                return
    for name in filter(folder.has, (f"{table}.{ending}" for ending in ("csv", "md", "tex", "pdf"))):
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


def _check_same_changes(records: Records, cell: Cell, changes: Mapping[str, str]) -> None:
    for run in records.of(cell):
        if run["changes"] != changes:
            held, asked = (in_words(given) or "the paper's settings" for given in (run["changes"], changes))
            raise HedgerowError(
                f"{records.folder.path} holds {cell.model} on {cell.dataset} with {held}, not with {asked}. "
                "Give the same settings, --force to run it afresh, or another --out."
            )


def _run(
    runs: list[tuple[int, Study, Cell]],
    given: Mapping[str, Any],
    changes: Mapping[str, str],
    records: Records,
    on_epoch: OnEpoch | None,
) -> None:
    unavailable: set[str] = set()
    for position, (seed, study, cell) in enumerate(runs, 1):
        with records.claiming(cell, seed) as is_mine:
            if not is_mine or (store := _load(cell, seed, unavailable)) is None:
                continue
            where = ", ".join(
                filter(None, dict.fromkeys([cell.model, cell.dataset, cell.panel, cell.row, str(cell.column)]))
            )
            log.info("Run %d of %d: %s, seed %d.", position, len(runs), where, seed)
            settings = {"preset": "paper", **cell.settings, **given, "model": cell.model, "seed": seed}
            resolved = resolve(store, settings).flat()
            memory = rehearse(cell.model, store, settings) if "memory_mb" in study.figures else None
            records.write(
                cell, seed, changes, {**measured_run(store, settings, memory, on_epoch), "settings": resolved}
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


def _write(chosen: Mapping[str, Study], records: Records, folder: RunFolder) -> dict[str, Reproduction]:
    tables = {name: Reproduction.of(study, records) for name, study in chosen.items()}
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
