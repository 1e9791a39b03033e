"""What the JSON formats share: loading within limits, and records as tables."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import pyarrow as pa

from hedgerow import SIDES, HedgerowError, Hypergraph, IncidenceStore, Level, Side

from .._json_text import to_json
from .._tables.assemble import assemble
from .._tables.options import FILE_OPTIONS, Options
from .._tables.raw import RawTable
from .._tables.sources import to_cells

MAX_BYTES = 2 * 2**30
MAX_DEPTH = 100
MAX_ATTRIBUTES = 1000

Record = dict[str, Any]


def load_json(path: Path) -> Any:
    """A file's content, provided that it is neither too large nor too deep. NaN is null."""
    if path.stat().st_size > MAX_BYTES:
        raise HedgerowError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for JSON. Use CSV or Parquet.")
    too_deep = HedgerowError(f"{path} is nested over {MAX_DEPTH} levels deep. Flatten its attributes.")
    try:
        content = json.loads(path.read_bytes(), parse_constant=lambda word: None if word == "NaN" else float(word))
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise HedgerowError(
            f"{path}, line {error.lineno}: this is not JSON, or is cut short ({error.msg}). Export it again."
        ) from error
    except ValueError as error:
        raise HedgerowError(f"{path} is not JSON in UTF-8 ({error}). Export it again.") from error
    layer = [content]
    for _ in range(MAX_DEPTH):
        layer = [inner for outer in layer for inner in _inside(outer) if isinstance(inner, dict | list)]
    if layer:
        raise too_deep
    return content


def _inside(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def id_text(value: Any) -> str:
    """An id as text. JSON's 1.0 is the same id as 1."""
    return str(int(value) if isinstance(value, float) and math.isfinite(value) and value % 1 == 0 else value)


def from_records(
    path: Path,
    ids: Mapping[Level, Mapping[Side, Sequence[str]]],
    records: Mapping[Level, Sequence[Record]],
    like: IncidenceStore | None,
    given: Mapping[str, Any],
    **metadata: Any,
) -> Hypergraph:
    """Each level's attributes are columns, and get their types and roles as those of any table do."""
    options = Options.of(given, like, without=(*FILE_OPTIONS, *SIDES, "nodes", "hyperedges"))
    try:
        tables = {level: _table(path, level, ids[level], records[level]) for level in ids}
    except UnicodeError as error:
        raise HedgerowError(f"{path} holds half of a surrogate pair, which is not text. Export it again.") from error
    graph = assemble(tables["incidence"], {side: [tables[side]] for side in SIDES}, options).in_memory()
    notes = [*graph.metadata["notes"], *metadata.pop("notes", [])]
    return attrs.evolve(graph, metadata={"name": path.name.split(".")[0], **graph.metadata, **metadata, "notes": notes})


def _table(path: Path, level: Level, ids: Mapping[Side, Sequence[str]], records: Sequence[Record]) -> RawTable:
    names = dict.fromkeys(name for record in records for name in record)
    if len(names) > MAX_ATTRIBUTES:
        raise HedgerowError(
            f"The {level}s of {path} have {len(names):,} kinds of attribute, over the limit of "
            f"{MAX_ATTRIBUTES:,}. Gather them under one attribute."
        )
    columns: dict[str, Any] = {side: pa.array(texts, pa.string()) for side, texts in ids.items()}
    for side, texts in ids.items():
        if not all(map(str.strip, texts)):
            raise HedgerowError(f"{path} has a {side} whose id is blank. Give it a name.")
    nested = set()
    for name in names:
        heading = name if name and name not in columns else f"attrs.{name}"
        values = [record.get(name) for record in records]
        if any(isinstance(value, list | dict) for value in values):
            nested.add(heading)
            values = [to_json(value) if isinstance(value, list | dict) else value for value in values]
        columns[heading] = to_cells(values)
    return RawTable(
        str(path), columns, len(records), lambda row: f"{level} {row + 1}", free_form=True, nested=frozenset(nested)
    )
