"""Taking a fitted value through training to a finished run."""

import logging
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Any

import attrs
import numpy as np
import torch

from .._data.table import SPLITS, TEST, TRAIN, VALID
from .._fitted.inputs import Inputs
from .._fitted.outputs import held_out_answers
from .._nn.hardware import give_back_memory, peak_memory_mb, reusing_memory
from .._runs import folder as files
from .._runs.folder import RunFolder
from .._runs.run import Run
from .._runs.saved import write_results
from .._tasks.query import RunData
from .._tasks.scores import DETAILS, Scores
from .._tasks.task import warn_of_unknown_classes
from .batches import FullBatches
from .group import ProcessGroup
from .plan import log_plan
from .sampled import SampledBatches
from .timing import log_clock
from .trainer import Progress, Trainer

log = logging.getLogger("hedgerow")
OnEpoch = Callable[[Progress], None]
_MOST_TO_CALIBRATE_ON = 2**18


@attrs.frozen(eq=False)
class Job:
    """Only the main process of a `group` has a `folder`, which holds the start of the run."""

    inputs: Inputs
    data: RunData
    group: ProcessGroup
    folder: RunFolder | None
    on_epoch: OnEpoch | None

    def run(self) -> Run:
        fitted, device, group, folder = self.inputs.fitted, self.inputs.device, self.group, self.folder
        fitted.network.model.recompute = self.data.settings.recompute == "on"
        is_sampled = self.data.settings.batch_size
        batches = SampledBatches(self.inputs, self.data, group) if is_sampled else FullBatches(self.inputs, self.data)
        if group.is_main:
            log_clock(self.data.store, fitted.task, fitted.settings, self.data.clock.pace() if self.data.clock else "")
            log_plan(self.inputs, self.data, batches)
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        trainer = Trainer(fitted, batches, device, group)
        if checkpoint := group.broadcast(self._read_checkpoint()):
            with folder.in_training.reading(files.CHECKPOINT) if folder else nullcontext():
                trainer.restore(checkpoint)
        give_back_memory()
        with reusing_memory(), closing(batches):
            trainer.fit(self.on_epoch if group.is_main else None, self._save_checkpoint)

        metrics = self._score_and_calibrate(trainer) if group.is_main else {}
        if folder:
            write_results(folder.in_training, fitted, self.data, trainer.history, metrics)
            folder.finish_replacing()
        metrics, fitted.task.state = group.broadcast((metrics, fitted.task.state))
        return Run(fitted, self.data, trainer.history, metrics, folder, device)

    def _read_checkpoint(self) -> dict[str, Any] | None:
        if not self.folder or not self.folder.in_training.has(files.CHECKPOINT):
            return None
        checkpoint = self.folder.in_training.read_state(files.CHECKPOINT)
        log.info("Resuming after epoch %d.", len(checkpoint.get("history", ())))
        return checkpoint

    def _save_checkpoint(self, trainer: Trainer) -> None:
        if self.folder:
            self.folder.in_training.write_state(files.CHECKPOINT, trainer.state())

    def _score_and_calibrate(self, trainer: Trainer) -> dict[str, Any]:
        task, answers = trainer.task, held_out_answers(self.inputs.fitted, self.inputs, self.data)
        held_out = task.labels(self.data.store)[np.flatnonzero(self.data.split > TRAIN)]
        warn_of_unknown_classes(task, held_out, "the validation and test")
        scores = {SPLITS[part]: Scores.of(task, found, self.data) for part, found in answers.items()}
        if VALID in answers:
            query, outputs = answers[VALID]
            stride = -(-len(outputs) // _MOST_TO_CALIBRATE_ON)
            task.calibrate(outputs[::stride], query.targets[::stride])
        details = {part: found.details() for part, found in scores.items()}
        keys = DETAILS if self.data.clock else DETAILS[:3]
        return {
            **{SPLITS[part]: dict(scores.get(SPLITS[part], {})) for part in (VALID, TEST)},
            **{key: {part: details[part][key] for part in details} for key in keys},
            "best_epoch": trainer.best_epoch,
            "epochs": len(trainer.history),
            "seconds_per_step": trainer.seconds_per_step,
            "peak_memory_mb": peak_memory_mb(trainer.device),
        }
