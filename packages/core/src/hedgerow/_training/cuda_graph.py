"""Recording some work on a GPU, so that one launch repeats it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from .._nn.hardware import free_bytes
from .._nn.meter import Meter


class NotReplayable(Exception):
    """Its message ends the sentence "The step is not replayed, because ..."."""


class CudaGraph:
    """Repeats the launches of some `work` on the same memory. The work itself is done once along the way."""

    def __init__(self, work: Callable[[], Tensor], device: torch.device) -> None:
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        stream.wait_stream(torch.cuda.current_stream(device))
        try:
            with torch.cuda.device(device), torch.cuda.stream(stream):
                # A graph holds only addresses, so a cache that dropped one of these would leave it reading garbage.
                self._inputs = _rehearsed(work)
                before = free_bytes(device)
                with _sparing_the_generator(), torch.cuda.graph(self._graph, stream=stream):
                    self._result = work()
        finally:
            torch.cuda.current_stream(device).wait_stream(stream)
        # A graph keeps its memory to itself, and validation needs about as much. Capturing has emptied torch's cache.
        if (left := torch.cuda.mem_get_info(device)[0]) < before - left:
            raise NotReplayable("that would leave too little memory")

    def replay(self) -> Tensor:
        self._graph.replay()
        return self._result.clone()


def _rehearsed(work: Callable[[], Tensor]) -> list[torch.UntypedStorage]:
    """The lasting memory that it reads. What a graph cannot hold is found here, where it is easier to recover from."""
    mode, host_state, meter = torch.cuda.get_sync_debug_mode(), torch.get_rng_state(), Meter()
    with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            with meter:
                work()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    if not torch.equal(host_state, torch.get_rng_state()):
        raise NotReplayable("it draws random numbers on the host")
    return meter.survivors()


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
