"""Counting the bytes of the tensors that some code makes, while they live."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class Meter(TorchFunctionMode):
    """Within `with`, it sees what torch's functions return. `note` also takes what they keep to themselves."""

    def __init__(self) -> None:
        super().__init__()
        self.live = self.peak = 0
        self._seen = weakref.WeakSet[torch.UntypedStorage]()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        self._seen.update(_storages(args))  # those that are new to it were there before, as the weights were
        result = func(*args, **(kwargs or {}))
        self.note(result)
        return result

    def note(self, values: Any) -> None:
        for storage in _storages(values):
            if storage not in self._seen:
                self._seen.add(storage)
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())

    def survivors(self) -> list[torch.UntypedStorage]:
        """The memory that it has seen, made or only read, and that is still in use."""
        return list(self._seen)

    def _add(self, size: int) -> None:
        self.live += size
        self.peak = max(self.peak, self.live)


def _storages(values: Any) -> list[torch.UntypedStorage]:
    if isinstance(values, list | tuple):
        return [storage for value in values for storage in _storages(value)]
    return [values.untyped_storage()] if isinstance(values, Tensor) and values.layout == torch.strided else []
