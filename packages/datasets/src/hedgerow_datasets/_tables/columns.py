"""Giving each remaining column a type and a role: a feature, or an attribute that is only kept."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import attrs

from hedgerow import Categorical, Column, HedgerowError, Indices, Level, kind_of

from .._long_arrays import release
from .cells import pick
from .imported import ImportedStore
from .options import Options, flag
from .raw import RawTable, listing, locate
from .screening import Verdict, screen
from .values import Kind, Values, read_values

_SPELLED = {",": "with decimal commas", ".": None, "ISO8601": None}


@attrs.define
class ColumnReader:
    """Adds the columns of each level's table to a hypergraph whose labels are already there."""

    tables: Mapping[Level, RawTable]
    options: Options
    spellings: dict[str, dict[str, str]] = attrs.field(factory=dict)
    semicolons: dict[str, dict[str, bool]] = attrs.field(factory=dict)
    notes: list[str] = attrs.field(factory=list)
    warnings: list[str] = attrs.field(factory=list)

    def __attrs_post_init__(self) -> None:
        if self.options.like is not None:
            return
        for option in ("keep", "ignore", "categorical"):
            for name in getattr(self.options, option):
                locate(list(self.tables.values()), name, flag(option))

    def added_to(
        self, graph: ImportedStore, level: Level, rows: Indices | None, used: Collection[str]
    ) -> ImportedStore:
        """`rows` are the items' rows in the level's table, and `used` its columns that have another role."""
        table = self.tables[level]
        trained = self._trained_columns(level)
        wanted = self._named(table, "keep") | trained.keys()
        categorical, ignored = self._named(table, "categorical"), self._named(table, "ignore")
        features: dict[str, Column] = {}
        attributes: dict[str, Column] = {}
        left_out = defaultdict(list)
        for heading in (heading for heading in table.columns if heading not in used):
            name, kind = trained.get(heading, (heading, "categories" if heading in categorical else None))
            origin = table.holding(heading)
            reason = "as --ignore asks" if heading in ignored else None
            if self.options.like is not None and heading not in trained:
                reason = "the run does not use it"
            elif heading not in wanted and table.is_nested(heading):
                reason = "it holds lists or records"
            try:
                spelling = self.options.spellings.get(level, {}).get(name)
                semicolons = self.options.semicolons.get(level, {}).get(name)
                values = read_values(origin, heading, self.options, kind, spelling, semicolons)
            except HedgerowError as error:
                # Only a column that is to be a feature has to be readable.
                if not reason and (heading in wanted or not table.free_form):
                    raise
                values = read_values(table, heading, self.options, "categories")
                reason = reason or str(error).rstrip(".")
            column = values.column if rows is None else pick(values.column, rows)
            verdict = Verdict(reason) if reason or heading in wanted else screen(graph, level, name, column)
            if verdict.doubt:
                self.notes.append(verdict.doubt)
            if verdict.reason:
                attributes[name] = column
                left_out[verdict].append(name)
            else:
                features[name] = column
                self._record(level, name, values, origin.semicolons)
            release(column.codes if isinstance(column, Categorical) else column)
        self.notes += _role_notes(level, features, left_out)
        if self.options.like is not None:
            known = {*self.options.like[level].attributes, *trained, *ignored}
            if new := [name for name in attributes if name not in known]:
                self.warnings.append(
                    f"The run does not know {listing(new, 30)} in {table.source}, so that is not used."
                )
        return graph.replace(level, columns=features, attributes=attributes)

    def _named(self, table: RawTable, option: str) -> set[str | None]:
        """The table's headings that an option names. A run's features are settled, so none can be added."""
        if self.options.like is not None and option != "ignore":
            return set()
        return set(map(table.find, getattr(self.options, option)))

    def _trained_columns(self, level: Level) -> dict[str, tuple[str, Kind | None]]:
        """For each heading that the run has a feature for, that feature's name and kind."""
        if self.options.like is None:
            return {}
        table = self.tables[level]
        trained: dict[str, tuple[str, Kind | None]] = {}
        for name, column in self.options.like[level].columns.items():
            # Known nodes and hyperedges keep their old values, but a new row has none to fall back on.
            has_new_rows = level == "incidence" or (level == "hyperedge" and self.options.members)
            if has_new_rows and not table.free_form and name not in self.options.ignore:
                table.require(name, f"a feature of the run; --ignore {name!r} leaves it blank")
            if heading := table.find(name):
                trained[heading] = name, kind_of(column)
            else:
                self.warnings.append(f"{table.source} lacks the feature {name!r}, so it is blank for new {level}s.")
        return trained

    def _record(self, level: Level, name: str, values: Values, semicolons: bool | None) -> None:
        if semicolons is not None:
            self.semicolons.setdefault(level, {})[name] = semicolons
        if values.spelling:
            self.spellings.setdefault(level, {})[name] = values.spelling
            if how := _SPELLED.get(values.spelling, f"as {values.spelling!r}"):
                self.notes.append(f"Read {name!r} {how}.")
        if values.note:
            self.warnings.append(values.note)


def _role_notes(level: Level, features: Mapping[str, Column], left_out: Mapping[Verdict, list[str]]) -> Iterator[str]:
    for kind in ("numbers", "dates", "categories"):
        if names := [name for name, column in features.items() if kind_of(column) == kind]:
            yield f"{level.capitalize()} features, as {kind}: {listing(names, 30)}."
    for verdict, names in left_out.items():
        advice = " Pass --keep to use it." if verdict.is_debatable else ""
        yield f"Left out of the {level} features, {listing(names, 30)}: {verdict.reason}.{advice}"
