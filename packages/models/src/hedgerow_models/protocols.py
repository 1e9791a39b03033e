"""What several models' presets share."""

from typing import Any

from hedgerow import IncidenceStore

ALLSET_TRAINING = {"lr": 1e-3, "epochs": 500}
QUICK_TRAINING = {"lr": 3e-3, "epochs": 300, "patience": 100, "schedule": "cosine"}


def dataset_name(store: IncidenceStore) -> str:
    """Which named dataset this is, if any. A user's own data has no published settings, whatever it is called."""
    return str(store.metadata.get("dataset", ""))


def made_node_width(store: IncidenceStore) -> int:
    """How many node features the dataset's own protocol makes, which are not in the store."""
    return 100 if "label-noise" in store.metadata.get("transforms", ()) else 0


def stand_ins(store: IncidenceStore, *structural: str) -> tuple[str, ...]:
    """The transforms that take the place of node features, if the data has none."""
    nodes = store.table("node")
    has_features = nodes.features is not None or nodes.columns or made_node_width(store)
    return () if has_features else ("node-identity", *structural)


def on_hyperchains(store: IncidenceStore, has_heads: bool) -> dict[str, Any]:
    """The baselines' protocol on Hyperchains, with a layer for each hyperedge of a chain. Nothing on other data."""
    if "chain_length" not in store.metadata:
        return {}
    sizes = {"layers": store.metadata["chain_length"], "width": 64, **({"heads": 1} if has_heads else {})}
    return {**sizes, "dropout": 0.0, "input_dropout": 0.0, "epochs": 1_000, "patience": 0}
