"""Taking a fitted pipeline through training to a finished run."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Any

import attrs
import numpy as np
import torch

from .._data.formats import save
from .._data.splits import Split
from .._data.store import IncidenceStore
from .._data.table import SPLITS, TEST, TRAIN, VALID
from .._errors import DivergedError
from .._runs import folder as files
from .._runs.folder import RunFolder
from .._runs.new_data import warn_of_unknown_classes
from .._runs.run import Run, open_run
from .._scratch import scratch_folder
from .._tasks.intervals import Scores
from .hardware import give_back_memory, peak_memory_mb, reusing_memory
from .pipeline import Lookups, Pipeline
from .plan import log_plan
from .processes import resume_in_processes
from .team import Team
from .trainer import Progress, Trainer

log = logging.getLogger("hedgerow")
OnEpoch = Callable[[Progress], None]
_MOST_TO_CALIBRATE_ON = 2**18


@attrs.define(eq=False)
class Job:
    """Only a team's leader has a `folder`. `lookups` are made anew where there are none."""

    pipeline: Pipeline
    store: IncidenceStore
    split: Split
    device: torch.device
    team: Team
    folder: RunFolder | None
    on_epoch: OnEpoch | None
    lookups: Lookups | None = None

    def run_here(self, *, is_new: bool) -> Run:
        pipeline, team, folder = self.pipeline, self.team, self.folder
        pipeline.network.model.recompute = pipeline.settings.training.recompute == "on"
        examples, self.lookups = pipeline.examples(self.store, self.split, self.device, self.lookups, team), None
        if folder and is_new:
            self._start(folder)
        has_validation = examples.validation is not None  # every process takes part in making it
        if team.leads:
            log_plan(pipeline, self.split, examples, has_validation)
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)
        trainer = Trainer(pipeline, examples, team)
        if checkpoint := team.from_leader(self._read_checkpoint()):
            with folder.in_training.reading(files.CHECKPOINT) if folder else nullcontext():
                trainer.restore(checkpoint)
        give_back_memory()
        with reusing_memory(), closing(examples):
            trainer.fit(self.on_epoch if team.leads else None, self._save_checkpoint)

        metrics = self._score_and_calibrate(trainer) if team.leads else {}
        if folder:
            Run(
                pipeline, self.store, self.split, metrics, trainer.history, folder.in_training, self.device
            ).save_results()
            folder.finish_replacing()
        metrics, pipeline.task.state = team.from_leader((metrics, pipeline.task.state))
        return Run(pipeline, self.store, self.split, metrics, trainer.history, folder, self.device)

    def run_in_processes(self) -> Run:
        """They find all they need in the run's folder, so a run without one borrows one."""
        self.lookups = None
        with nullcontext(self.folder.path) if self.folder else scratch_folder(0, "Sharing the data") as path:
            self._start(RunFolder(path))
            resume_in_processes(path, self.pipeline.settings.training.devices, self.device.type, self.on_epoch)
            run = open_run(path, device=str(self.device))
        if self.folder:
            return run
        return Run(run._pipeline, self.store, self.split, run.metrics, run.history, None, self.device)

    def _start(self, folder: RunFolder) -> None:
        with folder.starting() as fresh:
            save(self.store, fresh.path / files.DATA)
            fresh.write_state(files.FITTED, {**self.pipeline.state(), "split": self.split})
            fresh.write_settings(self.pipeline.settings.flat())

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
        task, answers = trainer.task, trainer.examples.answers()
        if not all(found.outputs.isfinite().all() for found in answers.values()):
            raise DivergedError(f"Training diverged: the outputs are not finite. Set lr below {trainer.settings.lr:g}.")
        held_out = self.pipeline.labels(self.store)[np.flatnonzero(self.split > TRAIN)]
        warn_of_unknown_classes(task, held_out, "the validation and test")
        constant = self.pipeline.constant(self.store, self.split)
        scores = {SPLITS[part]: Scores.of(task, found, constant) for part, found in answers.items()}
        if VALID in answers:
            stride = -(-len(answers[VALID].outputs) // _MOST_TO_CALIBRATE_ON)
            task.calibrate(answers[VALID].outputs[::stride], answers[VALID].targets[::stride])
        details = {part: found.details() for part, found in scores.items()}
        return {
            **{SPLITS[part]: dict(scores.get(SPLITS[part], {})) for part in (VALID, TEST)},
            **{key: {part: details[part][key] for part in details} for key in ("items", "intervals", "constant")},
            "best_epoch": trainer.best_epoch,
            "epochs": len(trainer.history),
            "seconds_per_step": trainer.seconds_per_step,
            "peak_memory_mb": peak_memory_mb(trainer.device),
        }
