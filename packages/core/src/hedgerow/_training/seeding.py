"""Randomness that depends on the run's seed and on what it is for, so that a resumed run repeats exactly."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


@contextmanager
def seeded(seed: int, stream: int, device: torch.device = CPU) -> Iterator[None]:
    """Draw from a stream of the run's own, and leave the caller's generators as they were."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(int(np.random.SeedSequence([seed, stream]).generate_state(1)[0]))
        yield
