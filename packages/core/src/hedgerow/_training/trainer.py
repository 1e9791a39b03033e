"""The training loop, with selection on validation and early stopping."""

from __future__ import annotations

import copy
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any

import attrs
import torch
from torch import Tensor, nn

from .._base.errors import DivergedError
from .._fitted.fitted import Fitted
from .._nn.seeding import seeded
from .._nn.transfers import on_host
from .._tasks.task import Task
from .batches import Batches
from .casting import CastTogether
from .example import Example
from .group import ProcessGroup
from .optimizer import Optimizer
from .replay import ReplayedSteps
from .snapshot import Snapshot

# From the number of a step and its learning rate to its loss.
TakeStep = Callable[[int, float], Tensor]
_WARM_UP_SHARE = 0.05


@attrs.frozen
class Progress:
    """Where training stands after an epoch.

    Attributes:
        epoch: The epoch just finished, counted from 1.
        epochs: The most that will run.
        loss: Its training loss.
        metric: The name of the validation score.
        score: The latest validation score, if there is one yet.
        best_score: The score of the weights that would be kept now.
        best_epoch: Their epoch.
    """

    epoch: int
    epochs: int
    loss: float
    metric: str
    score: float | None
    best_score: float | None
    best_epoch: int


class Trainer:
    """Trains a network. Each step seeds its own randomness, so a resumed run repeats exactly."""

    def __init__(self, fitted: Fitted, batches: Batches, device: torch.device, group: ProcessGroup) -> None:
        self.batches, self.task, self.group = batches, fitted.task, group
        self.settings, self.device = fitted.settings.training, device
        self.network = fitted.network.to(self.device)
        self.validated = copy.deepcopy(self.network) if self.settings.averaging else self.network
        self.optimizer = Optimizer(self.network, self.settings.weight_decay, self.settings.optimizer == "muon")
        self.history: list[dict[str, float]] = []
        self.best_epoch = 0
        self.best_weights = _copy_of_weights(self.validated)

    def fit(self, on_epoch: Callable[[Progress], None] | None, save_checkpoint: Callable[[Trainer], None]) -> None:
        """Train to the end, and leave the best weights in the network."""
        saved_at = time.monotonic()
        with self._stepping() as take_step:
            while not self._is_finished():
                self._run_epoch(len(self.history) + 1, take_step)
                if self._is_finished() or time.monotonic() - saved_at >= self.settings.checkpoint_seconds:
                    save_checkpoint(self)
                    saved_at = time.monotonic()
                if on_epoch:
                    on_epoch(self._progress())
        self.network.load_state_dict(self.best_weights)

    @property
    def seconds_per_step(self) -> float:
        """The median step, leaving out the first epoch, which compiles kernels and claims memory."""
        epochs = self.history[1:] or self.history
        return statistics.median(row["seconds"] for row in epochs) / self.batches.steps_per_epoch

    def _is_finished(self) -> bool:
        done, patience = len(self.history), self.settings.patience
        has_lost_patience = patience > 0 and self.best_epoch > 0 and done - self.best_epoch >= patience
        return done >= self.settings.epochs or has_lost_patience

    def _run_epoch(self, epoch: int, take_step: TakeStep) -> None:
        started, steps = time.perf_counter(), self.batches.steps_per_epoch
        loss = float(sum(self._step((epoch - 1) * steps + step + 1, take_step) for step in range(steps))) / steps
        row = {"epoch": epoch, "loss": loss, "seconds": time.perf_counter() - started}
        if not math.isfinite(loss):
            cause = f"Set lr below {self.settings.lr:g}." if epoch * steps > 1 else ""
            if epoch == 1:
                cause = f"Check the features for huge values. {cause}".strip()
            raise DivergedError(f"Training diverged: the loss is {loss} in epoch {epoch}. {cause}")
        self.history.append(row)
        is_due = epoch % self.settings.validate_every == 0 or epoch == self.settings.epochs
        if is_due and self.batches.has_validation:
            row |= self._validate()
        if is_due and (not self.best_epoch or self._rank(row) > self._rank(self.history[self.best_epoch - 1])):
            self.best_epoch, self.best_weights = epoch, _copy_of_weights(self.validated)

    def _rank(self, row: Mapping[str, float]) -> tuple[float, ...]:
        """By validation score, then by validation loss. With no validation items, the latest is best."""
        if not self.batches.has_validation:
            return (row["epoch"],)
        return row[f"valid_{self.task.selection}"], -row["valid_loss"]

    @contextmanager
    def _stepping(self) -> Iterator[TakeStep]:
        if (steady := self.batches.steady()) is None:
            yield self._descend_on_shards
            return
        snapshot = partial(Snapshot, self.network, self.optimizer)
        with closing(ReplayedSteps(steady, self._descend, snapshot, self.settings, self.device)) as steps:
            yield steps.take

    def _step(self, step: int, take_step: TakeStep) -> Tensor:
        self.network.train()
        loss = take_step(step, self._learning_rate(step))
        if self.settings.averaging:
            self._average(step)
        return loss

    def _descend(self, example: Example, lr: Tensor) -> Tensor:
        is_cast = self.settings.precision == "bfloat16" and self.settings.recompute != "on"
        with CastTogether(self.network, torch.bfloat16) if is_cast else nullcontext():
            loss = self._loss(example)
        loss.backward()
        self.optimizer.step(lr)
        return loss.detach()

    def _descend_on_shards(self, step: int, lr: float) -> Tensor:
        """Step along the gradient of the mean loss over all shards, as if they were one batch."""
        shards, total_loss, total_weight = self.batches.shards, torch.zeros((), device=self.device), 0.0
        for shard in self.group.part_of(range(shards)):
            with seeded(self.settings.seed, step * shards + shard, self.device):
                example = self.batches.draw(step, shard)
                if len(example.targets):
                    weight = self.task.loss_weight(on_host(example.targets)) if shards > 1 else 1
                    loss = self._loss(example) * weight
                    loss.backward()
                    total_loss, total_weight = total_loss + loss.detach(), total_weight + weight
        if shards > 1:
            total_loss = self.group.average(self.network, total_loss, total_weight)
        self.optimizer.step(lr)
        return total_loss

    def _loss(self, example: Example) -> Tensor:
        with self._autocast():
            outputs, own_loss = example.run(self.network)
        loss = (example.loss or self.task.loss)(outputs.float(), example.targets)
        return loss if own_loss is None else loss + own_loss

    def _learning_rate(self, step: int) -> float:
        if self.settings.schedule == "constant":
            return self.settings.lr
        steps = self.settings.epochs * self.batches.steps_per_epoch
        warm_up = min(1.0, step / (_WARM_UP_SHARE * steps))
        return self.settings.lr * warm_up * (1 + math.cos(math.pi * (step - 1) / steps)) / 2

    @torch.no_grad()
    def _average(self, step: int) -> None:
        decay = min(self.settings.averaging, (step - 1) / (step + 3))  # forget the initial weights quickly
        torch._foreach_lerp_(list(self.validated.parameters()), list(self.network.parameters()), 1 - decay)
        for copied, buffer in zip(self.validated.buffers(), self.network.buffers(), strict=True):
            copied.copy_(buffer)

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        with self._autocast():
            outputs, targets = self.batches.validate(self.validated.eval())
        return validation_scores(self.task, outputs.float().cpu(), targets.cpu())

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.settings.precision == "bfloat16")

    def _progress(self) -> Progress:
        key, last = f"valid_{self.task.selection}", self.history[-1]
        recent = reversed(self.history[-self.settings.validate_every :])
        score = next((row[key] for row in recent if key in row), None)
        best = self.history[self.best_epoch - 1].get(key) if self.best_epoch else None
        epoch, metric = len(self.history), self.task.selection
        return Progress(epoch, self.settings.epochs, last["loss"], metric, score, best, self.best_epoch)

    def state(self) -> dict[str, Any]:
        """All that is needed to carry on: JSON data with tensors among its values."""
        return {
            "history": self.history,
            "best_epoch": self.best_epoch,
            "weights": self.network.state_dict(),
            "average": self.validated.state_dict() if self.settings.averaging else None,
            "best_weights": self.best_weights,
            "moments": self.optimizer.moments,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.history, self.best_epoch = state["history"], state["best_epoch"]
        self.best_weights = state["best_weights"]
        self.network.load_state_dict(state["weights"])
        if state["average"]:
            self.validated.load_state_dict(state["average"])
        self.optimizer.restore(state["moments"])


def validation_scores(task: Task, outputs: Tensor, targets: Tensor) -> dict[str, float]:
    """Under the names that they have in a run's history."""
    scores = {"loss": float(task.loss(outputs, targets).nan_to_num()), **task.metrics(outputs, targets)}
    return {f"valid_{name}": score for name, score in scores.items()}


def _copy_of_weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: weight.clone() for name, weight in network.state_dict().items()}
