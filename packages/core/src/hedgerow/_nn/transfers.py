"""Moving tensors to a device without making the host wait for it. On the CPU, none of this does anything."""

import torch
from torch import Tensor

# Pinned memory is never given back, and what is larger than this is sent once.
_MOST_PINNED_BYTES = 2**28
_ORIGINAL = "_hedgerow_original"


def staged(x: Tensor) -> Tensor:
    """A host tensor in memory from which a GPU can fetch it by itself."""
    return x.pin_memory() if x.is_cpu and x.nbytes <= _MOST_PINNED_BYTES else x


def sent(x: Tensor, device: torch.device) -> Tensor:
    """`x.to(device)`."""
    return staged(x).to(device, non_blocking=True) if device.type == "cuda" else x.to(device)


def mirrored(x: Tensor, device: torch.device) -> Tensor:
    """`sent`, for a tensor that nobody will change. The copy remembers its original for `on_host`."""
    copy = sent(x, device)
    if x.is_cpu and copy is not x:
        setattr(copy, _ORIGINAL, x)
    return copy


def original(x: Tensor) -> Tensor:
    """What `x` mirrors, or else itself."""
    return getattr(x, _ORIGINAL, x)


def on_host(x: Tensor) -> Tensor:
    """`x.cpu()`, which waits for the device only if `x` was not `mirrored`."""
    return original(x).cpu()
