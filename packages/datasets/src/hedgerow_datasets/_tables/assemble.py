"""From a membership table and the tables beside it to a hypergraph."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import attrs
import numpy as np

from hedgerow import SIDES, HedgerowError, Hypergraph, Level, Side, Table

from .._long_arrays import collect, pieces, select
from .._packed_texts import PackedTexts
from .._store_layout import is_large
from .columns import ColumnReader
from .feature_arrays import features_of
from .imported import ImportedStore
from .items import Items, lookalikes
from .members import ROW_KEY, unpack_members
from .options import KEYED_BY, Options
from .provenance import with_provenance
from .raw import RawTable, fold, listing
from .relations import with_relations, without_types
from .side_tables import SideTables
from .sources import open_table
from .targets import Targets

OwnTables = Mapping[Side, Sequence[RawTable]]


def read_tables(source: Any, options: Options, ending: str | None = None) -> Hypergraph | ImportedStore:
    """Read a table of either shape, with the side tables that the options name."""
    with ExitStack() as scratch:
        return from_table(open_table(source, options.main_keys(), options, scratch, ending), options)


def from_table(table: RawTable, options: Options) -> Hypergraph | ImportedStore:
    """The same, for a main table that is already open."""
    if not table.count:
        raise HedgerowError(f"{table.source} has no rows below its header. Export it again.")
    side_options = attrs.evolve(options, skip_rows=None, sheet=None)
    with ExitStack() as scratch:
        own = {
            side: [open_table(file, options.keys(side), side_options, scratch) for file in options.side_tables(side)]
            for side in SIDES
        }
        graph = _from_member_lists(table, own, options, scratch) if options.members else assemble(table, own, options)
    if not graph.count("incidence") and options.like is None:
        raise HedgerowError(f"No row of {table.source} names both a hyperedge and a node. Check the columns.")
    return graph if is_large(graph) else graph.in_memory()


def _from_member_lists(table: RawTable, own: OwnTables, options: Options, scratch: ExitStack) -> ImportedStore:
    """A table with a row for each hyperedge, whose other columns and label are the hyperedges'."""
    memberships, rest = unpack_members(table, options, scratch)
    if own["hyperedge"] and (not options.hyperedge or len(rest.columns) > len(options.hyperedge)):
        raise HedgerowError(
            f"With --members and --hyperedges, {rest.source} may hold only the members and the --hyperedge "
            "key. Put all other columns in one of the two tables."
        )
    if options.label and "label" not in options.inherited:
        inherited = options.inherited - {"hyperedge_label"}
        options = attrs.evolve(options, hyperedge_label=options.label, label=None, inherited=inherited)
    options = attrs.evolve(options, hyperedge=options.hyperedge or (ROW_KEY,))
    return assemble(memberships, {**own, "hyperedge": own["hyperedge"] or [rest]}, options, rest)


def assemble(
    memberships: RawTable, own: OwnTables, options: Options, member_lists: RawTable | None = None
) -> ImportedStore:
    """`own` holds the tables with one row for each node or hyperedge, and `member_lists` any that --members split."""
    _check_roles(options)
    sides = {side: SideTables.of(side, memberships, own[side], options) for side in reversed(SIDES)}
    items = {side: found.items for side, found in sides.items()}
    pairs = zip(*(pieces(items[side].of_membership) for side in SIDES), strict=True)
    is_complete = collect((np.minimum(*pair) >= 0 for pair in pairs), memberships.count, bool)
    tables: dict[Level, RawTable] = {"incidence": memberships.filter(is_complete)}
    tables.update((side, joined) for side in SIDES if (joined := sides[side].joined))
    warnings = [warning for table in tables.values() for warning in table.warnings]
    identified: dict[Level, Table] = {}
    for side in SIDES:
        identified[side], matching = _identified(items[side], options)
        warnings += matching
    graph = ImportedStore(
        {side: select(items[side].of_membership, is_complete) for side in SIDES},
        {**identified, "incidence": Table(tables["incidence"].count)},
    )
    targets = Targets(memberships, tables, items, options)
    graph = targets.added_to(graph)
    columns = ColumnReader(tables, without_types(options))
    for level, table in tables.items():
        keys = [key for side in KEYED_BY[level] for key in options.keys(side)]
        used = {table.require(key, "a key") for key in keys} | {name for at, name in targets.used if at == level}
        graph = columns.added_to(graph, level, None if level == "incidence" else items[level].own_rows(), used)

    notes = [*_key_notes(items, options), *(note for table in tables.values() for note in table.notes)]
    warnings += [*_lookalike_notes(items), *columns.warnings]
    if incomplete := memberships.count - graph.count("incidence"):
        warnings.append(
            f"Rows without a hyperedge or without a node are not memberships, and only declare the other: "
            f"{incomplete:,}, first at {memberships.at(is_complete.argmin())}."
        )
    metadata = _metadata(graph, sides, columns, options)
    metadata["notes"] = [*notes, *targets.notes, *columns.notes, *warnings]
    if options.like is not None:
        metadata["warnings"] = warnings
    graph = attrs.evolve(graph, metadata=metadata)
    graph = with_provenance(graph, tables["incidence"], sides, targets.origins, member_lists)
    return with_relations(graph, items["node"].ids, options)


def _metadata(
    graph: ImportedStore, sides: Mapping[Side, SideTables], columns: ColumnReader, options: Options
) -> dict[str, Any]:
    """The metadata that new data, training and export need."""
    facts: dict[str, Any] = {
        "reading": {"options": options.to_remember(), "spellings": columns.spellings, "semicolons": columns.semicolons},
        "side_tables": {side: [] for side in SIDES},
    }
    for side in filter(options.side_tables, SIDES):
        features = graph.table(side).columns
        facts["side_tables"][side] = [list(filter(table.find, features)) for table in sides[side].tables]
    if nested := {name for table in columns.tables.values() for name in table.columns if table.is_nested(name)}:
        facts["list_columns"] = sorted(nested)
    if options.decimal:  # labels stay text, so a task that reads them as numbers needs the mark too
        facts["settings"] = {"task.decimal": options.decimal}
    return facts


def _check_roles(options: Options) -> None:
    names = [*options.keys("hyperedge"), *options.keys("node"), *filter(None, [options.label, options.split_column])]
    names += dict.fromkeys(
        name for name in (options.node_label, options.hyperedge_label) if name and name != options.label
    )
    folded = list(map(fold, names))
    for name in names:
        if folded.count(fold(name)) > 1:
            raise HedgerowError(f"The column {name!r} has two roles. Name it in one option only, or copy it.")


def _identified(items: Items, options: Options) -> tuple[Table, list[str]]:
    ids = {} if ROW_KEY in items.ids else {name: PackedTexts.of(texts) for name, texts in items.ids.items()}
    source = options.features(items.side)
    features, notes = (None, []) if source is None else features_of(items, source)
    return Table(items.size, ids=ids, features=features), notes


def _key_notes(items: Mapping[Side, Items], options: Options) -> Iterator[str]:
    for side, found in items.items():
        key = "their row, from 0" if ROW_KEY in found.ids else listing(list(found.ids), 10)
        yield f"{side.capitalize()}s are named by {key}."
        if (source := options.features(side)) is not None:
            origin = source if isinstance(source, str | os.PathLike) else "an array"
            yield f"{side.capitalize()} features come from {origin}."


def _lookalike_notes(items: Mapping[Side, Items]) -> Iterator[str]:
    for side, found in items.items():
        if len(found.ids) == 1 and (alike := lookalikes(*found.ids.values())):
            yield f"The {side}s {listing(alike)} look alike, but ids are taken as written, so they are two."
