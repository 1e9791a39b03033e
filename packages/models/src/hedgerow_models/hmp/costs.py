"""Which kernels HMP runs on."""

from hedgerow import Batch
from hedgerow_exchangers import NormedExchanger, describe_path

from .encoder import Encoder


def kernel_path(model: Encoder, batch: Batch) -> str | None:
    """The kernels in words, or None if no exchanger has any."""
    if any(exchanger.can_fuse for exchanger in _exchangers(model)):
        return describe_path(batch.device, next(model.parameters()).dtype)
    return None


def _exchangers(model: Encoder) -> list[NormedExchanger]:
    return [module for module in model.modules() if isinstance(module, NormedExchanger)]
