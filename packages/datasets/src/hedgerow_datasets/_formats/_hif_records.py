"""Between HIF's records and tables. hif_schema.json is the standard's own (MIT, see hif_schema.LICENSE)."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow import LEVELS, SIDES, Categorical, Column, HedgerowError, IncidenceStore, Level, Relations, Side, is_blank

from .._json_text import to_json
from .._tables.export import PRIVATE_PREFIX, named_columns, python_values, warn_of_lost_features
from .._tables.options import KEYED_BY
from ._hif_relations import add_relations, split_off_relations
from ._json import Record, from_records, id_text, load_json

_SECTIONS: Mapping[Level, str] = {"node": "nodes", "hyperedge": "edges", "incidence": "incidences"}
_ID_FIELDS: Mapping[Side, str] = {"hyperedge": "edge", "node": "node"}
_OWN_FIELDS = ("weight", "direction")
# Columns cannot tell 1 from "1", or null from absent. Each item's record is kept, so that export is exact.
_ORIGINAL = f"{PRIVATE_PREFIX}hif"


def read_hif(path: Path, like: IncidenceStore | None, options: Mapping[str, Any]) -> IncidenceStore:
    content = load_json(path)
    _validate(path, content)
    return from_hif(path, content, like, options)


def from_hif(path: Path, content: Record, like: IncidenceStore | None, options: Mapping[str, Any]) -> IncidenceStore:
    """The hypergraph of some content that is known to be valid HIF."""
    content, options = split_off_relations(content, options)
    records: dict[Level, list[Record]] = {"incidence": content["incidences"]}
    notes = []
    for side in SIDES:
        declared = content.get(_SECTIONS[side], [])
        records[side] = _merge_declarations(declared, _ID_FIELDS[side])
        if repeats := len(declared) - len(records[side]):
            notes.append(f"Merged {repeats} repeated declarations of {side}s. Where they differ, the last holds.")
        spelled = {record[_ID_FIELDS[side]] for record in (*declared, *records["incidence"])}
        if len(set(map(id_text, spelled))) < len(spelled):
            notes.append(f"Ids are text, so {side}s such as 1 and '1' are the same one.")
    ids = {level: _id_columns(level, records[level]) for level in LEVELS}
    attributes = {level: [_flatten(record) for record in records[level]] for level in LEVELS}
    hif = {key: content[key] for key in ("network-type", "metadata") if key in content}
    graph = from_records(path, ids, attributes, like, options, notes=notes, hif=hif)
    for level in LEVELS:
        table = graph.table(level)
        originals: Any = [*map(json.dumps, records[level]), *[None] * (table.count - len(records[level]))]
        graph = graph.replace(level, attributes={**table.attributes, _ORIGINAL: Categorical.of(originals)})
    return graph


def _id_columns(level: Level, records: list[Record]) -> dict[Side, list[str]]:
    fields = {side: field for side, field in _ID_FIELDS.items() if side in KEYED_BY[level]}
    return {side: [id_text(record[field]) for record in records] for side, field in fields.items()}


def write_hif(whole: IncidenceStore, path: Path) -> None:
    store = Relations(whole).main_part()
    content = dict(store.metadata.get("hif", {}))
    ids = {side: _ids(store, side) for side in SIDES}
    for level in LEVELS:
        rows = {side: store.index(side) for side in SIDES} if level == "incidence" else {level: slice(None)}
        keys = {field: ids[side][rows[side]].tolist() for side, field in _ID_FIELDS.items() if side in rows}
        content[_SECTIONS[level]] = list(_records(store, level, keys))
    _declare_as_used(content, store)
    add_relations(content, whole, _ids(whole, "node"))
    is_directed = content["incidences"] and all("direction" in record for record in content["incidences"])
    content = {"network-type": "directed" if is_directed else "undirected", **content}
    _validate(path, content)
    with path.open("w", encoding="utf-8") as file:
        file.write(to_json(content))
    warn_of_lost_features(store, path)


def _declare_as_used(content: Record, store: IncidenceStore) -> None:
    """Declare an item that its file did not by the id that its incidences have, or 1 and "1" would be two."""
    for side, field in _ID_FIELDS.items():
        declarations = content[_SECTIONS[side]]
        was_declared = [original is not None for original in _originals(store, side)]
        for item, incidence in zip(store.index(side).tolist(), content["incidences"], strict=True):
            if not was_declared[item]:
                declarations[item][field] = incidence[field]


def _originals(store: IncidenceStore, level: Level) -> list[str | None]:
    originals = store.table(level).attributes.get(_ORIGINAL)
    return list(originals.texts()) if isinstance(originals, Categorical) else [None] * store.count(level)


def _validate(path: Path, content: Any) -> None:
    """Records of one shape pass or fail together, so only the first of each is checked, which is far faster."""
    import jsonschema

    sample = content
    positions: dict[str, list[int]] = {}
    for section in _SECTIONS.values():
        if isinstance(content, dict) and isinstance(records := content.get(section), list):
            first: dict[object, int] = {}
            for position, record in enumerate(records):
                first.setdefault(_shape(record), position)
            positions[section] = list(first.values())
            sample = {**sample, section: [records[position] for position in positions[section]]}
    schema = json.loads(files(__package__).joinpath("hif_schema.json").read_text())
    error = next(jsonschema.Draft7Validator(schema).iter_errors(sample), None)
    if error is None:
        return
    steps = list(error.absolute_path)
    if len(steps) > 1:
        steps[1] = positions[str(steps[0])][int(steps[1])]
    raise HedgerowError(
        f"{path} is not valid HIF: at {'/'.join(map(str, steps)) or 'the top level'}, "
        f"{textwrap.shorten(error.message, 200)}. Correct it to match the HIF schema."
    )


def _shape(record: Any) -> object:
    if not isinstance(record, dict):
        return type(record)
    return tuple(
        (key, repr(value) if key == "direction" else type(value), isinstance(value, float) and value.is_integer())
        for key, value in record.items()
    )


def _merge_declarations(records: list[Record], field: str) -> list[Record]:
    merged: dict[str, Record] = {}
    for record in records:
        earlier = merged.get(key := id_text(record[field]), {})
        merged[key] = earlier | record
        if "attrs" in earlier:
            merged[key]["attrs"] = earlier["attrs"] | record.get("attrs", {})
    return list(merged.values())


def _flatten(record: Record) -> Record:
    own = {field: record[field] for field in _OWN_FIELDS if field in record}
    return own | {f"attrs.{name}" if name in own else name: value for name, value in record.get("attrs", {}).items()}


def _ids(store: IncidenceStore, side: Side) -> Any:
    """HIF has one id for an item, so a key of several columns becomes a JSON list."""
    parts = list(store.ids(side).values())
    if len(parts) == 1:
        return parts[0]
    return np.array([json.dumps(key, ensure_ascii=False) for key in zip(*parts, strict=True)], object)


def _records(store: IncidenceStore, level: Level, keys: Mapping[str, list[str]]) -> Iterator[Record]:
    columns = {name: _json_values(column) for name, column in named_columns(store.table(level))}
    for name in columns.keys() & store.metadata.get("list_columns", ()):
        columns[name] = list(map(_unpacked, columns[name]))
    for row, original in enumerate(_originals(store, level)):
        record = json.loads(original) if original else {}
        for field, texts in keys.items():
            if id_text(record.get(field, "")) != texts[row] or field not in record:
                record[field] = texts[row]
        held = {name.strip().casefold() for key in _flatten(record) for name in (key, f"attrs.{key}")}
        for name, values in columns.items():
            if (value := values[row]) is None or name.casefold() in held:
                continue
            is_weight = name == "weight" and isinstance(value, int | float)
            if is_weight or (name == "direction" and level == "incidence" and value in ("head", "tail")):
                record[name] = value
            else:
                record.setdefault("attrs", {})[name] = value
        yield record


def _unpacked(value: Any) -> Any:
    """A list or a record, from the text that a column holds for it."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _json_values(column: Column) -> list[Any]:
    if isinstance(column, Categorical):
        return python_values(column)
    if column.ndim == 2:
        column = column.astype(str).astype(float)  # Or 0.1 would be written as 0.10000000149011612.
    values = np.datetime_as_string(column, unit="auto") if column.dtype.kind == "M" else column
    return [None if blank else value for blank, value in zip(is_blank(column), values.tolist(), strict=True)]
