"""The JSON of the XGI library and its data collection."""

import mmap
from pathlib import Path
from typing import Any

from hedgerow import Format, HedgerowError, IncidenceStore


class Xgi(Format):
    """XGI's JSON: members under "edge-dict", attributes under "node-data" and "edge-data"."""

    def recognises(self, source: Any) -> bool:
        if not (isinstance(source, Path) and source.suffix.lower() == ".json" and source.is_file()):
            return False
        try:
            with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return content.find(b'"edge-dict"') >= 0
        except (OSError, ValueError):
            return False

    def read(self, source: Path, *, like: IncidenceStore | None = None, **options: Any) -> IncidenceStore:
        from ._hif_records import from_hif
        from ._json import load_json

        return from_hif(source, _as_hif(source, load_json(source)), like, options)


def _as_hif(path: Path, content: Any) -> dict[str, Any]:
    """Every id becomes text, as those that are keys must be."""
    from ._json import id_text

    members = _section(path, content, "edge-dict", list)
    nodes, edges = (_section(path, content, name, dict) for name in ("node-data", "edge-data"))
    return {
        **({"network-type": "asc"} if content.get("type") in ("simplicialcomplex", "simplicial-complex") else {}),
        "metadata": _section(path, content, "hypergraph-data", object),
        "nodes": [{"node": key, "attrs": attributes} for key, attributes in nodes.items()],
        "edges": [{"edge": key, "attrs": edges.get(key, {})} for key in {**members, **edges}],
        "incidences": [
            {"edge": key, "node": id_text(node), **fields}
            for key, group in members.items()
            for part, fields in _by_direction(group)
            for node in part
        ],
    }


def _by_direction(group: list[Any]) -> list[tuple[list[Any], dict[str, str]]]:
    """A directed hyperedge is a list of two lists."""
    if len(group) == 2 and all(isinstance(part, list) for part in group):
        return [(group[0], {"direction": "tail"}), (group[1], {"direction": "head"})]
    return [(group, {})]


def _section(path: Path, content: Any, name: str, kind: type) -> dict[str, Any]:
    section = content.get(name, None if name == "edge-dict" else {}) if isinstance(content, dict) else None
    if not isinstance(section, dict) or not all(isinstance(value, kind) for value in section.values()):
        raise HedgerowError(f"{path} is not XGI JSON: {name!r} must map each id to a {kind.__name__}. Export it again.")
    return section
