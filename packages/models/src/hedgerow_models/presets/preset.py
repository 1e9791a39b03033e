"""A preset as a table, and how it is read for some data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import attrs

import hedgerow
from hedgerow import IncidenceStore, Level

Flat: TypeAlias = dict[str, Any]


@attrs.frozen
class Preset:
    """Called with a store and a level, it gives settings. Each attribute overrides those before it.

    Attributes:
        settings: For any data.
        if_featureless: The transforms that come first if nodes have no features.
        if_installed: The transforms that are left out if no plugin provides them.
        by_dataset: For named datasets. A user's own data is none of them, whatever it is called.
        by_level: For labels at some levels.
        on_hyperchains: For Hyperchains, together with a layer for each hyperedge of a chain.
        rule: Gives the settings that depend on the data's sizes.
        for_incidences: Takes the place of all this for incidence labels.
    """

    settings: Flat
    if_featureless: tuple[str, ...] = ("node-identity", "sizes")
    if_installed: tuple[str, ...] = ()
    by_dataset: Mapping[str, Flat] = attrs.field(factory=dict)
    by_level: Mapping[Level, Flat] = attrs.field(factory=dict)
    on_hyperchains: Flat | None = None
    rule: Callable[[Flat, IncidenceStore, Level], Flat] | None = None
    for_incidences: Preset | None = None

    def __call__(self, store: IncidenceStore, level: Level) -> Flat:
        if level == "incidence" and self.for_incidences:
            return self.for_incidences(store, level)
        settings = dict(self.settings)
        if "transforms" in settings:
            settings["transforms"] = self._transforms(store)
        settings |= self.by_dataset.get(store.metadata.get("dataset", ""), {})
        settings |= self.by_level.get(level, {})
        if self.on_hyperchains and "chain_length" in store.metadata:
            settings |= {"layers": store.metadata["chain_length"], **self.on_hyperchains}
        if self.rule:
            settings |= self.rule(settings, store, level)
        return settings

    def _transforms(self, store: IncidenceStore) -> tuple[str, ...]:
        first = () if stores_node_features(store) or made_node_width(store) else self.if_featureless
        missing = [name for name in self.if_installed if name not in hedgerow.plugins("transforms")]
        return *first, *(name for name in self.settings["transforms"] if name not in missing)


def stores_node_features(store: IncidenceStore) -> bool:
    nodes = store.table("node")
    return nodes.features is not None or bool(nodes.columns)


def made_node_width(store: IncidenceStore) -> int:
    """How many node features the dataset's own transforms make, which are not in the store."""
    names = [name for name in store.metadata.get("transforms", ()) if name in hedgerow.plugins("transforms")]
    return sum(getattr(hedgerow.find("transforms", name), "node_width", 0) for name in names)
