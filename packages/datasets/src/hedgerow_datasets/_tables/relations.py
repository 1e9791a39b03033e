"""The --relation tables: more memberships of the same nodes, appended to the main table's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow import (
    Categorical,
    Column,
    HedgerowError,
    Indices,
    Level,
    Matrix,
    Relations,
    Side,
    Table,
    as_numbers,
    chunks,
    kind_of,
    scratch_array,
)

from .._long_arrays import PURPOSE, release
from .._packed_texts import PackedTexts
from .cells import Texts
from .imported import ImportedStore
from .items import key_cells, number_keys
from .options import Options
from .raw import RawTable, fold, listing, quoted
from .reading import Request
from .respelling import respelled
from .sources import open_table
from .values import read_values

_CLOCK_LEVELS: tuple[Level, ...] = ("incidence", "hyperedge")


class _Relation(NamedTuple):
    """The complete rows of one table.

    Attributes:
        hyperedges: Each row's hyperedge.
        nodes: Each row's node.
        node_ids: Those of all nodes so far, as an Arrow array for each key column.
        times: Those of its columns that could be the clock, as numbers.
    """

    key: str
    hyperedges: Texts
    nodes: Indices
    node_ids: Mapping[str, Any]
    times: Mapping[str, NDArray[np.float64]]
    notes: Sequence[str]
    warnings: Sequence[str]


def without_types(options: Options) -> Options:
    """A run's hyperedge type is no column that new tables have."""
    if options.like is None:
        return options
    table = options.like["hyperedge"]
    columns = {name: column for name, column in table.columns.items() if name != Relations.TYPE}
    return attrs.evolve(options, like={**options.like, "hyperedge": attrs.evolve(table, columns=columns)})


def with_relations(graph: ImportedStore, node_ids: Mapping[str, Any], options: Options) -> ImportedStore:
    """The main table's hypergraph, whose nodes have these Arrow ids, with the relations that the options name."""
    if not isinstance(options.relations, Mapping):
        raise HedgerowError('relations must map each hyperedge column to its table, as in {"team": "teams.csv"}.')
    if not options.relations:
        return graph
    sources = {_key(str(key), options): source for key, source in options.relations.items()}
    if len(set(map(fold, sources))) < len(options.relations):
        raise HedgerowError("Two relations have the same key. Join their tables, or rename one's hyperedge column.")
    clocks = _possible_clocks(graph, options)
    relations: list[_Relation] = []
    for key in sorted(sources):
        relations.append(_read(key, sources[key], node_ids, clocks, graph.count("node"), options))
        node_ids = relations[-1].node_ids

    sizes = np.cumsum([0, *(len(relation.hyperedges.values) for relation in relations)]) + graph.count("hyperedge")
    hyperedge = np.concatenate([r.hyperedges.codes + first for r, first in zip(relations, sizes, strict=False)])
    indices: dict[Side, NDArray[Any]] = {
        "node": _extended(graph.index("node"), np.concatenate([relation.nodes for relation in relations])),
        "hyperedge": _extended(graph.index("hyperedge"), hyperedge),
    }
    tables: dict[Level, Table] = {
        "node": _nodes(graph.table("node"), node_ids),
        "hyperedge": _hyperedges(graph.table("hyperedge"), relations),
        "incidence": _incidences(graph.table("incidence"), relations),
    }
    notes = [note for relation in relations for note in relation.notes]
    if context := tables["node"].count - graph.count("node"):
        notes.append(f"Nodes that only a relation names have blank features, and get no prediction: {context:,}.")
    warnings = [warning for relation in relations for warning in relation.warnings]
    metadata = {**graph.metadata, "notes": [*graph.metadata["notes"], *notes, *warnings]}
    if options.like is not None:
        metadata["warnings"] = [*metadata["warnings"], *warnings]
    return ImportedStore(indices, tables, metadata)


def _key(key: str, options: Options) -> str:
    """A relation's key, in the run's spelling if it has that relation."""
    if fold(key) in map(fold, options.keys("node")):
        raise HedgerowError(f"--relation {key}=... names the node column. KEY is the table's hyperedge column.")
    types = options.like["hyperedge"].columns.get(Relations.TYPE) if options.like else None
    known: list[str] = list(types.categories) if isinstance(types, Categorical) else []
    return next((other for other in known if fold(other) == fold(key)), key.strip())


def _possible_clocks(graph: ImportedStore, options: Options) -> dict[str, Any]:
    """The clock is chosen in training, so any of the main table's dates and numbers may be it. By name, their kinds."""
    kinds: dict[str, Any] = {}
    for tables in filter(None, (graph.tables, options.like)):
        for level in _CLOCK_LEVELS:
            for name, column in tables[level].all_columns.items():
                if name.startswith(Relations.TIME):
                    kinds.setdefault(name.removeprefix(Relations.TIME), None)
                elif kind_of(column) in ("dates", "numbers") and not name.startswith(" "):
                    kinds[name] = kind_of(column)
    return kinds


def _read(
    key: str, source: Any, node_ids: Mapping[str, Any], clocks: Mapping[str, Any], main_nodes: int, options: Options
) -> _Relation:
    with ExitStack() as scratch:
        table = open_table(source, [key, *node_ids], attrs.evolve(options, skip_rows=None, sheet=None), scratch)
        if table.index is not None:
            table = attrs.evolve(table, source=f"the DataFrame of the relation {key!r}")
        heading, warnings = table.require(key, "--relation"), list(table.warnings)
        is_complete = Texts.of(table.columns[heading]).codes >= 0
        is_complete &= number_keys([key_cells(table, "node", list(node_ids))])[0] >= 0
        if not is_complete.all():
            warnings.append(
                f"Left out rows without a {key!r} or without a node: {np.count_nonzero(~is_complete):,}, "
                f"first at {table.at(is_complete.argmin())}."
            )
        table = table.filter(is_complete)
        nodes, node_ids = _matched_nodes(table, node_ids, warnings)
        if options.like is None:
            _check_some_match(table, nodes, node_ids, main_nodes)
        headings = {name: found for name in clocks if (found := table.find(name)) and found != heading}
        times = {name: _times(table, found, name, clocks[name], options, warnings) for name, found in headings.items()}
        hyperedges = Texts.of(table.columns[heading])
        used = {heading, *map(table.find, node_ids), *headings.values()}
        notes = [*table.notes, *_notes(key, table, len(hyperedges.values), list(times), used)]
        return _Relation(key, hyperedges, nodes, node_ids, times, notes, warnings)


def _matched_nodes(table: RawTable, known: Mapping[str, Any], warnings: list[str]) -> tuple[Indices, dict[str, Any]]:
    """Each row's node, and the known ids followed by those of the new nodes."""
    node, own = number_keys([key_cells(table, "node", list(known))])
    for number, texts in enumerate(known.values()):
        own[number], found = respelled(own[number], texts, table.source)
        warnings += found
    item, ids = number_keys([list(known.values()), own])
    return item[len(item) - len(own[0]) :][node], dict(zip(known, ids, strict=True))


def _check_some_match(table: RawTable, nodes: Indices, ids: Mapping[str, Any], main_nodes: int) -> None:
    if not table.count:
        raise HedgerowError(f"No row of {table.source} names both a hyperedge and a node. Check the columns.")
    if nodes.min() >= main_nodes > 0:
        own, other = (quoted(", ".join(texts[row].as_py() for texts in ids.values())) for row in (int(nodes[0]), 0))
        raise HedgerowError(
            f"No node of {table.source} is in the memberships: it has ids such as {own}, and they have {other}. "
            "Write them the same in both."
        )


def _times(
    table: RawTable, heading: str, name: str, kind: Any, options: Options, warnings: list[str]
) -> NDArray[np.float64]:
    """A column that cannot be read is blank, so that a clock shows none of its rows too early."""
    spelling = next((found[name] for found in options.spellings.values() if name in found), None)
    try:
        values = read_values(Request(table, heading, options, kind, spelling))
    except HedgerowError as error:
        warnings.append(f"{error} Until then, {heading!r} cannot date that relation.")
        return np.full(table.count, np.nan)
    warnings += values.notes
    return np.full(table.count, np.nan) if isinstance(values.column, Categorical) else as_numbers(values.column)


def _notes(key: str, table: RawTable, hyperedges: int, times: list[str], used: set[str | None]) -> Iterator[str]:
    yield f"The relation {key!r} adds {hyperedges:,} hyperedges with {table.count:,} memberships."
    if times:
        yield f"The relation {key!r} uses {listing(times, 30)} only as the clock, to date its rows."
    if unused := [name for name in table.columns if name not in used]:
        yield f"The relation {key!r} does not use {listing(unused, 30)}."


def _nodes(table: Table, ids: Mapping[str, Any]) -> Table:
    count = len(next(iter(ids.values())))
    is_main = np.where(np.arange(count) < table.count, 1.0, np.nan)
    return _padded(table, count, ids, {}, {Relations.MAIN: is_main})


def _hyperedges(table: Table, relations: Sequence[_Relation]) -> Table:
    names = pa.concat_arrays([relation.hyperedges.values for relation in relations])
    keys = [relation.key for relation in relations]
    types = np.repeat(np.arange(len(keys)), [len(relation.hyperedges.values) for relation in relations])
    parts = pa.array(keys, names.type).take(types), names, pa.scalar("=", names.type)
    ids = {
        name: pa.concat_arrays([texts.packed.to_arrow(), pc.binary_join_element_wise(*parts)])
        for name, texts in table.id_sources.items()
    }
    blanks, named = Categorical.blanks(table.count).codes, Texts.of(names).categorical()
    return _padded(
        table,
        table.count + len(names),
        ids,
        {Relations.TYPE: Categorical(_extended(blanks, types), keys)},
        {Relations.NAME: attrs.evolve(named, codes=_extended(blanks, named.codes))},
    )


def _incidences(table: Table, relations: Sequence[_Relation]) -> Table:
    sizes = [len(relation.hyperedges.codes) for relation in relations]
    times = {}
    for name in sorted({name for relation in relations for name in relation.times}):
        parts = [r.times.get(name, np.full(size, -np.inf)) for r, size in zip(relations, sizes, strict=True)]
        times[Relations.TIME + name] = _extended(np.broadcast_to(np.nan, table.count), np.concatenate(parts))
    return _padded(table, table.count + sum(sizes), {}, {}, times)


def _padded(
    table: Table, count: int, ids: Mapping[str, Any], columns: Mapping[str, Column], attributes: Mapping[str, Column]
) -> Table:
    """The table with blank rows up to `count`, with these Arrow ids, and with more columns of that length."""
    added = count - table.count
    return Table(
        count,
        ids={name: PackedTexts.of(texts) for name, texts in ids.items()},
        columns={**{name: _with_blanks(x, added) for name, x in table.columns.items()}, **columns},
        attributes={**{name: _with_blanks(x, added) for name, x in table.attributes.items()}, **attributes},
        features=None if table.features is None else _with_zeros(table.features, added),
        labels=None if table.labels is None else _with_blanks(table.labels, added),
        label_name=table.label_name,
        split=None if table.split is None else _extended(table.split, np.full(added, -1)),
    )


def _with_blanks(column: Column, count: int) -> Any:
    if isinstance(column, Categorical):
        return attrs.evolve(column, codes=_extended(column.codes, np.full(count, -1)))
    blank = 0 if column.dtype.kind == "i" else None  # only a DataFrame's index is kept as whole numbers
    return _extended(column, np.broadcast_to(np.array(blank, column.dtype), (count, *column.shape[1:])))


def _with_zeros(features: Matrix, count: int) -> Matrix:
    if isinstance(features, np.ndarray):
        return _extended(features, np.broadcast_to(0, (count, features.shape[1])))
    from scipy import sparse

    return sparse.vstack([features, sparse.csr_array((count, features.shape[1]))], format="csr")


def _extended(values: NDArray[Any], more: NDArray[Any]) -> NDArray[Any]:
    """Two arrays end to end, in scratch."""
    whole = scratch_array((len(values) + len(more), *values.shape[1:]), values.dtype, PURPOSE)
    for chunk in chunks(len(values)):
        whole[chunk] = values[chunk]
        release(whole)
    whole[len(values) :] = more
    release(values)
    return whole
