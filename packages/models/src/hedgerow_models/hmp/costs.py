"""What a training step of HMP keeps in memory, and which kernels it runs on."""

from hedgerow import Batch
from hedgerow_exchangers import NormedExchanger, describe_path

from .encoder import Encoder


def stored_bytes(model: Encoder, batch: Batch, itemsize: int) -> int:
    """Each exchanger keeps Q, K and V, and each layer its float32 input."""
    per_element = 3 * itemsize
    for exchanger in _exchangers(model):
        per_element += 2 + (3 if exchanger.can_fuse else 8) * itemsize
    if model.settings.feed_forward:
        per_element += model.settings.layers * (5 + 3 * itemsize)
    return len(batch.by_node.index) * model.width * per_element


def kernel_path(model: Encoder, batch: Batch) -> str | None:
    """The kernels in words, or None if no exchanger has any."""
    if any(exchanger.can_fuse for exchanger in _exchangers(model)):
        return describe_path(batch.device, next(model.parameters()).dtype)
    return None


def _exchangers(model: Encoder) -> list[NormedExchanger]:
    return [module for module in model.modules() if isinstance(module, NormedExchanger)]
