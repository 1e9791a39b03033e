"""Many classes as narrow codes, so that the inputs do not grow with their number."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pandas.util import hash_array
from torch import Tensor

from .._nn.coded_head import CodedHead
from .._nn.estimator import Estimator
from .._nn.model import Model, Schema
from .._nn.network import Network
from .._nn.readouts import Readout
from .task import Task

# Saved runs depend on the last two.
_MOST_UNCODED, _OWN_COLUMNS = 64, 16
_SIGNS, _AMPLITUDE = 48, 0.25


class ClassTask(Task):
    """A task with an output for each of `state["classes"]`. If they are many, `state` has the `commonest` too."""

    _codes: tuple[Mapping[str, Any], Tensor] | None = None

    @property
    def outputs(self) -> int:
        return len(self.state["classes"])

    @property
    def is_coded(self) -> bool:
        return "commonest" in self.state

    def choose_codes(self, shares: NDArray[Any]) -> None:
        """From the share of the training items that have each class."""
        if self.outputs > _MOST_UNCODED:
            commonest = np.argsort(-shares, kind="stable")[:_OWN_COLUMNS]
            self.state |= {"commonest": commonest.tolist(), "shares": shares.tolist()}

    def codes(self) -> Tensor:
        """A row for each class: a column for each of the commonest, and then signs that follow its name."""
        if self._codes is None or self._codes[0] is not self.state:
            keys = hash_array(np.array(self.state["classes"], dtype=object))
            bits = keys[:, None] >> np.arange(_SIGNS, dtype=np.uint64) & np.uint64(1)
            own = np.arange(self.outputs)[:, None] == self.state["commonest"]
            codes = np.hstack([own, np.where(bits, _AMPLITUDE, -_AMPLITUDE)], dtype=np.float32)
            self._codes = self.state, torch.from_numpy(codes)
        return self._codes[1]

    def network(self, model: Model, schema: Schema, readout: Readout) -> Network:
        if not self.is_coded or isinstance(model, Estimator):
            return super().network(model, schema, readout)
        shares = torch.tensor(self.state["shares"])
        prior = shares.log() if self.has_one_class else shares.logit(1e-6)
        head = CodedHead(lambda width: model.head(readout.width, width), self.codes(), prior)
        return Network(model, schema, self.outputs, readout, head)
