"""The interface of what makes features from the labels that a step shows."""

from collections.abc import Callable, Mapping

from torch import Tensor

from .._data.store import IncidenceStore
from .._data.table import Indices, Level
from .._data.transform import FeatureMaker
from .batch import Batch

Known = Callable[[Indices], tuple[Tensor, Tensor]]
TensorLookup = Callable[[Indices], Tensor]


class StepTransform(FeatureMaker):
    """Makes features on the device in every step, from the labels that the step shows.

    With one in a run, each training step hides some training labels and takes its loss on those alone.
    The constructor's keyword parameters are settings, reached as `NAME.parameter`.
    """

    def features(self, batch: Batch, level: Level, labels: Tensor, shown: Tensor) -> Mapping[Level, Tensor]:
        """Columns to append, a row per real item.

        `labels` is `[items, width]` with zeros in the hidden rows, and `shown` is `[items, 1]`, one or zero.
        Without this method, the columns come from `lookups`.
        """
        raise NotImplementedError

    def lookups(self, store: IncidenceStore, level: Level, known: Known) -> Mapping[Level, TensorLookup]:
        """For sampling: functions from some rows to the columns that `features` gives them on the whole store.

        `known` gives `labels` and `shown` for any items. A transform without this method cannot be sampled.
        """
        raise NotImplementedError
