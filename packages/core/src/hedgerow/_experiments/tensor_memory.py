"""The memory of one piece of work on the CPU, where the process's own peak would include all earlier work."""

import itertools
import os
from collections.abc import Callable

from torch.autograd.profiler import profile


def peak_tensor_mb(work: Callable[[], object]) -> float:
    """The most that the tensors made by `work` held at once, as a GPU's allocator would report it."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler prints its start and stop
    with profile(profile_memory=True) as profiler:
        work()
    assert profiler.kineto_results is not None
    changes = [event for event in profiler.kineto_results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in changes), default=0) / 2**20
