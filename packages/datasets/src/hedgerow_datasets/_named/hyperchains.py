"""Hyperchains, the generated test of carrying a signal over many hyperedges."""

import numpy as np

from hedgerow import Categorical, HedgerowError, Hypergraph

from .._formats._layout import numbered

_CLASSES = 5


def hyperchains(
    *, length: int = 3, width: int = 1, heterophilic: bool = True, chains: int = 1000, seed: int = 0
) -> Hypergraph:
    """Disjoint chains whose last group of nodes is labelled with the class that the first group shows.

    Args:
        length: Hyperedges in a chain. Hyperedge i joins groups i and i + 1.
        width: Nodes in a group.
        heterophilic: Whether nodes between the ends show a random class, rather than nothing.
        chains: The number of chains. They are split 50/25/25, since a chain's targets are twins.
        seed: Seeds the classes and the split.
    """
    limits = {"length": (length, 1), "width": (width, 1), "chains": (chains, 4), "seed": (seed, 0)}
    for name, (value, least) in limits.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise HedgerowError(f"Hyperchains' {name} must be a whole number from {least} up, not {value!r}.")
    random = np.random.default_rng(seed)
    shape = (chains, length + 1, width)
    classes = random.integers(_CLASSES, size=chains)[:, None]
    place = random.permutation(chains)[:, None]

    shown = random.integers(_CLASSES, size=shape) if heterophilic else np.full(shape, -1)
    shown[:, 0], shown[:, -1] = classes, -1
    labels, split = np.full(shape, -1), np.full(shape, -1)
    labels[:, -1] = classes
    split[:, -1] = np.digitize(place, [chains // 2, chains // 2 + chains // 4])

    nodes = np.arange(shown.size).reshape(shape)
    return Hypergraph(
        np.repeat(np.arange(chains * length), 2 * width),
        np.concatenate([nodes[:, :-1], nodes[:, 1:]], axis=2).ravel(),
        nodes=numbered(
            "node",
            nodes.size,
            features=shown.reshape(-1, 1) == np.arange(_CLASSES),
            labels=Categorical(labels.ravel(), [str(label) for label in range(_CLASSES)]),
            split=split.ravel(),
        ),
        hyperedges=numbered("hyperedge", chains * length),
        metadata={"name": "hyperchains", "dataset": "hyperchains", "chain_length": int(length)},
    )
