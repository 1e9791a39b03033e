"""Training's progress: a bar on a terminal, and a plain line now and then elsewhere."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

import hedgerow

from ._terminal import printable, say, stderr

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def showing_progress() -> Iterator[Callable[[hedgerow.Progress], None]]:
    """Yield an `on_epoch` callback."""
    bar = Progress(
        "epoch",
        MofNCompleteColumn(),
        BarColumn(),
        TextColumn("{task.description}", markup=False),
        TimeRemainingColumn(compact=True),
        "left",
        console=stderr,
        transient=True,
        refresh_per_second=4,
        speed_estimate_period=600,
        disable=not stderr.is_interactive,
    )
    printed_at = -math.inf

    def on_epoch(state: hedgerow.Progress) -> None:
        nonlocal printed_at
        # Starting after the first epoch keeps the compilation of kernels out of the estimate.
        task = bar.task_ids[0] if bar.tasks else bar.add_task("", total=state.epochs, completed=state.epoch)
        if state.epoch < bar.tasks[0].completed:  # the next of several runs
            bar.reset(task, total=state.epochs, completed=state.epoch)
        bar.update(task, completed=state.epoch, description=_scores(state))
        is_due = time.monotonic() - printed_at >= _SECONDS_BETWEEN_LINES or state.epoch == state.epochs
        if bar.disable and is_due:
            left = bar.tasks[0].time_remaining
            estimate = f"  {timedelta(seconds=left)} left" if left else ""
            say(f"epoch {state.epoch}/{state.epochs}  {_scores(state)}{estimate}")
            printed_at = time.monotonic()

    with bar:
        yield on_epoch


def _scores(state: hedgerow.Progress) -> str:
    validation = "" if state.score is None else f"  valid {printable(state.metric)} {state.score:.4f}"
    return f"loss {state.loss:.4f}{validation}"
