"""Taking a fitted value through training to a finished run."""

import copy
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from typing import Any

import attrs
import numpy as np
import torch

from .._data.table import SPLITS, TEST, TRAIN, VALID
from .._fitted.fitted import Fitted
from .._fitted.inputs import Inputs
from .._fitted.outputs import answers, held_out_answers
from .._nn.estimator import Estimator
from .._nn.hardware import give_back_memory, peak_memory_mb, reusing_memory
from .._runs import folder as files
from .._runs.folder import RunFolder
from .._runs.run import Run
from .._runs.saved import Epochs, write_results
from .._tasks.query import Answers, RunData
from .._tasks.scores import DETAILS, Scores
from .._tasks.task import items_within, warn_of_unknown_classes
from .batches import FullBatches
from .estimating import Examples, blended, can_blend_afterwards, weigh
from .group import ProcessGroup
from .plan import log_plan, log_task
from .refitting import refitted, with_nothing_held_out
from .sampled import SampledBatches
from .timing import log_clock
from .trainer import Progress, Trainer, validation_scores

log = logging.getLogger("hedgerow")
OnEpoch = Callable[[Progress], None]
_MOST_TO_CALIBRATE_ON = 2**18
_VALUES_TO_CALIBRATE_ON = 2**22


@attrs.frozen(eq=False)
class Job:
    """Only the main process of a `group` has a `folder`, which holds the start of the run."""

    inputs: Inputs
    data: RunData
    group: ProcessGroup
    folder: RunFolder | None
    on_epoch: OnEpoch | None

    def run(self) -> Run:
        fitted, start = self.inputs.fitted, self.inputs.fitted.start
        if start and fitted.is_refit:
            self._refit()
            return self._finished([dict(row) for row in start.history], dict(start.metrics))
        first_state = copy.deepcopy(fitted.task.state)
        history, metrics = self._train_and_score()
        if self.data.settings.refit and (self.data.split > TRAIN).any():
            return self._refitting(first_state, history, metrics).run()
        return self._finished(history, metrics)

    def _train_and_score(self) -> tuple[Epochs, dict[str, Any]]:
        fitted, device, group = self.inputs.fitted, self.inputs.device, self.group
        studied: Mapping[str, Any] = {}
        if group.is_main:
            log_clock(self.data.store, fitted.task, fitted.settings, self.data.clock.pace() if self.data.clock else "")
            log_task(self.inputs, self.data)
            studied = fitted.task.study(self.data)
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        model = fitted.network.model
        history, metrics = self._fit_estimator(model) if isinstance(model, Estimator) else self._train_network()
        if group.is_main:
            facts, held_out = self._blend()
            metrics |= {**studied, **facts, **(fitted.start.metrics if fitted.start else {})}
            held_out = held_out or held_out_answers(fitted, self.inputs, self.data, to_score=True)
            metrics = {**self._score_and_calibrate(held_out), **metrics}
        return history, metrics

    def _refitting(self, first_state: Mapping[str, Any], history: Epochs, metrics: Mapping[str, Any]) -> "Job":
        """The job of the refit. One file replaces the run's start with its own, so either can be resumed."""
        data, group = with_nothing_held_out(self.data), self.group
        if not group.is_main:
            fitted = Fitted.restore(self.inputs.fitted.settings, group.broadcast(None))
            return attrs.evolve(self, inputs=Inputs(fitted, data.store, self.inputs.device), data=data)
        inputs = refitted(self.inputs, self.data, first_state, history, metrics)
        if self.folder:
            self.folder.in_training.write_state(files.FITTED, {**inputs.fitted.state(), "split": data.split})
        group.broadcast(inputs.fitted.state())
        return attrs.evolve(self, inputs=inputs, data=data)

    def _refit(self) -> None:
        fitted, model = self.inputs.fitted, self.inputs.fitted.network.model
        if self.group.is_main:
            log.info("Refitting on the validation and test labels too. The scores stay those measured before.")
        estimators = [fitted.blend.estimators[name] for name in fitted.blend.weights]
        if isinstance(model, Estimator):
            estimators.append(model)
        else:
            self._train_network()
        if estimators and self.group.is_main:
            examples = Examples.for_refit(self.inputs, self.data)
            for estimator in estimators:
                examples.teach(estimator, self.data.settings.seed)

    def _finished(self, history: Epochs, metrics: dict[str, Any]) -> Run:
        fitted, device, folder = self.inputs.fitted, self.inputs.device, self.folder
        if fitted.start:  # from here on, the last checkpoint has all that resuming needs
            fitted = attrs.evolve(fitted, start=attrs.evolve(fitted.start, weights={}))
        metrics = {**metrics, "peak_memory_mb": peak_memory_mb(device)}
        if folder:
            write_results(folder.in_training, fitted, self.data, history, metrics)
            folder.finish_replacing()
        metrics, state = self.group.broadcast((metrics, fitted.state()))
        fitted.restore_results(state)
        return Run(fitted, self.data, history, metrics, folder, device)

    def _train_network(self) -> tuple[Epochs, dict[str, Any]]:
        fitted, group, folder = self.inputs.fitted, self.group, self.folder
        fitted.network.model.recompute = self.data.settings.recompute == "on"
        is_sampled = self.data.settings.batch_size
        batches = SampledBatches(self.inputs, self.data, group) if is_sampled else FullBatches(self.inputs, self.data)
        if group.is_main:
            log_plan(self.inputs, self.data, batches)
        course = fitted.start.course if fitted.start else {}
        trainer = Trainer(fitted.with_training(**course), batches, self.inputs.device, group)
        if checkpoint := group.broadcast(self._read_checkpoint()):
            with folder.in_training.reading(files.CHECKPOINT) if folder else nullcontext():
                trainer.restore(checkpoint)
        give_back_memory()
        with reusing_memory(), closing(batches):
            trainer.fit(self.on_epoch if group.is_main else None, self._save_checkpoint)
        return trainer.history, _course(trainer.best_epoch, len(trainer.history), trainer.seconds_per_step)

    def _fit_estimator(self, estimator: Estimator) -> tuple[Epochs, dict[str, Any]]:
        """The fit counts as one epoch."""
        started, task = time.perf_counter(), self.inputs.fitted.task
        examples = Examples.of(self.inputs, self.data)
        examples.teach(estimator, self.data.settings.seed)
        row = {"epoch": 1, "loss": examples.training.loss(estimator.estimate(examples.training.x))}
        row["seconds"] = time.perf_counter() - started
        if examples.validation and examples.validation_query:
            outputs = torch.tensor(estimator.estimate(examples.validation.x))
            row |= validation_scores(task, outputs, examples.validation_query.targets)
        if self.on_epoch and self.group.is_main:
            score = row.get(f"valid_{task.selection}")
            self.on_epoch(Progress(1, 1, row["loss"], task.selection, score, score, 1))
        return [row], _course(1, 1, row["seconds"])

    def _blend(self) -> tuple[dict[str, Any], Mapping[int, Answers]]:
        """Its facts, and the held-out answers to score if they come without another pass of the network."""
        fitted, inputs = self.inputs.fitted, self.inputs
        if not fitted.blend.estimators or not (self.data.split == VALID).any():
            return {}, {}
        # Estimators cannot carry on, and would take most of an update's time.
        examples = Examples.of(inputs, self.data, is_quick=fitted.start is not None)
        if (query := examples.validation_query) is None:
            return {}, {}
        alone = held_out_answers(fitted, inputs, self.data) if can_blend_afterwards(inputs, self.data) else {}
        asked, outputs = alone[VALID] if alone else answers(fitted, inputs, query)[0]
        for estimator in fitted.blend.estimators.values():
            examples.teach(estimator, self.data.settings.seed)
        own = outputs[np.searchsorted(asked.items, query.items)]
        facts = weigh(fitted.blend, fitted.task, self.data.settings.model, own, examples)
        return {"blend": facts}, blended(inputs, alone)

    def _read_checkpoint(self) -> dict[str, Any] | None:
        if not self.folder or not self.folder.in_training.has(files.CHECKPOINT):
            return None
        checkpoint = self.folder.in_training.read_state(files.CHECKPOINT)
        if checkpoint.get("is_refit", False) != self.inputs.fitted.is_refit:  # it is that of the stage before
            return None
        log.info("Resuming after epoch %d.", len(checkpoint.get("history", ())))
        return checkpoint

    def _save_checkpoint(self, trainer: Trainer) -> None:
        if self.folder:
            self.folder.in_training.write_state(
                files.CHECKPOINT, {**trainer.state(), "is_refit": self.inputs.fitted.is_refit}
            )

    def _score_and_calibrate(self, held_out: Mapping[int, Answers]) -> dict[str, Any]:
        fitted, task = self.inputs.fitted, self.inputs.fitted.task
        labels = task.labels(self.data.store)[np.flatnonzero(self.data.split > TRAIN)]
        warn_of_unknown_classes(task, labels, "the validation and test")
        scores = {SPLITS[part]: Scores.of(task, found, self.data) for part, found in held_out.items()}
        if VALID in held_out:
            query, outputs = held_out[VALID]
            if outputs.shape[1] < task.outputs:  # these are decisions
                query = query.thinned(items_within(task, _VALUES_TO_CALIBRATE_ON))
                outputs = answers(fitted, self.inputs, query)[0].outputs
            stride = -(-len(outputs) // _MOST_TO_CALIBRATE_ON)
            task.calibrate(outputs[::stride], query.targets[::stride])
            task.calibrate_whole(held_out[VALID], self.data)
        details = {part: found.details() for part, found in scores.items()}
        keys = [key for key in DETAILS if key in DETAILS[:3] or any(key in each for each in details.values())]
        return {
            **{SPLITS[part]: dict(scores.get(SPLITS[part], {})) for part in (VALID, TEST)},
            **{key: {part: details[part][key] for part in details if key in details[part]} for key in keys},
        }


def _course(best_epoch: int, epochs: int, seconds_per_step: float) -> dict[str, Any]:
    return {"best_epoch": best_epoch, "epochs": epochs, "seconds_per_step": seconds_per_step}
