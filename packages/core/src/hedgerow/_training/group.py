"""The processes that train one run together, on torch.distributed."""

from __future__ import annotations

import atexit
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import attrs
import torch
import torch.distributed as dist
from torch import Tensor, nn

from .._base.errors import HedgerowError, LostWorkerError
from .._base.launch import launched_size, local_rank
from .._nn.transfers import sent

T = TypeVar("T")
# The others wait this long while the first process fits transforms or predicts. A lost one is noticed at once.
_PATIENCE = timedelta(days=7)


@attrs.frozen
class ProcessGroup:
    """This process's place among them. The first is the main one: it alone plans, reports and writes."""

    rank: int = 0
    size: int = 1
    backend_group: Any = None

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def own(self, device: torch.device) -> torch.device:
        """This process's GPU, where the group uses GPUs."""
        if self.size == 1 or device.type != "cuda":
            return device
        if (place := local_rank() or 0) >= torch.cuda.device_count():
            raise HedgerowError(f"Process {place + 1} has no GPU: this machine has {torch.cuda.device_count()}.")
        torch.cuda.set_device(place)
        return torch.device("cuda", place)

    def part_of(self, work: Sequence[T]) -> Sequence[T]:
        return work[self.rank * len(work) // self.size : (self.rank + 1) * len(work) // self.size]

    def broadcast(self, value: Any) -> Any:
        box = [value]
        if self.size > 1:
            with _noticing_losses():
                dist.broadcast_object_list(box, 0, self.backend_group)
        return box[0]

    def gather(self, tensors: list[Tensor]) -> Tensor:
        """Every process's rows, in the order of the ranks."""
        gathered = [tensors] * self.size
        if self.size > 1:
            with _noticing_losses():
                dist.all_gather_object(gathered, [x.cpu() for x in tensors], self.backend_group)
        return torch.cat([x for of_rank in gathered for x in of_rank])

    @torch.no_grad()
    def average(self, module: nn.Module, loss: Tensor, weight: float) -> Tensor:
        """Divide the sums of the processes' gradients and losses by the sum of their weights. Returns that loss."""
        weights = list(module.parameters())
        flags = sent(torch.tensor([weight, *(w.grad is not None for w in weights)], dtype=loss.dtype), loss.device)
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        sums = torch.cat([x.flatten() for x in (loss, flags, *gradients)])
        if self.size > 1:
            with _noticing_losses():
                dist.all_reduce(sums)
        loss, total, has_gradient, flat = sums.split([1, 1, len(weights), len(sums) - len(flags) - 1])
        total = total.clamp(min=torch.finfo(total.dtype).tiny)
        means = (flat / total).split([w.numel() for w in weights])
        for w, mean, is_used in zip(weights, means, has_gradient.tolist(), strict=True):
            w.grad = mean.view_as(w) if is_used else None
        return torch.div(loss, total)[0]


ALONE = ProcessGroup()


def group_for(devices: int | None) -> ProcessGroup:
    """The processes that were launched with this one, unless a single device was asked for."""
    return _launched_group() if devices != 1 and launched_size() > 1 else ALONE


@functools.cache
def _launched_group() -> ProcessGroup:
    with _noticing_losses():
        if not dist.is_initialized():
            dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
            atexit.register(dist.destroy_process_group)
        return ProcessGroup(dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo", timeout=_PATIENCE))


@contextmanager
def _noticing_losses() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        if "nccl" in str(error).lower():  # its errors are mostly of drivers and networks, and say what to do
            raise HedgerowError(f"The GPUs could not exchange gradients. {error}") from error
        raise LostWorkerError(
            "Another process of this job has ended. If it gave no error of its own, continue with --resume."
        ) from error
