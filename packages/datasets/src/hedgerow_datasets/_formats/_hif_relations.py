"""Other relations in HIF: edges with two attributes that name their relation, and their id in it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hedgerow import IncidenceStore, Relations, kind_of

from ._json import Record, id_text

_TYPE, _NAME = "hedgerow:relation", "hedgerow:id"


def add_relations(content: Record, store: IncidenceStore, node_ids: Sequence[Any]) -> None:
    """Extend the HIF of a store's main part. Nodes that only relations name stay undeclared, which marks them."""
    relations = Relations(store)
    nodes = dict(
        zip(np.flatnonzero(relations.is_main("node")), (node["node"] for node in content["nodes"]), strict=True)
    )
    taken = {id_text(edge["edge"]) for edge in content["edges"]}
    rows = np.flatnonzero(~relations.is_main("incidence"))
    keys, names = (column[store.index("hyperedge")[rows]].texts() for column in (relations.types, relations.names))
    columns = [name.removeprefix(Relations.TIME) for name in relations.marks("incidence")]
    times = {column: (relations.times(column), _is_dated(store, column)) for column in columns}
    edges: dict[tuple[str, str], str] = {}
    for row, key, name, node in zip(rows, keys, names, store.index("node")[rows], strict=True):
        if (key, name) not in edges:
            edge = f"{key}={name}"
            while edge in taken:
                edge += "'"
            taken.add(edge)
            edges[key, name] = edge
            content["edges"].append({"edge": edge, "attrs": {_TYPE: key, _NAME: name}})
        record = {"edge": edges[key, name], "node": nodes.get(node, node_ids[node])}
        dated = {column: _written(x[row], is_dated) for column, (x, is_dated) in times.items() if x[row] != -np.inf}
        content["incidences"].append(record | ({"attrs": dated} if dated else {}))


def _is_dated(store: IncidenceStore, column: str) -> bool:
    tables = store.table("hyperedge"), store.table("incidence")
    found = (columns.get(column) for table in tables for columns in (table.columns, table.attributes))
    return any(values is not None and kind_of(values) == "dates" for values in found)


def _written(time: float, is_dated: bool) -> str | float | None:
    if np.isnan(time):
        return None
    return str(np.datetime_as_string(np.datetime64(round(time * 1e6), "us"), unit="auto")) if is_dated else float(time)


def split_off_relations(content: Record, options: Mapping[str, Any]) -> tuple[Record, Mapping[str, Any]]:
    """The HIF of the main part, and the options with a table for each relation that it held."""
    marked = {
        id_text(edge["edge"]): edge["attrs"] for edge in content.get("edges", ()) if _TYPE in edge.get("attrs", ())
    }
    if not marked:
        return content, options
    main, rows = [], defaultdict(list)
    for record in content["incidences"]:
        if marks := marked.get(edge := id_text(record["edge"])):
            key = str(marks[_TYPE])
            rows[key].append({**record.get("attrs", {}), key: marks.get(_NAME, edge), "node": id_text(record["node"])})
        else:
            main.append(record)
    edges = [edge for edge in content["edges"] if id_text(edge["edge"]) not in marked]
    tables = {key: pd.DataFrame(records) for key, records in rows.items()}
    relations = {**tables, **options.get("relations", {})}
    return {**content, "edges": edges, "incidences": main}, {**options, "relations": relations}
