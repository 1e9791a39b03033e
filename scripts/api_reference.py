"""Print docs/api.md from the public names and their docstrings."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import hedgerow

HEADER = """# Python API

Everything here is an attribute of `hedgerow`. Each entry gives the first sentence of its docstring, and
`help(hedgerow.NAME)` gives the rest. `scripts/api_reference.py` writes this page.
The layers of `hedgerow_exchangers` are in [Layers](layers.md), and the converters of `hedgerow_datasets` in
[Formats](formats.md).
"""
# The modules that each section lists, in order.
SECTIONS = {
    "Training and runs": ("_training.train", "_runs.", "_tasks.scores", "_training.", "_base.launch"),
    "Experiments": ("_lab.",),
    "Plugins": ("_base.plugins", "_data.transform", "_nn.step_transform", "_tasks.", "_data.new_data", "testing"),
    "Data": ("_data.formats", "_data.describe", "_data.store", "_data.table", "_data."),
    "Models and batches": ("_nn.", "_fitted.", "_sampling.", "_base.settings"),
    "Files and errors": ("_base.",),
}


def entry(name: str, thing: Any, indent: str = "") -> str:
    call = ""
    if inspect.isfunction(thing):
        bare = [
            parameter.replace(annotation=parameter.empty)
            for parameter in inspect.signature(thing).parameters.values()
            if parameter.name not in ("self", "cls")
        ]
        call = re.sub(r"<class '(.*?)'>", r"\1", str(inspect.Signature(bare)))
    summary = " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split()).split(". ")[0].rstrip(".")
    return f"{indent}- `{name}{call}`{f': {summary}.' if summary else ''}"


def entries(name: str, thing: Any) -> Iterator[str]:
    yield entry(name, thing)
    for member_name, member in vars(thing).items() if inspect.isclass(thing) else ():
        function = getattr(member, "__func__", member)
        is_method = inspect.isfunction(function) and (function.__doc__ or not issubclass(thing, hedgerow.Hypergraph))
        if not member_name.startswith("_") and (is_method or isinstance(member, property)):
            yield entry(member_name, function, "  ")


def page() -> str:
    public = {name: getattr(hedgerow, name) for name in dir(hedgerow)}
    for module in ("figures", "testing"):
        public |= {f"{module}.{name}": getattr(public[module], name) for name in public[module].__all__}
    things = {
        name: thing
        for name, thing in sorted(public.items())
        if (inspect.isclass(thing) or inspect.isfunction(thing)) and thing.__module__.startswith("hedgerow.")
    }
    lines = [HEADER]
    for title, modules in SECTIONS.items():
        lines.append(f"## {title}\n")
        for module in modules:
            for name in [name for name, thing in things.items() if is_in(thing, module)]:
                lines += entries(name, things.pop(name))
        lines.append("")
    assert not things, f"No section lists {', '.join(things)}."
    others = sorted(name for name, thing in public.items() if f"- `{name}" not in "".join(lines) and "." not in name)
    return "\n".join([*lines, "## Constants and types\n", ", ".join(f"`{name}`" for name in others), ""])


def is_in(thing: Any, module: str) -> bool:
    own = thing.__module__.removeprefix("hedgerow.")
    return bool(own.startswith(module) if module.endswith(".") else own == module)


if __name__ == "__main__":
    print(page(), end="")
