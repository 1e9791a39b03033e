"""HMP's forward pass as steps, each of which mixes rows within one side only."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hedgerow import OPPOSITE, Batch, Side, States, Step

from .encoder import Encoder


def steps(encoder: Encoder, exchange: Callable[..., Tensor], feed: Callable[..., Tensor]) -> list[Step]:
    """A layer is two steps, and starts on the side where the last one ended, which saves a pass over the data."""

    def add_first_term(k: int, side: Side, h: Tensor, batch: Batch) -> Tensor:
        # The second term reads H too, so H travels beside the sum.
        return torch.stack([h, exchange(k, h, batch, only=side)], 1)

    def add_second_term(k: int, side: Side, both: Tensor, batch: Batch) -> Tensor:
        h, sum_so_far = both.unbind(1)
        return feed(k, exchange(k, h, batch, only=side, onto=sum_so_far), batch)

    steps = [_step("hyperedge", lambda _, batch: encoder.encoded_incidences(batch))]
    steps += [_step(OPPOSITE[side], partial(encoder.add_features, side)) for side in encoder.featured_sides]
    for k in range(encoder.settings.layers):
        first = steps[-1].within
        second = OPPOSITE[first]
        steps.append(_step(first, partial(add_first_term, k, first)))
        steps.append(_step(second, partial(add_second_term, k, second)))
    return steps


def _step(within: Side, update: Callable[[Any, Batch], Tensor]) -> Step:
    return Step(within, lambda states, batch: States(incidence=update(states.incidence, batch)))
