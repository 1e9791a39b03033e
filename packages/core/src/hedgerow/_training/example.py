"""What one shard of a step is taken on."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from .._fitted.inputs import Inputs
from .._nn.batch import Batch
from .._nn.network import Network
from .._nn.transfers import mirrored
from .._tasks.query import Query


class Example(NamedTuple):
    """`run` gives a network's outputs, a row for each row of `targets`, and the model's own loss or None.

    Where the rows are padded, `loss` takes the place of the task's.
    """

    run: Callable[[Network], tuple[Tensor, Tensor | None]]
    targets: Tensor
    loss: Callable[[Tensor, Tensor], Tensor] | None = None

    @classmethod
    def of(cls, query: Query, batch: Batch, inputs: Inputs) -> "Example":
        return cls(lambda network: query.run(network, batch, inputs.lookups), mirrored(query.targets, batch.device))
