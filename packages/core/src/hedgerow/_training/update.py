"""Training a run further on its whole history, as a new run."""

import logging
from collections.abc import Mapping

import attrs
import numpy as np

from .._base.errors import HedgerowError
from .._base.files import PathLike
from .._data.splits import Split, split_further
from .._data.store import IncidenceStore
from .._data.table import NO_SPLIT, TEST, TRAIN, VALID, Mask
from .._fitted.inputs import Inputs
from .._fitted.outputs import answers
from .._fitted.settings import Settings
from .._fitted.start import Start
from .._nn.hardware import explaining_memory_errors
from .._runs import saved
from .._runs.folder import RunFolder
from .._runs.run import Run, open_run
from .._tasks.query import RunData
from .._tasks.task import Task, defines, learned_from
from .carrying import carried_on, short_course
from .group import group_for
from .job import Job, OnEpoch
from .plan import planned
from .timing import without_timeless
from .train import in_memory_if_small, taking

log = logging.getLogger("hedgerow")
# Fewer would make the calibration and the blend's weights a matter of chance.
_LEAST_HELD_OUT = 400


def update(
    run: Run | PathLike,
    *,
    out: PathLike | None = None,
    force: bool = False,
    epochs: int | None = None,
    lr: float | None = None,
    refit: bool | None = None,
    on_epoch: OnEpoch | None = None,
) -> Run:
    """Carry on from a run's weights with all that has been appended to it, and return a new run. The old is unchanged.

    Both are scored on the new run's test labels, which neither has learned from: see `metrics["update"]`.

    Args:
        run: A run, or its folder.
        out: The new run's folder. Without one, it lives in memory only.
        force: Replace a run that is already there, once the new one has finished.
        epochs: By default, a fifteenth of the run's own, or a third if there are new classes.
        lr: By default, half the run's own.
        refit: End by learning from the validation and test labels too. By default, as the run did.
        on_epoch: Called with a `Progress` after every epoch.
    """
    run = run if isinstance(run, Run) else open_run(run)
    folder = RunFolder(out) if out is not None else None
    if folder and run.path and folder.path.resolve() == run.path.resolve():
        raise HedgerowError(f"An update leaves {run.path} as it is, and makes a new run. Choose another --out.")
    old, device = run._fitted, run._device
    if defines(old.task, "split"):
        raise HedgerowError(
            f"The task {run.settings['task']!r} splits the data in its own way, so its runs cannot be updated. "
            "Train on the whole history instead: hedgerow train RUN --out NEW"
        )
    given = {key: value for key, value in {"epochs": epochs, "lr": lr}.items() if value is not None}
    checked = Settings.of(run.settings | given).training
    with taking(folder, force), explaining_memory_errors():
        store = in_memory_if_small(run._history.latest().history)
        before = Inputs(old, store, device)  # a tied model refuses new rows here
        is_new = _is_new(old.task, run.data, store)
        method, split = _split(run._data, old.task, store, is_new)
        changes = {"split": method, "device": str(device)} | ({} if refit is None else {"refit": refit})
        data = old.with_training(**changes).data(store, split)
        facts = {"new_labels": int(is_new.sum()), "old_test": _test_scores(before, data)}
        del before
        _log_labels(is_new, split, data.settings.refit)
        inputs = carried_on(old, data, device)
        fitted = inputs.fitted if data.settings.batch_size else planned(inputs, split)  # a full batch may no longer fit
        course = short_course(old, fitted) | {key: getattr(checked, key) for key in given}
        start = Start(weights=fitted.copy_of_weights(), course=course, metrics={"update": facts})
        fitted = attrs.evolve(fitted, start=start)
        data = fitted.data(store, split)
        if folder:
            saved.write_start(folder, fitted, data)
        return Job(Inputs(fitted, store, device, inputs.lookups), data, group_for(1), folder, on_epoch).run()


def _is_new(task: Task, trained_on: IncidenceStore, history: IncidenceStore) -> Mask:
    """Which items have got a label since the run was trained, or another one."""
    now = task.labels(history)
    before = task.labels(trained_on).codes_in(list(now.categories))
    is_new: Mask = (now.codes >= 0) & (now.codes != np.pad(before, (0, len(now) - len(before)), constant_values=-1))
    if not is_new.any():
        raise HedgerowError(
            "There is nothing new to learn from: no label has been appended since the run was trained. "
            "Add some with `hedgerow append`. To learn from its validation and test labels, train with --refit."
        )
    return is_new


def _split(old: RunData, task: Task, store: IncidenceStore, is_new: Mask) -> tuple[str, Split]:
    """The method and its split. Only labels that the old weights never learned from are held out."""
    settings, before = old.settings, np.pad(old.split, (0, len(is_new) - len(old.split)), constant_values=NO_SPLIT)
    method = settings.split
    if not method.startswith(("random", "stratified", "time:", "group:")):  # which says nothing of new rows
        method = f"time:{old.clock.column}" if old.clock else "random"
    is_learned = np.zeros(len(is_new), bool)
    is_learned[learned_from(old)] = True
    split = split_further(
        store,
        task.level,
        method,
        used=is_new | (before != NO_SPLIT),
        learned=is_learned,
        held_out=max(int(is_new.sum()) // 2, _LEAST_HELD_OUT),
        # With the run's own seed, the same items would be drawn for every test.
        seed=(settings.seed + int(is_learned.sum())) % 2**62,
        within=settings.split_within,
    )
    if old.clock:
        split = without_timeless(store, task, split, old.clock.column)
    if not (split == TEST).any() or not (split == VALID).any():
        raise HedgerowError(
            "Too few labels can be held out to validate and test an update: they must be new to the run, and with a "
            "split by time later than all it has learned from. Append more, or train anew: hedgerow train RUN --out NEW"
        )
    return method, split


def _test_scores(inputs: Inputs, data: RunData) -> Mapping[str, float]:
    """Those of the old run, which is shown the same labels as the new one will be."""
    task = inputs.fitted.task
    query = task.held_out(data, TEST)
    assert query is not None
    (found,) = answers(inputs.fitted, inputs, query, to_score=True)
    return task.metrics(found.outputs, query.targets)


def _log_labels(is_new: Mask, split: Split, refits: bool) -> None:
    total, trained = int(is_new.sum()), np.count_nonzero(split[is_new] == TRAIN)
    rest = "learned from at the end" if refits else "held out, and --refit would learn from them too"
    log.info("Of %s new labels, %s are for training. The others are %s.", f"{total:,}", f"{trained:,}", rest)
