"""Full-batch steps on a GPU: replayed from a CUDA graph, if on a trial that gives what plain steps do."""

import logging
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from .._base.settings import Training
from .._nn.seeding import seeded
from .._nn.transfers import sent, staged
from .cuda_graph import CudaGraph, NotReplayable
from .example import Example
from .snapshot import Snapshot
from .steady import Drawn, SteadyBatches

log = logging.getLogger("hedgerow")
Replay = Callable[[Drawn], Tensor]
# Each step of the trial has its own rate, labels and random numbers, and none has those that were recorded.
_RECORDED_SHARE, _TRIAL_SHARES = 0.05, (0.1, 0.2, 0.4)
_LOSS_TOLERANCE = 1e-5


class ReplayedSteps:
    """A replayed step and a plain one do the same work, so the trial's verdict changes only the speed.

    Args:
        descend: Takes a step on an example at a learning rate, and returns the loss.
        snapshot: Copies all that `descend` changes.
    """

    def __init__(
        self,
        batches: SteadyBatches,
        descend: Callable[[Example, Tensor], Tensor],
        snapshot: Callable[[], Snapshot],
        settings: Training,
        device: torch.device,
    ) -> None:
        self.batches, self.descend, self.snapshot = batches, descend, snapshot
        self.settings, self.device = settings, device
        self._ahead: dict[int, Drawn] = {}

    def take(self, step: int, lr: float) -> Tensor:
        """Take a step, and return its loss without waiting for it."""
        drawn = self._ahead[step] if step in self._ahead else self._draw(step)
        loss = self._take(self._replay, step, drawn, lr)
        self._ahead = {step + 1: self._draw(step + 1)}  # while the device is busy
        return loss

    def close(self) -> None:
        """Give the graph's memory back now. It refers to this object, so it would wait for the garbage collector."""
        vars(self).pop("_replay", None)

    def _draw(self, step: int) -> Drawn:
        with seeded(self.settings.seed, step):
            return self.batches.draw()

    def _take(self, how: Replay, step: int, drawn: Drawn, lr: float) -> Tensor:
        with seeded(self.settings.seed, step, self.device):  # a replay reads the generator's state as it starts
            return how({**drawn, "lr": torch.tensor(lr, dtype=torch.float32)})

    def _plain(self, drawn: Drawn) -> Tensor:
        return self._work(self._sent(drawn))

    def _sent(self, drawn: Drawn) -> Drawn:
        return {name: sent(x, self.device) for name, x in drawn.items()}

    def _work(self, on_device: Drawn) -> Tensor:
        return self.descend(self.batches.example(on_device), on_device["lr"])

    @cached_property
    def _replay(self) -> Replay:
        """Made at the first step, when any checkpoint has been restored."""
        if self.settings.recompute == "on":  # memory is short, and launches are not what takes the time
            return self._plain
        start = self.snapshot()
        # An error here is the model's own, and these steps compile the kernels and fill the caches.
        losses, expected = self._trial(self._plain, start)
        try:
            if not losses.isfinite().all():  # nothing can be compared, and the trainer will say that it diverges
                return self._plain
            replay = self._recorded()
            found_losses, found = self._trial(replay, start)
            if not torch.allclose(found_losses, losses, rtol=_LOSS_TOLERANCE):
                raise NotReplayable("on a trial it gave another loss than the plain step")
            if kind := found.differs_from(expected, start):
                raise NotReplayable(f"on a trial it gave other {kind} than the plain step")
        except Exception as error:
            said = str(error).partition("\n")[0].rstrip(".")
            reason = said if isinstance(error, NotReplayable) else f"recording it failed ({said or repr(error)})"
            log.warning("The step is not replayed as a CUDA graph, because %s. Taking plain steps.", reason)
            return self._plain
        finally:
            start.restore()
        log.info("The step is replayed as a CUDA graph, which matched the plain step on a trial.")
        return replay

    def _trial(self, how: Replay, start: Snapshot) -> tuple[Tensor, Snapshot]:
        start.restore()
        rates = (share * self.settings.lr for share in _TRIAL_SHARES)
        losses = [self._take(how, step, self._draw(step), lr) for step, lr in enumerate(rates, 1)]
        return torch.stack(losses), self.snapshot()

    def _recorded(self) -> Replay:
        step = len(_TRIAL_SHARES) + 1
        slots = self._sent({**self._draw(step), "lr": torch.tensor(_RECORDED_SHARE * self.settings.lr).float()})

        def fits(drawn: Drawn) -> bool:
            return all(x.shape == slots[name].shape for name, x in drawn.items())

        if not all(fits(self._draw(earlier)) for earlier in range(1, step)):  # the trial would not reach the graph
            raise NotReplayable("its shapes change from step to step")
        with seeded(self.settings.seed, step, self.device):
            graph = CudaGraph(lambda: self._work(slots), self.device)

        def replay(drawn: Drawn) -> Tensor:
            if not fits(drawn):
                return self._plain(drawn)
            for name, x in drawn.items():
                slots[name].copy_(staged(x), non_blocking=True)
            return graph.replay()

        return replay
