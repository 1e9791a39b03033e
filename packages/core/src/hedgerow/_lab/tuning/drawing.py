"""Drawing a trial's values, apart from those of the trials before it. Optuna's samplers would repeat them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from .space import Dimension

_GUIDED_ATTEMPTS, _RANDOM_ATTEMPTS = 3, 1000


def draw(study: optuna.Study, trial: FrozenTrial, space: Mapping[str, Dimension], seed: int) -> dict[str, Any]:
    """Values that no other trial has. If the space seems to have none left, Optuna's first choice."""
    # A seed for each trial, or another worker, or a resumed search, would draw the same values again.
    seed = (seed + trial.number) % 2**32
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        guided = optuna.samplers.TPESampler(seed=seed, multivariate=False, constant_liar=True)
    samplers = [guided] * _GUIDED_ATTEMPTS + [optuna.samplers.RandomSampler(seed)] * _RANDOM_ATTEMPTS
    taken = [other.params for other in study.get_trials(deepcopy=False)]
    first = None
    for sampler in samplers:
        values = {key: sampler.sample_independent(study, trial, key, dimension) for key, dimension in space.items()}
        if values not in taken:
            return values
        first = first or values
    return first or values
