"""Reading new data for a run, and telling the user what is odd about it."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.formats import load
from .._data.store import IncidenceStore
from .._data.table import Categorical
from .._errors import HedgerowError

log = logging.getLogger("hedgerow")


def read_new(data: Any, like: IncidenceStore, options: Mapping[str, Any]) -> IncidenceStore:
    """Load data with the training data's column roles, and pass on the reader's warnings about it."""
    source = load(data, like=like, **options)
    if source is not data:
        for note in source.metadata.get("warnings", ()):
            log.warning("%s", note)
    return source


def warn_of_strange_classes(labels: Categorical, classes: list[str]) -> None:
    """A class under another spelling would otherwise just count as a wrong answer."""
    if strange := sorted(set(labels.categories[np.unique(labels.codes[labels.codes >= 0])]) - set(classes)):
        named, known = (", ".join(map(repr, names[:5])) for names in (strange, classes))
        log.warning(
            "The run cannot predict %d of the data's classes, such as %s. It has %s.", len(strange), named, known
        )


def not_learned_from(is_learned_from: NDArray[np.bool_], what: str) -> NDArray[np.bool_]:
    """Which of the items to evaluate are new to the run. Scoring the others would flatter it."""
    left_out = int(is_learned_from.sum())
    if left_out == len(is_learned_from):
        raise HedgerowError(f"The run was trained or validated on all of these {what}. Evaluate it on others.")
    if left_out:
        log.warning("Left out %s %s that the run was trained or validated on.", f"{left_out:,}", what)
    log.info("Scoring %s %s.", f"{len(is_learned_from) - left_out:,}", what)
    return ~is_learned_from
