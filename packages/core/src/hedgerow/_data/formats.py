"""Reading and writing hypergraphs through the registered formats."""

import glob
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast

from .._base.coerce import typed
from .._base.errors import HedgerowError, suggest
from .._base.files import PathLike, atomic_write
from .._base.plugins import find, install_hint, plugins
from .store import IncidenceStore

if TYPE_CHECKING:
    import pandas as pd


class Format:
    """One way of holding a hypergraph: a kind of file, a folder layout or a Python object.

    Attributes:
        suffixes: The endings of the file names that `save` hands to this format.
        reads_files: False for a format of Python objects, which is never given a path.
        reads_parts: Whether `read` also takes a folder, a wildcard or a list of paths, as the parts of one table.
        verbatim: Set by `save` to have text written exactly, even where a spreadsheet would run it.
    """

    suffixes: ClassVar[tuple[str, ...]] = ()
    reads_files: ClassVar[bool] = True
    reads_parts: ClassVar[bool] = False
    verbatim: bool = False

    def recognises(self, source: Any) -> bool:
        """Whether `source`, an existing `Path` or any Python object, is meant for this format."""
        return isinstance(source, Path) and source.name.lower().endswith(self.suffixes)

    def read(self, source: Any) -> IncidenceStore:
        """Read the source. Keyword parameters that a subclass adds are its options in `load`.

        One called `like` receives the store that a run was trained on, whose column roles new data follows.
        """
        raise HedgerowError(f"{type(self).__name__} cannot be read.")

    def write(self, store: IncidenceStore, path: Path) -> None:
        """Write one file. `save` makes this atomic."""
        raise HedgerowError(f"{type(self).__name__} cannot be written.")

    def write_frame(self, frame: "pd.DataFrame", path: Path) -> None:
        """Write a table of results, such as predictions. `save` makes this atomic."""
        raise HedgerowError(f"{type(self).__name__} cannot hold a table of results.")

    def write_frames(self, frames: "Iterable[pd.DataFrame]", path: Path) -> None:
        """Write a table of results that comes in one or more pieces. Override this to hold only one at a time."""
        import pandas as pd

        self.write_frame(pd.concat(frames, ignore_index=True), path)


def load(
    source: Any, *, format: str | None = None, like: IncidenceStore | None = None, **options: Any
) -> IncidenceStore:
    """Read a named dataset, a file, a folder, several files or a Python object such as a DataFrame.

    Args:
        source: What to read. A wildcard or a list of paths names the parts of one table.
        format: A registered format's name, where the source does not show it.
        like: Read a table with the column roles that this store was read with.
        options: The format's own options, such as the names of a table's columns.
    """
    options = {key: value for key, value in options.items() if value is not None}
    if isinstance(source, IncidenceStore):
        return _call(lambda: source, "A hypergraph that is already loaded", options, like)
    if isinstance(source, str) and source in plugins("datasets") and not _is_readable(Path(source)):
        return _call(find("datasets", source), f"The dataset {source!r}", options, like)
    if isinstance(source, str | os.PathLike) or _is_list_of_paths(source):
        source, name = _locate([source] if isinstance(source, str | os.PathLike) else source, format)
    elif format and not find("formats", format)().recognises(source):
        raise HedgerowError(f"The format {format!r} cannot read a {type(source).__name__}.")
    elif not (name := format or _recognise(source) or ""):
        hint = install_hint("formats") or "Give a path, a DataFrame, sets, a SciPy matrix or a hyperedge_index."
        raise HedgerowError(f"Cannot tell the format of a {type(source).__name__}. {hint}")
    try:
        return _call(find("formats", name)().read, f"The format {name!r}", options, like, source)
    except OSError as error:
        raise HedgerowError(f"Cannot read {error.filename or source}: {error.strerror or error}.") from error


def find_files(name: PathLike) -> list[Path]:
    """The file of that name, or all those in a folder or that a wildcard matches, in the order of their names.

    Hidden files, an office program's locks and marks such as Spark's `_SUCCESS` are passed over.
    """
    path = Path(name).expanduser()
    if path.is_dir():
        inside = (file for file in path.rglob("*") if not any(map(_is_hidden, file.relative_to(path).parts)))
        return sorted(file for file in inside if file.is_file())
    if path.exists():
        return [path]
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207, as the pattern may be absolute
    return list(dict.fromkeys(file for match in matches if not _is_hidden(match.name) for file in find_files(match)))


def save(
    content: "IncidenceStore | pd.DataFrame | Iterable[pd.DataFrame]",
    path: PathLike,
    *,
    format: str | None = None,
    force: bool = False,
    verbatim: bool = False,
) -> None:
    """Write a hypergraph, a table of results or the pieces of one, in the format that the file's name ends with.

    In CSV and TSV, a cell that a spreadsheet would run as a formula gets an apostrophe before it, unless `verbatim`.
    """
    is_store = isinstance(content, IncidenceStore)
    writer = find("formats", format)() if format else _writer_for(Path(path), "write" if is_store else "write_frame")
    writer.verbatim = verbatim
    write = writer.write if is_store else writer.write_frame if hasattr(content, "columns") else writer.write_frames
    with atomic_write(path, force=force) as scratch:
        write(cast(Any, content), scratch)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or (name.startswith("_") and "." not in name and "=" not in name)


def _is_list_of_paths(source: Any) -> bool:
    return isinstance(source, list | tuple) and bool(source) and all(isinstance(x, str | os.PathLike) for x in source)


def _locate(names: Iterable[PathLike], format: str | None) -> tuple[Path | list[Path], str]:
    """One path or several, and the name of their format."""
    paths = [Path(name).expanduser() for name in names]
    for path in paths:
        if not path.exists() and not find_files(path):
            nearest = suggest(str(path), plugins("datasets")) if "." not in path.name else ""
            hint = install_hint("datasets") or nearest
            raise HedgerowError(f"There is no file, folder or dataset called {str(path)!r}. {hint}".strip())
    first = paths[0]
    name = format or (_recognise(first) if first.exists() else None)
    if name is None:
        found = filter(None, map(_recognise, find_files(first)))
        name = next((kind for kind in found if find("formats", kind)().reads_parts or not first.exists()), None)
    if name is None or not find("formats", name)().reads_files:
        problem = f"The format {name!r} is for Python objects, not" if name else "Cannot tell the format of"
        offered = sorted(kind for kind, entry in plugins("formats").items() if entry.factory().reads_files)
        hint = install_hint("formats") or f"Name it with --format: {', '.join(offered)}."
        raise HedgerowError(f"{problem} {first}. {hint}")
    if not find("formats", name)().reads_parts:
        paths = [file for path in paths for file in ([path] if path.exists() else find_files(path))]
        if len(paths) > 1:
            raise HedgerowError(f"The format {name!r} reads one file or folder, not {len(paths):,}. Give only one.")
    return paths[0] if len(paths) == 1 else paths, name


def _recognise(source: Any) -> str | None:
    return next((name for name, entry in plugins("formats").items() if entry.factory().recognises(source)), None)


def _is_readable(path: Path) -> bool:
    return path.exists() and _recognise(path) is not None


def _writer_for(path: Path, method: str) -> Format:
    formats: list[Format] = [entry.factory() for entry in plugins("formats").values()]
    writers = [format for format in formats if getattr(type(format), method) is not getattr(Format, method)]
    for writer in writers:
        if path.name.lower().endswith(writer.suffixes):
            return writer
    endings = ", ".join(suffix for writer in writers for suffix in writer.suffixes)
    raise HedgerowError(f"Cannot write {path}. {install_hint('formats') or f'End the name with: {endings}.'}")


def _call(
    read: Callable[..., IncidenceStore],
    what: str,
    options: Mapping[str, Any],
    like: IncidenceStore | None,
    *source: Any,
) -> IncidenceStore:
    parameters = list(inspect.signature(read).parameters.values())[len(source) :]
    names = {parameter.name for parameter in parameters}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    if like is not None and not takes_any and "ignore" not in names:  # the run itself leaves those columns out
        options = {key: value for key, value in options.items() if key != "ignore"}
    for option in options:
        if option not in names and not takes_any:
            raise HedgerowError(f"{what} has no option {option!r}. {suggest(option, names - {'like'})}".strip())
    # From the command line every option is text.
    plain = {kind.__name__: kind for kind in (int, float, bool)}
    kinds = {p.name: plain.get(getattr(p.annotation, "__name__", p.annotation)) for p in parameters}
    options = {key: typed(key, value, kinds.get(key)) for key, value in options.items()}
    return read(*source, **options, **({"like": like} if "like" in names else {}))
