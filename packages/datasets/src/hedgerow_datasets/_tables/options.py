"""The options of every format that is made of tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow import LEVELS, SIDES, HedgerowError, IncidenceStore, Level, Side, Table, suggest

LABEL_OPTIONS: Mapping[Level, str] = {"node": "node_label", "hyperedge": "hyperedge_label", "incidence": "label"}
# The sides whose ids name an item of each level.
KEYED_BY: Mapping[Level, tuple[Side, ...]] = {"node": ("node",), "hyperedge": ("hyperedge",), "incidence": SIDES}
FILE_OPTIONS = ("members", "member_separator", "encoding", "delimiter", "skip_rows", "sheet")
# The options that a store hands on to new data, with their types. None of them may name a file.
REMEMBERED: Mapping[str, Any] = {
    **dict.fromkeys((*FILE_OPTIONS, "decimal", "date_format", "split_column"), str),
    "skip_rows": int,
    "sheet": str | int,
    "unlabelled": [str],
}


def flag(option: str) -> str:
    """An option as the command line spells it."""
    return "--" + option.replace("_", "-")


def _names(names: str | float | Iterable[str | float]) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | int | float) else tuple(map(str, names))


def _name(name: str | int | None) -> str | None:
    return None if name is None else str(name)


def _sources(sources: Any) -> tuple[Any, ...]:
    return tuple(sources) if isinstance(sources, list | tuple) else (sources,)


def _delimiter(text: str | None) -> str | None:
    return "\t" if text in ("tab", r"\t") else text


@attrs.frozen(kw_only=True, eq=False)
class Options:
    """What the user said about the tables. docs/data.md explains each option.

    Attributes:
        like: The tables of the store that a run was trained on, without their rows.
        spellings: How that store's columns wrote their numbers and dates, by level and column.
        semicolons: For each of its features that was read from a text file, whether that file had semicolons.
        inherited: The options that come from that store. A label or split column among them may be absent.
    """

    hyperedge: tuple[str, ...] = attrs.field(default=(), converter=_names)
    node: tuple[str, ...] = attrs.field(default=(), converter=_names)
    members: str | None = attrs.field(default=None, converter=_name)
    member_separator: str | None = None
    label: str | None = attrs.field(default=None, converter=_name)
    nodes: tuple[Any, ...] = attrs.field(default=(), converter=_sources)
    hyperedges: tuple[Any, ...] = attrs.field(default=(), converter=_sources)
    node_label: str | None = attrs.field(default=None, converter=_name)
    hyperedge_label: str | None = attrs.field(default=None, converter=_name)
    node_features: Any = None
    hyperedge_features: Any = None
    split_column: str | None = attrs.field(default=None, converter=_name)
    keep: tuple[str, ...] = attrs.field(default=(), converter=_names)
    ignore: tuple[str, ...] = attrs.field(default=(), converter=_names)
    categorical: tuple[str, ...] = attrs.field(default=(), converter=_names)
    text: tuple[str, ...] = attrs.field(default=(), converter=_names)
    unlabelled: tuple[str, ...] = attrs.field(default=(), converter=_names)
    relations: Mapping[str, Any] = attrs.field(factory=dict)
    encoding: str | None = None
    delimiter: str | None = attrs.field(default=None, converter=_delimiter)
    decimal: str | None = None
    date_format: str | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None

    like: Mapping[Level, Table] | None = None
    spellings: Mapping[str, Mapping[str, str]] = attrs.field(factory=dict)
    semicolons: Mapping[str, Mapping[str, bool]] = attrs.field(factory=dict)
    inherited: frozenset[str] = frozenset()

    def __attrs_post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise HedgerowError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise HedgerowError(f"--delimiter must be one character, or 'tab', not {self.delimiter!r}.")
        if self.member_separator == "":
            raise HedgerowError("--member-separator is empty. Give the text that stands between members.")
        if self.skip_rows is not None and not (isinstance(self.skip_rows, int) and self.skip_rows >= 0):
            raise HedgerowError(f"--skip-rows must be a whole number from 0 up, not {self.skip_rows!r}.")
        if both := set(self.keep) & set(self.ignore):
            raise HedgerowError(f"Both --keep and --ignore name {min(both)!r}. Remove one of them.")

    @classmethod
    def of(cls, given: Mapping[str, Any], like: IncidenceStore | None, without: Iterable[str] = ()) -> Options:
        """The given options over those that `like` was read with. `without` lists any that do not apply."""
        known = attrs.fields_dict(cls).keys() - {"like", "spellings", "semicolons", "inherited", *without}
        given = {key: value for key, value in given.items() if not (isinstance(value, list | tuple) and not value)}
        if unknown := given.keys() - known:
            option = min(unknown)
            raise HedgerowError(f"This format has no option {option!r}. {suggest(option, known)}")
        if like is None:
            return cls(**given)
        tables = {level: like.gather(level, np.zeros(0, np.int64)) for level in LEVELS}
        reading = like.metadata.get("reading", {})
        roles: dict[str, Any] = {
            **{key: value for key, value in reading.get("options", {}).items() if key in REMEMBERED},
            **{side: list(tables[side].ids) for side in SIDES},
            **{LABEL_OPTIONS[level]: tables[level].label_name for level in like.labelled_levels()},
        }
        inherited = {key: value for key, value in roles.items() if key in known and key not in given}
        return cls(
            **inherited,
            **given,
            like=tables,
            spellings=reading.get("spellings", {}),
            semicolons=reading.get("semicolons", {}),
            inherited=frozenset(inherited),
        )

    def keys(self, side: Side) -> tuple[str, ...]:
        """The columns that name a node or a hyperedge. The members in a cell are named after their column."""
        if side == "node":
            return self.node or (self.members or "node",)
        return self.hyperedge or ("hyperedge",)

    def main_keys(self) -> tuple[str, ...]:
        """The columns that the main table's header must name."""
        if self.members:
            return (*self.hyperedge, self.members)
        return (*self.keys("hyperedge"), *self.keys("node"))

    def side_tables(self, side: Side) -> tuple[Any, ...]:
        return self.nodes if side == "node" else self.hyperedges

    def features(self, side: Side) -> Any:
        return self.node_features if side == "node" else self.hyperedge_features

    def given(self, option: str) -> Any:
        """An option's value if it was given for this data. The run's own may not suit another file."""
        return None if option in self.inherited else getattr(self, option)

    def to_remember(self) -> dict[str, Any]:
        values = {option: getattr(self, option) for option in REMEMBERED} | {"unlabelled": [*self.unlabelled] or None}
        return {option: value for option, value in values.items() if value is not None}
