"""Running the trials of a study within a budget, beside any other workers that do the same.

The loop is ours because Optuna's `optimize` checks its trial cap only after a trial, so workers overshoot it.
It also ends a worker whose trial the others have given up.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import optuna
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from ..._base.errors import HedgerowError
from ..._training.trainer import Progress
from ..experiment import difference
from ..measuring import FAILURES
from .drawing import draw
from .space import Dimension, contains
from .storage import study_in
from .workers import Workers

log = logging.getLogger("hedgerow")
Objective = Callable[[Mapping[str, Any], Callable[[Progress], None]], tuple[float, Any]]

_CHECKS_PER_TRIAL = 10
_SECONDS_BETWEEN_SAVES = 1
# A trial is too slow if it would take more than this part of the budget, and this many times the first trial.
_PART_OF_THE_BUDGET, _TIMES_THE_FIRST = 0.2, 2
_LOOKS_BETWEEN_CHECKS = 5
_OUT_OF_TIME = "out of time"
# The outcome of a trial that lost the race for the last place in the budget, and never trained.
_SURPLUS = "surplus"
# These count towards the most trials. One that was interrupted or out of time has failed, and does not.
_DONE = TrialState.COMPLETE, TrialState.PRUNED
_DONE_OR_RUNNING = *_DONE, TrialState.RUNNING


class _StopTrial(Exception):
    """Its argument is the trial's outcome."""


def _outcome(trial: FrozenTrial) -> str:
    return "finished" if trial.state == TrialState.COMPLETE else str(trial.user_attrs.get("outcome", "interrupted"))


def _was_admitted(trial: FrozenTrial) -> bool:
    """Not if it lost the race for a place in the budget, or its worker is still finding that out."""
    is_waiting = trial.state == TrialState.RUNNING and "values" not in trial.user_attrs
    return not is_waiting and _outcome(trial) != _SURPLUS


def _is_starting(trial: FrozenTrial) -> bool:
    """Whether it has the starting settings."""
    return bool(trial.user_attrs.get("values") == {})


class Search:
    """One worker. All that it knows is in the study, so others may join it, or carry on where a killed one stood.

    Workers need no lock. The storage numbers the trials, and a trial gets its values once those before it have theirs.

    Args:
        storage: Where trials are kept.
        name: The study's.
        space: What to vary.
        definition: What all workers must agree on. It has the first trial's settings, which may lie outside the space.
        objective: Trains with a trial's values and an `on_epoch`, and returns the validation score and its details.
        seconds: The budget, of which earlier searches on this study may have spent some.
        trials: The most trials to finish or prune, likewise.
    """

    def __init__(
        self,
        storage: optuna.storages.BaseStorage,
        name: str,
        space: Mapping[str, Dimension],
        definition: Mapping[str, Any],
        objective: Objective,
        seconds: float,
        trials: float,
    ) -> None:
        self.storage, self.study = storage, study_in(storage, name)
        self.space, self.definition, self.objective = space, definition, objective
        self.seconds, self.trials = seconds, trials
        self.workers = Workers(self.study)
        self.study.pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2)
        self._saved = self.study.user_attrs.get("seconds", 0.0)
        self._origin = time.monotonic() - self._saved
        self._check_definition(self._trials())

    @property
    def spent(self) -> float:
        """The time during which any worker was at work."""
        return float(time.monotonic() - self._origin)

    def best(self) -> FrozenTrial | None:
        """The starting trial wins a tie."""
        finished = self._trials(TrialState.COMPLETE)
        return max(finished, key=lambda trial: (trial.values, _is_starting(trial)), default=None)

    def starting_score(self) -> float | None:
        return next((trial.value for trial in self._trials(TrialState.COMPLETE) if _is_starting(trial)), None)

    def table(self) -> pd.DataFrame:
        """A row for each trial that was admitted."""
        rows = [
            [
                trial.number,
                _outcome(trial),
                trial.value,
                trial.user_attrs.get("seconds"),
                *(trial.params.get(key, self.definition.get(key)) for key in self.space),
            ]
            for trial in self.study.trials
            if _was_admitted(trial)
        ]
        return pd.DataFrame(rows, columns=["trial", "outcome", "score", "seconds", *self.space])

    def run(self, after_trial: Callable[[], None]) -> None:
        """Work until the budget is spent, and see the others' last trials end. Any that is abandoned frees a place."""
        while self.spent < self.seconds:
            self.workers.fail_abandoned_trials()
            if len(self._trials(*_DONE)) >= self.trials:
                return
            if len(self._trials(*_DONE_OR_RUNNING)) >= self.trials:
                self.workers.pause(_LOOKS_BETWEEN_CHECKS)
                continue
            trial = self.study.ask()
            with self.workers.unless_ended_by_another(trial.number):
                trial.set_user_attr("worker", self.workers.name)
                values = self._admit(trial)
                if values is not None:
                    self._run_trial(trial, values)
            after_trial()
        self._wait_for(len(self._trials()), lambda trial: False, _LOOKS_BETWEEN_CHECKS)

    def _trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def _wait_for(self, count: int, is_ready: Callable[[FrozenTrial], bool], looks: int = 1) -> list[FrozenTrial]:
        """The first `count` trials, once each has ended or is ready."""
        while True:
            self.workers.fail_abandoned_trials()
            trials = self._trials()[:count]
            if all(trial.state != TrialState.RUNNING or is_ready(trial) for trial in trials):
                return trials
            self.workers.pause(looks)

    def _admit(self, trial: optuna.Trial) -> dict[str, Any] | None:
        """What the trial changes, or None if the trials before it use up the budget."""
        earlier = self._wait_for(trial.number, lambda other: "values" in other.user_attrs)
        self._check_definition(earlier)
        counted = [other for other in earlier if other.state in _DONE_OR_RUNNING]
        if len(counted) >= self.trials:
            trial.set_user_attr("outcome", _SURPLUS)
            self.study.tell(trial, state=TrialState.FAIL)
            return None
        if any(map(_is_starting, counted)):
            values = draw(self.study, self._trials()[trial.number], self.space, self.definition["seed"])
            parameters = values
        else:
            trial.set_user_attr("definition", self.definition)
            start = {key: self.definition.get(key) for key in self.space}
            parameters = {key: value for key, value in start.items() if contains(self.space[key], value)}
            values = {}
        study_id = self.storage.get_study_id_from_name(self.study.study_name)
        trial_id = self.storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        for key, value in parameters.items():
            self.storage.set_trial_param(trial_id, key, self.space[key].to_internal_repr(value), self.space[key])
        trial.set_user_attr("values", values)
        return values

    def _check_definition(self, trials: list[FrozenTrial]) -> None:
        """Workers need not share a folder, so the starting trial holds the definition too."""
        definitions = [trial.user_attrs["definition"] for trial in trials if "definition" in trial.user_attrs]
        earlier = definitions[0] if definitions else {}
        is_foreign = any(trial.state == TrialState.COMPLETE and "values" not in trial.user_attrs for trial in trials)
        obstacle = "was made by another program" if is_foreign else difference(earlier, self.definition)
        if obstacle:
            raise HedgerowError(
                f"The study {self.study.study_name!r} {obstacle}. Pass --force to discard it, or another --study."
            )

    def _run_trial(self, trial: optuna.Trial, values: dict[str, Any]) -> None:
        started, score = self.spent, None
        try:
            score, details = self.objective(values, self._watcher(trial, values))
            trial.set_user_attr("scores", details)
            ending = f"validation score {score:.4f}"
        except _StopTrial as stop:
            ending = str(stop)
        except tuple(FAILURES) as error:
            ending = FAILURES[type(error)]
        except HedgerowError as error:
            raise HedgerowError(f"Trial {trial.number} ({_in_words(values)}): {error}") from error
        finally:
            seconds = self.spent - started
            self._save_clock()
            trial.set_user_attr("seconds", seconds)
        if score is None:
            trial.set_user_attr("outcome", ending)
            # The sampler steers away from pruned trials, but learns nothing from failed ones.
            self.study.tell(trial, state=TrialState.FAIL if ending == _OUT_OF_TIME else TrialState.PRUNED)
        else:
            self.study.tell(trial, score)
        log.info("Trial %d (%s): %s, after %.0f s.", trial.number, _in_words(values), ending, seconds)

    def _seconds_allowed(self) -> float:
        """There is no limit until the starting trial has ended, which may be another worker's."""
        for first in filter(_is_starting, self._trials(*_DONE)):
            return max(_PART_OF_THE_BUDGET * self.seconds, _TIMES_THE_FIRST * float(first.user_attrs["seconds"]))
        return math.inf

    def _watcher(self, trial: optuna.Trial, values: Mapping[str, Any]) -> Callable[[Progress], None]:
        """The starting trial is the one to beat, so only the end of the budget stops it."""
        allowed = self._seconds_allowed()
        last_time, fastest_epoch, last_check = self.spent, math.inf, 0

        def on_epoch(state: Progress) -> None:
            nonlocal allowed, last_time, fastest_epoch, last_check
            now = self.spent
            fastest_epoch = min(fastest_epoch, now - last_time)
            last_time = now
            if now - self._saved >= _SECONDS_BETWEEN_SAVES:
                self._save_clock()
                if math.isinf(allowed) and math.isfinite(self.seconds):
                    allowed = self._seconds_allowed()
            if state.epoch == state.epochs:
                return
            if now >= self.seconds:
                raise _StopTrial(_OUT_OF_TIME)
            patience = values.get("patience", self.definition["patience"])
            fewest_epochs = min(state.epochs, state.best_epoch + patience) if patience else state.epochs
            if state.epoch > 1 and fastest_epoch * fewest_epochs > allowed:
                raise _StopTrial("too slow")
            check = state.epoch * _CHECKS_PER_TRIAL // state.epochs
            if check > last_check and state.best_score is not None:
                last_check = check
                trial.report(state.best_score, check)
                if values and trial.should_prune():
                    raise _StopTrial("pruned")

        return on_epoch

    def _save_clock(self) -> None:
        self._saved = max(self.spent, self.study.user_attrs.get("seconds", 0.0))
        self.study.set_user_attr("seconds", self._saved)


def _in_words(values: Mapping[str, Any]) -> str:
    words = (f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in values.items())
    return ", ".join(words) or "the starting settings"
