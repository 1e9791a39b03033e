"""Running the trials of a study within a budget."""

from __future__ import annotations

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState

from .._errors import DivergedError, HedgerowError, OutOfMemoryError
from .._training.trainer import Progress
from .experiment import quiet
from .space import Dimension, holds

log = logging.getLogger("hedgerow")
Objective = Callable[[Mapping[str, Any], Callable[[Progress], None]], float]

_CHECKS_PER_TRIAL = 10
_SECONDS_BETWEEN_SAVES = 1
# A trial is too slow if it would take more than this share of the budget, and this many times the first trial.
_BUDGET_SHARE, _TIMES_THE_FIRST = 0.2, 2
_OUT_OF_TIME = "out of time"


class _StopTrial(Exception):
    """Its argument is the trial's outcome."""


@contextmanager
def opening(path: Path) -> Iterator[optuna.Study]:
    with quiet("optuna"):
        try:
            # With a connection of our own, the path need not be spelled as a URL.
            engine = {"creator": lambda: sqlite3.connect(path), "poolclass": sqlalchemy.StaticPool}
            storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs=engine)
        except sqlalchemy.exc.DatabaseError as error:
            raise HedgerowError(f"Cannot open {path}: {error.orig}. Pass --force to start afresh.") from error
        try:
            yield optuna.create_study(storage=storage, study_name="hedgerow", direction="maximize", load_if_exists=True)
        finally:
            storage.engine.dispose()


def _outcome(trial: FrozenTrial) -> str:
    return "finished" if trial.state == TrialState.COMPLETE else str(trial.user_attrs.get("outcome", "interrupted"))


class Search:
    """Everything that it knows is in the study, so a new `Search` carries on where a killed one stood.

    Args:
        study: Where trials are kept.
        space: What to vary.
        start: The settings of the first trial, which may lie outside the space.
        objective: Trains with a trial's values and an `on_epoch`, and returns the validation score.
        seconds: The budget, of which earlier searches on this study may have spent some.
    """

    def __init__(
        self,
        study: optuna.Study,
        space: Mapping[str, Dimension],
        start: Mapping[str, Any],
        objective: Objective,
        seconds: float,
    ) -> None:
        self.study, self.space, self.start, self.objective, self.seconds = study, space, start, objective, seconds
        self.study.pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2)
        self._saved = study.user_attrs.get("seconds", 0.0)
        self._origin = time.monotonic() - self._saved
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)

    @property
    def spent(self) -> float:
        return float(time.monotonic() - self._origin)

    def judged(self) -> list[FrozenTrial]:
        """The trials that were not cut short from outside."""
        return self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.PRUNED])

    def finished(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])

    def table(self) -> pd.DataFrame:
        rows = [
            [
                trial.number,
                _outcome(trial),
                trial.value,
                trial.user_attrs.get("seconds"),
                *(trial.params.get(key, self.start.get(key)) for key in self.space),
            ]
            for trial in self.study.trials
        ]
        return pd.DataFrame(rows, columns=["trial", "outcome", "score", "seconds", *self.space])

    def run_trial(self) -> None:
        trial, values = self._ask()
        started, score = self.spent, None
        try:
            score = self.objective(values, self._watcher(trial))
            ending = f"validation score {score:.4f}"
        except _StopTrial as stop:
            ending = str(stop)
        except DivergedError:
            ending = "diverged"
        except OutOfMemoryError:
            ending = "out of memory"
        except HedgerowError as error:
            raise HedgerowError(f"Trial {trial.number} ({_in_words(values)}): {error}") from error
        finally:
            trial.set_user_attr("seconds", self.spent - started)
            self._save_clock()
        if score is None:
            trial.set_user_attr("outcome", ending)
            # The sampler steers away from pruned trials, but learns nothing from failed ones.
            self.study.tell(trial, state=TrialState.FAIL if ending == _OUT_OF_TIME else TrialState.PRUNED)
        else:
            self.study.tell(trial, score)
        log.info("Trial %d (%s): %s, after %.0f s.", trial.number, _in_words(values), ending, self.spent - started)

    def _ask(self) -> tuple[optuna.Trial, dict[str, Any]]:
        # A seed for each trial, or a resumed search would draw its first values again.
        seed = (self.start["seed"] + len(self.study.get_trials(deepcopy=False))) % 2**32
        self.study.sampler = optuna.samplers.TPESampler(seed=seed, multivariate=False)
        if self.judged():
            trial = self.study.ask(dict(self.space))
            values = trial.params
        else:
            inside = {key: dimension for key, dimension in self.space.items() if holds(dimension, self.start.get(key))}
            self.study.enqueue_trial({key: self.start.get(key) for key in inside})
            trial, values = self.study.ask(dict(inside)), {}
        trial.set_user_attr("values", values)
        return trial, values

    def _watcher(self, trial: optuna.Trial) -> Callable[[Progress], None]:
        """The first trial is the one to beat, so only the end of the budget stops it."""
        judged = self.judged()
        first_seconds = judged[0].user_attrs["seconds"] if judged else math.inf
        allowed = max(_BUDGET_SHARE * self.seconds, _TIMES_THE_FIRST * first_seconds)
        last_time, fastest_epoch, last_check = self.spent, math.inf, 0

        def on_epoch(state: Progress) -> None:
            nonlocal last_time, fastest_epoch, last_check
            now = self.spent
            last_time, fastest_epoch = now, min(fastest_epoch, now - last_time)
            if now - self._saved >= _SECONDS_BETWEEN_SAVES:
                self._save_clock()
            if state.epoch == state.epochs:
                return
            if now >= self.seconds:
                raise _StopTrial(_OUT_OF_TIME)
            patience = trial.params.get("patience", self.start["patience"])
            fewest_epochs = min(state.epochs, state.best_epoch + patience) if patience else state.epochs
            if state.epoch > 1 and fastest_epoch * fewest_epochs > allowed:
                raise _StopTrial("too slow")
            check = state.epoch * _CHECKS_PER_TRIAL // state.epochs
            if check > last_check and state.best_score is not None:
                trial.report(state.best_score, last_check := check)
                if trial.should_prune():
                    raise _StopTrial("pruned")

        return on_epoch

    def _save_clock(self) -> None:
        self._saved = self.spent
        self.study.set_user_attr("seconds", self._saved)


def _in_words(values: Mapping[str, Any]) -> str:
    words = (f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in values.items())
    return ", ".join(words) or "the starting settings"
