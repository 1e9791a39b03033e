"""The attention that HMP pays within one hyperedge, for reports."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hedgerow import Batch

from .encoder import Encoder


def mean_weights(
    encoder: Encoder,
    within_hyperedges: nn.ModuleList,
    exchange: Callable[..., Tensor],
    feed: Callable[..., Tensor],
    batch: Batch,
    rows: Tensor,
    asking: Tensor,
) -> Tensor | None:
    """The mean over the heads of every fᵛ, f₀ᵛ included. None if they are not attention."""
    inputs: list[tuple[Any, Tensor]] = []
    if "node" in encoder.featured_sides:
        inputs.append((encoder.spread["node"], encoder.encoded("node", batch)[batch.by_node.index[rows]]))
    h = encoder.first_states(batch)
    for k, f_v in enumerate(within_hyperedges):
        inputs.append((f_v, h[rows]))
        h = feed(k, exchange(k, h, batch), batch)
    if not inputs or not all(f_v.can_fuse for f_v, _ in inputs):
        return None
    return torch.cat([f_v.exchanger.weights(f_v.norm(x), asking) for f_v, x in inputs]).mean(0)
