"""A task's loss on items that are padded to a fixed length with copies of the first."""

import torch
from torch import Tensor

from .task import Task

_TRIAL_ITEMS = 64


def padded(x: Tensor, length: int) -> Tensor:
    return torch.cat([x, x[:1].expand(length - len(x), *x.shape[1:])])


def padding_weight(task: Task, targets: Tensor, length: int) -> Tensor:
    """The weight in the loss of the real `targets` and the copies together, as a multiple of that of the real ones."""
    return torch.tensor(1 + (length - len(targets)) * task.loss_weight(targets[:1]) / task.loss_weight(targets))


def padded_loss(task: Task, is_real: Tensor, weight: Tensor, outputs: Tensor, targets: Tensor) -> Tensor:
    """The loss of the real items. The copies get no gradient, and their share is taken out of the mean again."""
    fixed = outputs.detach()
    of_all = task.loss(outputs.where(is_real[:, None], fixed), targets)
    return task.loss(fixed[:1], targets[:1]).lerp(of_all, weight.to(of_all.dtype))


def bears_padding(task: Task, targets: Tensor) -> bool:
    """Whether that is right on a trial. It is not for a loss that compares items, such as a ranking loss."""
    targets = targets[:: -(-len(targets) // _TRIAL_ITEMS)]
    count, length = len(targets), 2 * len(targets)
    outputs = torch.randn(count, task.outputs, generator=torch.Generator().manual_seed(0))
    is_real, weight = torch.arange(length) < count, padding_weight(task, targets, length)
    found = padded_loss(task, is_real, weight, padded(outputs, length), padded(targets, length))
    return torch.allclose(found, task.loss(outputs, targets), rtol=1e-5)
