"""What models have in common when nodes and hyperedges take turns, a half-layer each, hyperedges first."""

from collections.abc import Callable
from functools import partial

from hedgerow import SIDES, Batch, Level, Side, States, Step


def half_layers_for(level: Level, layers: int) -> tuple[int, tuple[Level, ...]]:
    """How many half-layers there are, and the levels with states. For hyperedge labels the last half is not needed."""
    return (2 * layers - 1, ("hyperedge",)) if level == "hyperedge" else (2 * layers, SIDES)


def source_and_target(k: int) -> tuple[Side, Side]:
    """The side that half-layer k reads, and the side that it updates."""
    return ("node", "hyperedge") if k % 2 == 0 else ("hyperedge", "node")


def alternating_steps(half_layer: Callable[[int, States, Batch], States], count: int) -> list[Step]:
    return [Step(source_and_target(k)[1], partial(half_layer, k)) for k in range(count)]
