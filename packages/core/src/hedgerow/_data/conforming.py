"""Writing new data as a run's history is written, and checking that it brings what the run needs."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from .._base.errors import HedgerowError
from .matching import Rows, key_names
from .relations import Relations
from .spellings import respellings
from .store import Hypergraph, IncidenceStore
from .table import LEVELS, Categorical, Column, Level, Mask, Table, blanks_like, is_blank, kind_of
from .text_index import category_index, id_indexes

log = logging.getLogger("hedgerow")


def conformed(
    history: IncidenceStore, new: IncidenceStore, ignored: Collection[str], kept: Collection[str]
) -> Hypergraph:
    """The new data with just the history's feature columns and `kept` attributes, and in the history's spelling."""
    tables: dict[str, Any] = {f"{level}s": _conformed_table(history, new, level, ignored, kept) for level in LEVELS}
    return Hypergraph(new.index("hyperedge"), new.index("node"), **tables)


def _conformed_table(
    history: IncidenceStore, new: IncidenceStore, level: Level, ignored: Collection[str], kept: Collection[str]
) -> Table:
    old, fresh = history.table(level), new.table(level)
    ids = {}
    if level != "incidence" and fresh.id_names:
        for name, known in zip(key_names(history, new, level), id_indexes(history, level).values(), strict=True):
            ids[name] = fresh.ids[name].copy()
            for rows in _by_table(new, level):
                ids[name][rows] = respelled(ids[name][rows], known.like(ids[name][rows]), f"{level} ids")
    given = fresh.all_columns
    columns = {
        name: _conformed_column(history, level, name, given[name])
        for name in old.columns
        if name in given and not is_among(name, ignored)
    }
    attributes = {
        name: _conformed_column(history, level, name, given[name])
        if name in given
        else blanks_like(column, fresh.count)
        for name, column in old.attributes.items()
        if name in kept
    }
    labels = None
    if old.labels is not None and fresh.labels is not None:
        labels = _conformed_column(history, level, None, fresh.labels)
    if unused := [repr(name) for name in fresh.columns if name not in {*old.columns, *old.attributes}]:
        log.warning("The run does not know the %s columns %s, so they are not used.", level, ", ".join(unused))
    if old.features is None and fresh.features is not None:
        log.warning("The run was trained without %s features, so those of the data are not used.", level)
    return attrs.evolve(fresh, ids=ids, columns=columns, attributes=attributes, labels=labels, split=None)


def _by_table(new: IncidenceStore, level: Level) -> Iterator[Mask]:
    """The main table's items, then the nodes that each relation adds. Each table may have a spelling of its own."""
    relations = Relations(new)
    yield (seen := relations.is_main(level))
    for key in relations.keys if level == "node" else ():
        yield (added := relations.holds(key, level) & ~seen)
        seen = seen | added


def _conformed_column(history: IncidenceStore, level: Level, column: str | None, new: Column) -> Any:
    """Without a `column`, of the labels."""
    table = history.table(level)
    old, name = (table.labels, table.label_name) if column is None else (table.all_columns[column], column)
    assert old is not None
    if isinstance(old, Categorical) and isinstance(new, Categorical) and "tags" not in (old.kind, new.kind):
        texts = new.categories
        if old.kind == "categories":
            texts = respelled(texts, category_index(history, level, column).like(texts), f"values of {name!r}")
        return Categorical(new.codes, texts, old.kind)
    if _described(new) == _described(old):
        return new
    if not is_blank(new).all():
        raise HedgerowError(f"Column {name!r} held {_described(old)} in training, but holds {_described(new)} here.")
    return blanks_like(old, len(new))


def _described(column: Column) -> str:
    if isinstance(column, np.ndarray) and column.ndim == 2:
        return f"vectors of {column.shape[1]} numbers"
    return kind_of(column)


def respelled(texts: Any, known: Iterable[str], what: str) -> Any:
    matched, doubtful = respellings(texts, known)
    if doubtful:
        log.warning(
            "Took %s %s as new, though they look like known ones, such as %r and %r.", *_summary(doubtful, what)
        )
    if not matched:
        return texts
    log.warning("Matched %s %s to known ones in another spelling, such as %r to %r.", *_summary(matched, what))
    return np.array([matched.get(text, text) for text in texts], object)


def _summary(pairs: Mapping[str, str], what: str) -> tuple[str, ...]:
    return f"{len(pairs):,}", what, *next(iter(pairs.items()))


def is_among(name: str, names: Collection[str]) -> bool:
    return name.casefold() in {other.strip().casefold() for other in names}


def check_side_tables(history: IncidenceStore, new: IncidenceStore, rows: Rows, ignored: Collection[str]) -> None:
    """Refuse new items that lack all the columns of one of the tables that the run was trained with."""
    for level in LEVELS:
        old, given = history.table(level).columns, new.table(level).columns
        is_new = rows[level] >= history.count(level)
        for table in history.metadata.get("side_tables", {}).get(level) or [old]:
            names = [name for name in table if name in old and not is_among(name, ignored)]
            if not names or not is_new.any():
                continue
            is_absent = not any(name in given for name in names)
            lacking = np.count_nonzero(is_new & _all_blank(given, names))
            is_stale = lacking == np.count_nonzero(is_new) and not _all_blank(old, names).any()
            if is_absent or is_stale:
                remedy = "Add the columns" if level == "incidence" else f"Pass a table that lists them with --{level}s"
                ignoring = " ".join(f"--ignore {name!r}" for name in names)
                raise HedgerowError(
                    f"The run uses {', '.join(map(repr, names))}, which the data lacks for its {lacking:,} "
                    f"new {level}s. {remedy}, or leave them blank with {ignoring}."
                )
            if lacking and not _all_blank(old, names).any():
                log.warning("%s new %ss have no %s, unlike all known ones.", f"{lacking:,}", level, " or ".join(names))


def _all_blank(columns: Mapping[str, Column], names: list[str]) -> Any:
    return np.logical_and.reduce([is_blank(columns[name]) for name in names if name in columns])
