"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import hedgerow

DATA_HELP = "A dataset's name, a store, or any readable file or folder. Several files are read as one table."
Data = Annotated[list[str], typer.Argument(metavar="DATA", help=DATA_HELP)]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is already at --out.")]
Device = Annotated[str | None, typer.Option(metavar="NAME", help="cpu, cuda, cuda:1 and so on. By default, the best.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Verbatim = Annotated[
    bool, typer.Option("--verbatim", help="Write CSV and TSV cells exactly, even those that a spreadsheet would run.")
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")]
Settings = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")]

# The values of a group of options, by keyword. Those that were not given are None.
Keywords = dict[str, Any]
_Command = Callable[..., None]
# For each keyword: its type, what its value stands for, and its help.
_OptionTable = dict[str, tuple[Any, str, str]]

_SETTING_OPTIONS: _OptionTable = {
    "model": (str, "NAME", "The model. By default, hmp."),
    "preset": (str, "NAME", "The settings to start from."),
    "exchanger": (str, "NAME", "How members exchange messages."),
    "task": (str, "NAME", "A level, regression, multi-label, hyperedge-prediction or a task's name."),
    "seed": (int, "N", "Fixes the split and the weights."),
    "epochs": (int, "N", "The most epochs to run."),
    "split": (str, "METHOD", "given, random, stratified, column:NAME, time:NAME or group:NAME."),
    "time": (str, "COLUMN", "The clock: each hyperedge sees only earlier ones. By default the first date, or none."),
    "refresh": (str, "LENGTH", "How often labels arrive, such as 7d. By default, 20 times in the test part."),
    "batch_size": (int, "N", "Sample around N hyperedges or nodes a step. 0 is the full batch. By default, by memory."),
}
_DATA_OPTIONS: _OptionTable = {
    "format": (str, "NAME", "The format, where the data does not show it."),
    "hyperedge": (list[str], "COLUMN", "The hyperedge's id. Repeat it for a key of several columns."),
    "node": (list[str], "COLUMN", "The node's id. Repeat it for a key of several columns."),
    "members": (str, "COLUMN", "The members, in a table with one row per hyperedge."),
    "member_separator": (str, "TEXT", "What stands between the members in that column."),
    "label": (str, "COLUMN", "The label of each membership. A blank means unlabelled."),
    "nodes": (list[str], "FILE", "A table with one row per node, or BOOK.xlsx#SHEET. Repeatable."),
    "hyperedges": (list[str], "FILE", "A table with one row per hyperedge, or BOOK.xlsx#SHEET. Repeatable."),
    "node_label": (str, "COLUMN", "The label in the --nodes table."),
    "hyperedge_label": (str, "COLUMN", "The label in the --hyperedges table."),
    "node_features": (str, "FILE", "An array of node features: .npy, or .npz with ids."),
    "hyperedge_features": (str, "FILE", "An array of hyperedge features: .npy, or .npz with ids."),
    "split_column": (str, "COLUMN", "A column that says train, valid or test."),
    "keep": (list[str], "COLUMN", "Use a column that would be left out. Repeatable."),
    "ignore": (list[str], "COLUMN", "Leave a column out of the features. Repeatable."),
    "categorical": (list[str], "COLUMN", "Read a column as categories. Repeatable."),
    "text": (list[str], "COLUMN", "Read a column as free text. Repeatable."),
    "unlabelled": (list[str], "VALUE", "A label that means that there is none, such as NA. Repeatable."),
    "relation": (list[str], "KEY=TABLE", "More memberships of the same nodes, whose hyperedge is KEY. Repeatable."),
    "encoding": (str, "NAME", "The text encoding, if it is not UTF-8 or UTF-16."),
    "delimiter": (str, "CHAR", "What stands between the cells of a text table."),
    "decimal": (str, "CHAR", "The decimal mark."),
    "date_format": (str, "FORMAT", "How dates are written, such as %d/%m/%Y."),
    "skip_rows": (int, "N", "The number of rows above the header."),
    "sheet": (str, "NAME", "The sheet of a workbook."),
    "option": (list[str], "KEY=VALUE", "An option of a dataset or of a plugin's format. Repeatable."),
}


class RefusingRepeats(TyperGroup):
    """Commands that refuse a second value for an option that takes one. Typer would keep the last in silence."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None:
            lenient = command.context_class(command, parent=ctx, resilient_parsing=True)
            _, _, given = command.make_parser(lenient).parse_args(list(arguments))
            for option in given:
                is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
                if given.count(option) > 1 and not (option.multiple or is_switch):
                    raise hedgerow.HedgerowError(
                        f"{option.opts[0]} is given more than once, and takes one value. Keep one."
                    )
        return name, command, arguments


def as_source(data: list[str] | None) -> str | list[str] | None:
    """The DATA arguments, as `hedgerow.load` takes them."""
    return data[0] if data and len(data) == 1 else data or None


def reads_data(command: _Command) -> _Command:
    """Give a command the data options. It gets them together as `data_options`, ready for `hedgerow.load`."""
    return _with_group(command, "data_options", _DATA_OPTIONS, _for_load)


def overrides_settings(*names: str) -> Callable[[_Command], _Command]:
    """Give a command an option for each of these settings. It gets them together as `overrides`."""
    options = {name: _SETTING_OPTIONS[name] for name in names}
    return lambda command: _with_group(command, "overrides", options, dict)


def _with_group(
    command: _Command, group: str, options: _OptionTable, convert: Callable[[Keywords], Keywords]
) -> _Command:
    """Show Typer the `options` in the place of the command's parameter `group`, which gets their values."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        arguments[group] = convert({name: arguments.pop(name) for name in options})
        command(**arguments)

    own = inspect.signature(command).parameters
    parameters = list(own.values())
    place = list(own).index(group)
    parameters[place : place + 1] = [_parameter(name, *option) for name, option in options.items()]
    vars(gathering)["__signature__"] = inspect.Signature(parameters)
    return gathering


def _parameter(name: str, kind: Any, metavar: str, help: str) -> inspect.Parameter:
    annotation = Annotated[kind | None, typer.Option(_flag(name), metavar=metavar, help=help)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _for_load(options: Keywords) -> Keywords:
    for name in ("nodes", "hyperedges"):  # A plugin's format may take only one.
        if len(options[name] or ()) == 1:
            options[name] = options[name][0]
    options["relations"] = assignments("--relation", options.pop("relation")) or None
    for key, value in assignments("--option", options.pop("option")).items():
        if options.get(key):
            raise hedgerow.HedgerowError(f"Both --option and {_flag(key)} set {key}. Keep one.")
        options[key] = value
    return options


def assignments(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    """The keys and values of a repeated KEY=VALUE option."""
    found: dict[str, str] = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise hedgerow.HedgerowError(f"{flag} takes KEY=VALUE, not {text!r}.")
        key = key.strip()
        if found.setdefault(key, value) != value:
            raise hedgerow.HedgerowError(f"{flag} gives {key} twice, as {found[key]!r} and as {value!r}. Keep one.")
    return found
