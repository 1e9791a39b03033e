"""Giving each remaining column a type and a role: a feature, or an attribute that is only kept."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import attrs
import pyarrow as pa

from hedgerow import Column, HedgerowError, Hypergraph, Indices, Level

from .cells import pick
from .options import Options, flag
from .raw import RawTable, listing, locate
from .screening import reason_to_leave_out
from .values import Kind, Values, kind_of, read_values

_ASKED = "as --ignore asks"
_SPELLED = {",": "with decimal commas", ".": None, "ISO8601": None}


@attrs.define
class ColumnSorter:
    """Adds the columns of each level's table to a hypergraph whose labels are already there."""

    tables: Mapping[Level, RawTable]
    options: Options
    spellings: dict[str, dict[str, str]] = attrs.field(factory=dict)
    notes: list[str] = attrs.field(factory=list)

    def __attrs_post_init__(self) -> None:
        for option in ("keep", "ignore", "categorical") if self.options.like is None else ():
            for name in getattr(self.options, option):
                locate(list(self.tables.values()), name, flag(option))

    def added_to(self, graph: Hypergraph, level: Level, rows: Indices | None, used: Collection[str]) -> Hypergraph:
        """`rows` are the items' rows in the level's table, and `used` its columns that have another role."""
        table = self.tables[level]
        trained = self._trained_columns(level)
        named = {
            option: set(map(table.find, getattr(self.options, option))) for option in ("keep", "ignore", "categorical")
        }
        features: dict[str, Column] = {}
        attributes: dict[str, Column] = {}
        left_out = defaultdict(list)
        for heading in table.columns:
            if heading in used:
                continue
            name, kind = trained.get(heading, (heading, "categories" if heading in named["categorical"] else None))
            reason = None
            if heading in named["ignore"]:
                reason = _ASKED
            elif self.options.like is not None and heading not in trained:
                reason = "the run does not use it"
            elif pa.types.is_nested(table.columns[heading].type) and heading not in named["keep"] | trained.keys():
                reason = "it holds lists or records"
            try:
                values = read_values(
                    table, heading, self.options, kind, self.options.spellings.get(level, {}).get(name)
                )
            except HedgerowError as error:
                if not reason and (not table.free_form or kind or heading in named["keep"]):
                    raise
                values, reason = (
                    read_values(table, heading, self.options, "categories"),
                    reason or str(error).rstrip("."),
                )
            column = values.column if rows is None else pick(values.column, rows)
            if not reason and heading not in named["keep"] | trained.keys():
                reason = reason_to_leave_out(graph, level, name, column)
            if reason:
                attributes[name] = column
                left_out[reason].append(name)
            else:
                features[name] = column
                self._record(level, name, values)
        self.notes += _role_notes(level, features, left_out, may_keep=self.options.like is None)
        return graph.replace(level, columns=features, attributes=attributes)

    def _trained_columns(self, level: Level) -> dict[str, tuple[str, Kind | None]]:
        """For each heading that the run has a feature for, that feature's name and kind."""
        table = self.tables[level]
        trained: dict[str, tuple[str, Kind | None]] = {}
        for name, column in self.options.like[level].columns.items() if self.options.like else ():
            # Known nodes and hyperedges keep their old values, but a new row has none to fall back on.
            has_new_rows = level == "incidence" or (level == "hyperedge" and self.options.members)
            if has_new_rows and not table.free_form and name not in self.options.ignore:
                table.require(name, f"a feature of the run; --ignore {name!r} leaves it blank")
            if heading := table.find(name):
                trained[heading] = name, kind_of(column)
            else:
                self.notes.append(f"{table.source} lacks the feature {name!r}, so it is blank for new {level}s.")
        return trained

    def _record(self, level: Level, name: str, values: Values) -> None:
        if values.spelling:
            self.spellings.setdefault(level, {})[name] = values.spelling
            if how := _SPELLED.get(values.spelling, f"as {values.spelling!r}"):
                self.notes.append(f"Read {name!r} {how}.")
        if values.note:
            self.notes.append(values.note)


def _role_notes(
    level: Level, features: Mapping[str, Column], left_out: Mapping[str, list[str]], may_keep: bool
) -> Iterator[str]:
    for kind in ("numbers", "dates", "categories"):
        if names := [name for name, column in features.items() if kind_of(column) == kind]:
            yield f"{level.capitalize()} features, as {kind}: {listing(names, 30)}."
    for reason, names in left_out.items():
        debatable = may_keep and reason.startswith(("it only", "it all but"))
        yield f"Left out {listing(names, 30)}: {reason}.{' Pass --keep to use it.' if debatable else ''}"
