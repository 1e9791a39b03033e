"""Where a training starts that carries on from another."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from torch import Tensor


@attrs.frozen(eq=False, kw_only=True)
class Start:
    """It is saved with the run, so that a stopped one resumes from here and not from random weights.

    Attributes:
        weights: The network's first weights. A finished run no longer has them.
        course: Training settings, such as `epochs`, that hold for this training in place of the run's.
        metrics: What was measured before, for the run's metrics.
        history: In a refit, the epochs that led to those metrics.
    """

    weights: Mapping[str, Tensor]
    course: Mapping[str, Any]
    metrics: Mapping[str, Any]
    history: Sequence[Mapping[str, float]] = ()
