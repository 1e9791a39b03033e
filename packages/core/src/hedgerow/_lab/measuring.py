"""One training run's scores, time and memory."""

import itertools
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from torch.autograd.profiler import profile

from .._base.errors import DivergedError, HedgerowError, OutOfMemoryError
from .._data.store import Hypergraph
from .._nn.hardware import choose_device
from .._runs.run import Run
from .._training.job import OnEpoch
from .._training.train import train
from .experiment import quiet

_ENDINGS = {DivergedError: "diverged", OutOfMemoryError: "out of memory"}


def rehearse(name: str, store: Hypergraph, given: Mapping[str, Any]) -> float | None:
    """The memory of two epochs on the CPU, the second of which holds the optimiser's state too."""
    try:
        with quiet():
            return peak_tensor_mb(lambda: train(store, settings={**given, "epochs": 2}))
    except tuple(_ENDINGS):
        return None
    except HedgerowError as error:
        raise HedgerowError(f"{name}: {error}") from error


def measured_run(
    store: Hypergraph, given: Mapping[str, Any], cpu_memory: float | None, on_epoch: OnEpoch | None
) -> dict[str, Any]:
    started = time.perf_counter()
    try:
        with quiet():
            run = train(store, settings=given, on_epoch=on_epoch)
    except tuple(_ENDINGS) as error:
        return {"outcome": _ENDINGS[type(error)]}
    is_on_gpu = choose_device(run.settings["device"]).type == "cuda"
    return {
        "outcome": "finished",
        **{key: run.metrics[key] for key in ("test", "valid", "best_epoch", "seconds_per_step")},
        **_of_the_selection(run),
        "seconds": time.perf_counter() - started,
        "memory_mb": run.metrics["peak_memory_mb"] if is_on_gpu else cpu_memory,
    }


def _of_the_selection(run: Run) -> dict[str, Any]:
    """The number of test items, and the interval of their first metric."""
    if not run.metrics["test"]:
        return {}
    scores = run.scores("test")
    low, high = scores.intervals[run.task.selection] or (None, None)
    return {"items": scores.count, "interval_low": low, "interval_high": high}


def peak_tensor_mb(work: Callable[[], object]) -> float:
    """The most that the tensors made by `work` held at once, as on a GPU. A process's peak includes earlier work."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler prints its start and stop
    with profile(profile_memory=True) as profiler:
        work()
    assert profiler.kineto_results is not None
    changes = [event for event in profiler.kineto_results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in changes), default=0) / 2**20
