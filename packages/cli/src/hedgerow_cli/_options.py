"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import hedgerow

DATA_HELP = "A dataset's name, a store, or any readable file or folder."
Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is already at --out.")]
Device = Annotated[str | None, typer.Option(metavar="NAME", help="cpu, cuda, cuda:1 and so on. By default, the best.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Verbatim = Annotated[
    bool, typer.Option("--verbatim", help="Write CSV and TSV cells exactly, even those that a spreadsheet would run.")
]

DataOptions = dict[str, Any]

# Each keyword of `hedgerow.load`: its type, what its value stands for, and its help.
_DATA_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "format": (str, "NAME", "The format, where the data does not show it."),
    "hyperedge": (list[str], "COLUMN", "The hyperedge's id. Repeat it for a key of several columns."),
    "node": (list[str], "COLUMN", "The node's id. Repeat it for a key of several columns."),
    "members": (str, "COLUMN", "The members, in a table with one row per hyperedge."),
    "member_separator": (str, "TEXT", "What stands between the members in that column."),
    "label": (str, "COLUMN", "The label of each membership. A blank means unlabelled."),
    "nodes": (list[str], "FILE", "A table with one row per node. Repeatable."),
    "hyperedges": (list[str], "FILE", "A table with one row per hyperedge. Repeatable."),
    "node_label": (str, "COLUMN", "The label in the --nodes table."),
    "hyperedge_label": (str, "COLUMN", "The label in the --hyperedges table."),
    "node_features": (str, "FILE", "An array of node features: .npy, or .npz with ids."),
    "hyperedge_features": (str, "FILE", "An array of hyperedge features: .npy, or .npz with ids."),
    "split_column": (str, "COLUMN", "A column that says train, valid or test."),
    "keep": (list[str], "COLUMN", "Use a column that would be left out. Repeatable."),
    "ignore": (list[str], "COLUMN", "Leave a column out of the features. Repeatable."),
    "categorical": (list[str], "COLUMN", "Read a column as categories. Repeatable."),
    "encoding": (str, "NAME", "The text encoding, if it is not UTF-8."),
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


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the data options. It gets them together as `data_options`, ready for `hedgerow.load`."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        options = {name: arguments.pop(name) for name in _DATA_OPTIONS}
        for name in ("nodes", "hyperedges"):  # A plugin's format may take only one.
            if len(options[name] or ()) == 1:
                [options[name]] = options[name]
        for key, value in assignments("--option", options.pop("option")).items():
            if options.get(key):
                raise hedgerow.HedgerowError(f"Both --option and --{key.replace('_', '-')} set {key}. Keep one.")
            options[key] = value
        command(**arguments, data_options=options)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "data_options"]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(f"--{name.replace('_', '-')}", metavar=value, help=text)],
        )
        for name, (kind, value, text) in _DATA_OPTIONS.items()
    ]
    vars(gathering)["__signature__"] = inspect.Signature([*own, *shared])
    return gathering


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
