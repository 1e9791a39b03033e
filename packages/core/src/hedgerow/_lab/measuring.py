"""One training run's scores, time and memory."""

import itertools
import logging
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from torch.autograd.profiler import profile

from .._base.errors import DivergedError, HedgerowError, OutOfMemoryError
from .._data.store import Hypergraph
from .._nn.hardware import choose_device
from .._runs.run import Run
from .._tasks.task import defines
from .._training.job import OnEpoch
from .._training.resolve import resolve
from .._training.train import train
from .experiment import quiet

log = logging.getLogger("hedgerow")
Record = dict[str, Any]
FAILURES = {DivergedError: "diverged", OutOfMemoryError: "out of memory"}


def rehearse(name: str, store: Hypergraph, given: Mapping[str, Any]) -> float | None:
    """The memory of two epochs on the CPU, the second of which holds the optimiser's state too."""
    try:
        with quiet():
            return peak_tensor_mb(lambda: train(store, settings={**given, "epochs": 2}))
    except tuple(FAILURES):
        return None
    except HedgerowError as error:
        raise HedgerowError(f"{name}: {error}") from error


def measured_run(
    store: Hypergraph, given: Mapping[str, Any], cpu_memory: float | None, on_epoch: OnEpoch | None
) -> Record:
    """Train, and return the outcome as JSON data. `cpu_memory` is from `rehearse`."""
    settings = resolve(store, given).flat()
    started = time.perf_counter()
    try:
        with quiet():
            run = train(store, settings=given, on_epoch=on_epoch)
    except tuple(FAILURES) as error:
        return {"outcome": FAILURES[type(error)], "settings": settings}
    is_on_gpu = choose_device(run.settings["device"]).type == "cuda"
    record = {
        "outcome": "finished",
        **{key: run.metrics[key] for key in ("test", "valid", "constant", "best_epoch", "seconds_per_step")},
        "seconds": time.perf_counter() - started,
        "memory_mb": run.metrics["peak_memory_mb"] if is_on_gpu else cpu_memory,
        "settings": settings,
    }
    if run.metrics["test"]:
        scores = run.scores("test")
        low, high = scores.intervals[run.task.selection] or (None, None)
        record |= {"items": scores.count, "interval_low": low, "interval_high": high}
    if defines(run.task, "references"):
        record["references"] = reference_scores(run)
    return record


def reference_scores(run: Run) -> dict[str, Record]:
    """The `valid` and `test` scores of the task's own rules, on the run's items. Each has its best form on `valid`."""
    task = run.task
    queries = {part: run.answers(part).query for part in ("valid", "test") if run.metrics[part]}
    try:
        outputs = {part: task.references(query) for part, query in queries.items()}
    except HedgerowError as error:  # the run itself is sound
        log.warning("Left out the task's reference scores. %s", error)
        return {}

    def best_form(name: str) -> Record:
        forms = [
            {part: task.metrics(one, queries[part].targets) for part, one in zip(queries, form, strict=True)}
            for form in zip(*(outputs[part][name] for part in queries), strict=True)
        ]
        return max(forms, key=lambda form: form["valid"][task.selection]) if "valid" in queries else forms[0]

    return {name: best_form(name) for name in next(iter(outputs.values()), ())}


def peak_tensor_mb(work: Callable[[], object]) -> float:
    """The most that the tensors made by `work` held at once, as on a GPU. A process's peak includes earlier work."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler prints its start and stop
    with profile(profile_memory=True) as profiler:
        work()
    assert profiler.kineto_results is not None
    changes = [event for event in profiler.kineto_results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in changes), default=0) / 2**20
