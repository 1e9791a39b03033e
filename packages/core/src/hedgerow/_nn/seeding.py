"""Randomness that depends on the run's seed and on what it is for, so that a resumed run repeats exactly."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


@contextmanager
def seeded(seed: int, stream: int, device: torch.device = CPU) -> Iterator[None]:
    """Draw from a stream of the run's own, on the CPU and on `device`, and leave all generators as they were."""
    number = int(np.random.SeedSequence([seed, stream]).generate_state(1)[0])
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(number)  # torch.manual_seed would seed every GPU too
        for accelerator in accelerators:
            state = torch.Generator(accelerator).manual_seed(number).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield
