"""Giving each remaining column a type and a role: a feature, or an attribute that is only kept."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import attrs
import numpy as np

from hedgerow import Categorical, Column, HedgerowError, Indices, Level, kind_of

from .._long_arrays import release
from .._packed_texts import TextKind
from .cells import pick
from .codes import as_codes, is_named_as_code
from .dates import ISO
from .imported import ImportedStore
from .options import Options, flag
from .raw import RawTable, listing, locate
from .reading import Request, UnreadableError, Values
from .screening import Verdict, names_items, screen
from .values import read_values

_SPELLED = {",": "with decimal commas", ".": None, ISO: None}


@attrs.define
class ColumnReader:
    """Adds the columns of each level's table to a hypergraph whose labels are already there."""

    tables: Mapping[Level, RawTable]
    options: Options
    spellings: dict[str, dict[str, str]] = attrs.field(factory=dict)
    semicolons: dict[str, dict[str, bool]] = attrs.field(factory=dict)
    notes: list[str] = attrs.field(factory=list)
    warnings: list[str] = attrs.field(factory=list)
    # Those of wanted columns. They wait for the last level, so that one message has them all.
    _faults: list[str] = attrs.field(factory=list, init=False)

    def __attrs_post_init__(self) -> None:
        if self.options.like is not None:
            return
        for option in ("keep", "ignore", "categorical", "text"):
            for name in getattr(self.options, option):
                locate(list(self.tables.values()), name, flag(option))
        if both := set(self.options.categorical) & set(self.options.text):
            raise HedgerowError(f"Both --categorical and --text name {min(both)!r}. Remove one of them.")

    def added_to(
        self, graph: ImportedStore, level: Level, rows: Indices | None, used: Collection[str]
    ) -> ImportedStore:
        """`rows` are the items' rows in the level's table, and `used` its columns that have another role."""
        table = self.tables[level]
        trained = self._trained_columns(level)
        wanted, ignored = self._named(table, "keep") | trained.keys(), self._named(table, "ignore")
        features: dict[str, Column] = {}
        attributes: dict[str, Column] = {}
        left_out = defaultdict(list)
        for heading in (heading for heading in table.columns if heading not in used):
            name, request = trained.get(heading, heading), self._request(level, heading, trained.get(heading))
            reason = "as --ignore asks" if heading in ignored else None
            if self.options.like is not None and heading not in trained:
                reason = "the run does not use it"
            values, reason = self._read(request, reason, heading in wanted)
            column = values.column if rows is None else pick(values.column, rows)
            if not reason and values.has_words and names_items(graph, level, name, column):
                column = _as_kind(column, "text")
            verdict = Verdict(reason) if reason or heading in wanted else screen(graph, level, name, column)
            if verdict.doubt:
                self.notes.append(verdict.doubt)
            if not reason and (values.has_odd_cells or not verdict.reason):
                self.warnings += values.notes
            if verdict.reason:
                attributes[name] = _as_kind(column, "categories") if kind_of(column) == "text" else column
                left_out[verdict].append(name)
            else:
                features[name] = (
                    column if heading in wanted or values.unit else self._as_codes_if_named_so(name, column)
                )
                self._record(level, name, values, request.table.semicolons)
            release(column.codes if isinstance(column, Categorical) else column)
        if self._faults and level == list(self.tables)[-1]:
            raise HedgerowError("\n".join(self._faults))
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

    def _trained_columns(self, level: Level) -> dict[str, str]:
        """For each heading that the run has a feature for, that feature's name."""
        if self.options.like is None:
            return {}
        table = self.tables[level]
        trained = {}
        for name in self.options.like[level].columns:
            # Known nodes and hyperedges keep their old values, but a new row has none to fall back on.
            has_new_rows = level == "incidence" or (level == "hyperedge" and self.options.members)
            if has_new_rows and not table.free_form and name not in self.options.ignore:
                table.require(name, f"a feature of the run; --ignore {name!r} leaves it blank")
            if heading := table.find(name):
                trained[heading] = name
            else:
                self.warnings.append(f"{table.source} lacks the feature {name!r}, so it is blank for new {level}s.")
        return trained

    def _request(self, level: Level, heading: str, feature: str | None) -> Request:
        """`feature` is the run's name for the column, if the run uses it."""
        table, options = self.tables[level], self.options
        request = Request(table.holding(heading), heading, options)
        if options.like is None or feature is None:
            if heading in self._named(table, "text"):
                return request._replace(kind="text")
            return request._replace(kind="categories") if heading in self._named(table, "categorical") else request
        column = options.like[level].columns[feature]
        return request._replace(
            kind=kind_of(column),
            spelling=options.spellings.get(level, {}).get(feature),
            unit=options.spellings.get(f"{level} units", {}).get(feature),
            semicolons=options.semicolons.get(level, {}).get(feature),
            width=column.shape[-1] if isinstance(column, np.ndarray) else None,
        )

    def _read(self, request: Request, reason: str | None, is_wanted: bool) -> tuple[Values, str | None]:
        """A column, and the reason to leave it out if there is one. Such a column loses none of its cells."""
        try:
            values = read_values(request)
            if not (reason and values.has_odd_cells):
                return values, reason
        except UnreadableError as error:
            cause = str(error).rstrip(".")
            if is_wanted and not reason:
                self._faults.append(
                    f"Cannot use {request.name!r}: {cause}. To go on without it, pass --ignore {request.name!r}."
                )
            reason = reason or cause
        return read_values(request._replace(kind="categories")), reason

    def _as_codes_if_named_so(self, name: str, column: Column) -> Column:
        if isinstance(column, Categorical) or kind_of(column) != "numbers" or not is_named_as_code(name):
            return column
        if (codes := as_codes(column)) is None:
            return column
        self.notes.append(f"Read {name!r} as categories, since it is named like a code. Pass --keep for numbers.")
        return codes

    def _record(self, level: Level, name: str, values: Values, semicolons: bool | None) -> None:
        if semicolons is not None:
            self.semicolons.setdefault(level, {})[name] = semicolons
        if values.unit:
            self.spellings.setdefault(f"{level} units", {})[name] = values.unit
            how = "as fractions, so 5% is 0.05" if values.unit == "%" else f"as numbers in {values.unit!r}"
            self.notes.append(f"Read {name!r} {how}.")
        if values.spelling:
            self.spellings.setdefault(level, {})[name] = values.spelling
            if kind_of(values.column) == "tags":
                self.notes.append(f"Read {name!r} as lists with {values.spelling!r} between their tags.")
            elif spelled := _SPELLED.get(values.spelling, f"as {values.spelling!r}"):
                self.notes.append(f"Read {name!r} {spelled}.")


def _as_kind(column: Column, kind: TextKind) -> Categorical:
    assert isinstance(column, Categorical)
    return Categorical(column.codes, column.category_source, kind)


def _role_notes(level: Level, features: Mapping[str, Column], left_out: Mapping[Verdict, list[str]]) -> Iterator[str]:
    for kind in ("numbers", "dates", "categories", "text", "tags", "vectors"):
        if names := [name for name, column in features.items() if kind_of(column) == kind]:
            yield f"{level.capitalize()} features, as {kind}: {listing(names, 30)}."
    for verdict, names in left_out.items():
        advice = " Pass --keep to use it." if verdict.is_debatable else ""
        yield f"Left out of the {level} features, {listing(names, 30)}: {verdict.reason}.{advice}"
