"""Recording some work on a GPU, so that one launch repeats it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from .._nn.hardware import free_bytes


class NotReplayable(Exception):
    """Its message ends the sentence "The step is not replayed, because ..."."""


def captured(work: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """A function that repeats `work`'s launches on the same memory. `work` itself is done once along the way."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    try:
        with torch.cuda.device(device), torch.cuda.stream(stream):
            _rehearse(work)
            before = free_bytes(device)
            with _sparing_the_generator(), torch.cuda.graph(graph, stream=stream):
                result = work()
    finally:
        torch.cuda.current_stream(device).wait_stream(stream)
    # A graph keeps its memory to itself, so validation needs its own. Without the cache, that is what is free.
    if (left := torch.cuda.mem_get_info(device)[0]) < before - left:
        raise NotReplayable("that would leave too little memory")

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay


def _rehearse(work: Callable[[], Tensor]) -> None:
    """Find what a graph cannot hold before recording starts, since an error then is harder to recover from."""
    mode, host_state = torch.cuda.get_sync_debug_mode(), torch.get_rng_state()
    with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    if not torch.equal(host_state, torch.get_rng_state()):
        raise NotReplayable("it draws random numbers on the host")


@contextmanager
def _sparing_the_generator() -> Iterator[None]:
    """A capture that fails can leave the generator's state marked as being captured, and so unusable."""
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    spare = generator.clone_state()
    try:
        yield
    except BaseException:
        generator.graphsafe_set_state(spare)
        raise
