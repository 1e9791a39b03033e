"""The last stage of a run with `refit`, which learns from the validation and test labels too."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from .._data.table import NO_SPLIT, TRAIN
from .._fitted.inputs import Inputs
from .._fitted.start import Start
from .._runs.saved import Epochs
from .._tasks.query import RunData
from .carrying import carried_on, short_course


def with_nothing_held_out(data: RunData) -> RunData:
    """A refitted run keeps this split, so nothing can later be scored on labels that it has learned from."""
    return attrs.evolve(data, split=np.where(data.split == NO_SPLIT, data.split, np.int8(TRAIN)))


def refitted(
    inputs: Inputs, data: RunData, first_state: Mapping[str, Any], history: Epochs, metrics: Mapping[str, Any]
) -> Inputs:
    """The start of the refit, from a run that has been scored. `first_state` is its task's before it trained."""
    measured = inputs.fitted
    further = carried_on(measured, with_nothing_held_out(data), inputs.device)
    fitted, course = further.fitted, short_course(measured, further.fitted)
    calibration = {key: value for key, value in measured.task.state.items() if first_state.get(key) != value}
    fitted.task.state = {**fitted.task.state, **calibration}
    # With more classes, an estimator may have become too dear. The network then takes over its weight.
    weights = measured.blend.weights
    fitted.blend.weights = {name: weight for name, weight in weights.items() if name in fitted.blend.estimators}
    lost = sum(weight for name, weight in weights.items() if name not in fitted.blend.estimators)
    fitted.blend.own_weight = measured.blend.own_weight + lost
    facts = {"labels": int(np.count_nonzero(data.split > TRAIN)), "epochs": course["epochs"]}
    start = Start(weights=fitted.copy_of_weights(), course=course, metrics={**metrics, "refit": facts}, history=history)
    return Inputs(attrs.evolve(fitted, start=start), further.store, further.device, further.lookups)
