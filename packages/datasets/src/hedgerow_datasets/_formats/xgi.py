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
        from ._json import from_records, id_text, load_json

        content = load_json(source)
        members = _section(source, content, "edge-dict", list)
        nodes, edges = (_section(source, content, name, dict) for name in ("node-data", "edge-data"))
        hyperedges = {key: edges.get(key, {}) for key in {**members, **edges}}
        listed = [id_text(node) for group in members.values() for node in group]
        return from_records(
            source,
            {
                "incidence": {"hyperedge": [key for key, group in members.items() for _ in group], "node": listed},
                "node": {"node": list(nodes)},
                "hyperedge": {"hyperedge": list(hyperedges)},
            },
            {"incidence": [{}] * len(listed), "node": list(nodes.values()), "hyperedge": list(hyperedges.values())},
            like,
            options,
            hif={"metadata": _section(source, content, "hypergraph-data", object)},
        )


def _section(path: Path, content: Any, name: str, kind: type) -> dict[str, Any]:
    section = content.get(name, None if name == "edge-dict" else {}) if isinstance(content, dict) else None
    if not isinstance(section, dict) or not all(isinstance(value, kind) for value in section.values()):
        raise HedgerowError(f"{path} is not XGI JSON: {name!r} must map each id to a {kind.__name__}. Export it again.")
    return section
