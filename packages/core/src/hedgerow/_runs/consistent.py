"""Predictions that keep a run's rules, for which whole hyperedges are decided at once."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from .._base.errors import HedgerowError
from .._data.new_data import Joined
from .._data.splits import count_per_unit
from .._data.store import Grouping
from .._data.table import TRAIN, Indices, Mask, mask_of
from .._fitted.inputs import Inputs
from .._fitted.outputs import Pieces, finite_outputs
from .._sampling.spill import in_order
from .._tasks.counts.task import IncidenceClassification
from .._tasks.query import RunData

log = logging.getLogger("hedgerow")
# The columns of a decided row, before the model's outputs.
_CHOSEN, _CONFIDENCE, _IS_KEPT, _OUTPUTS = range(4)


@attrs.frozen(eq=False)
class Consistent:
    """The labelling of the hyperedges of the inputs' store, which is the joined one if there is new data."""

    task: IncidenceClassification
    inputs: Inputs
    data: RunData
    joined: Joined | None
    all_probabilities: bool

    @classmethod
    def of(cls, inputs: Inputs, data: RunData, joined: Joined | None, shape: Mapping[str, Any]) -> "Consistent":
        task = inputs.fitted.task
        if not isinstance(task, IncidenceClassification):
            raise HedgerowError(
                "--consistent counts the classes among a hyperedge's members, so it needs incidence-classification, "
                f"but the run's task is {data.settings.task}. Leave it out."
            )
        if task.is_coded:
            raise HedgerowError(f"--consistent is for up to 64 classes, and the run has {task.outputs}. Leave it out.")
        if shape["top_k"] > 1:
            raise HedgerowError("--consistent gives one labelling. Pass --all-probabilities in place of --top-k.")
        if rules := task.rules(data):
            log.info("Each hyperedge is to have %s.", "; ".join(map(str, rules)))
        else:
            log.warning("The run has no rules, so only known labels are kept. To state one, train with task.rules.")
        return cls(task, inputs, data, joined, shape["all_probabilities"])

    def rows(self, wanted: Mask) -> Pieces:
        """The `wanted` items in their order, with rows for `columns`. All members of their hyperedges have a say."""
        return in_order(self._decided(wanted), len(wanted), torch.zeros(0, _OUTPUTS + self.task.outputs))

    def columns(self, items: Indices, rows: Tensor) -> Mapping[str, Any]:
        """The table's columns for some items of the inputs' store."""
        task, is_kept, confidence = self.task, rows[:, _IS_KEPT].bool().numpy(), rows[:, _CONFIDENCE].numpy()
        chosen = np.where(is_kept, 0, rows[:, _CHOSEN].long().numpy())
        plain = task.predictions(rows[:, _OUTPUTS:], all_probabilities=True)
        of_classes = {name: np.where(is_kept, np.nan, p) for name, p in plain.items() if name.endswith("]")}
        prediction = np.array(task.state["classes"], object)[chosen]
        prediction[is_kept] = task.labels(self.inputs.store)[items[is_kept]].texts()
        return {
            "prediction": prediction,
            "probability": np.where(is_kept, 1, np.stack(list(of_classes.values()))[chosen, np.arange(len(chosen))]),
            **(of_classes if self.all_probabilities else {}),
            "hyperedge_probability": confidence,
            "consistent": ~np.isnan(confidence),
            "known": is_kept,
        }

    def _decided(self, wanted: Mask) -> Pieces:
        store, is_kept, flagged = self.inputs.store, self._kept(), 0
        everyone = store.incidences_of("hyperedge", np.flatnonzero(count_per_unit(store, "incidence", wanted)))
        for members, outputs in self._outputs(everyone, is_kept):
            own_kept = is_kept[members.order]
            chosen, confidence = self.task.labelling(self.data, store, members, outputs, own_kept)
            flagged += int(np.isnan(confidence[members.offsets[:-1]]).sum())
            rows = np.column_stack([chosen, confidence, own_kept, outputs.numpy()]).astype(np.float32)
            is_wanted = wanted[members.order]
            yield members.order[is_wanted], torch.from_numpy(rows[is_wanted])
        if flagged:
            log.warning(
                "%s of %s hyperedges cannot keep the rules, for their size or their known labels. "
                "Their rows have the plain predictions, and False under 'consistent'.",
                f"{flagged:,}",
                f"{len(everyone.sizes):,}",
            )

    def _kept(self) -> Mask:
        """Every known label, but for those that the run's own data holds out in hyperedges with no blank to fill."""
        store = self.inputs.store
        is_known = self.task.labels(store).codes >= 0
        if self.joined:
            return is_known
        has_blank = count_per_unit(store, "incidence", ~is_known) > 0
        return np.asarray(is_known & ((self.data.split == TRAIN) | has_blank[store.index("hyperedge")]))

    def _outputs(self, everyone: Grouping, is_kept: Mask) -> Iterator[tuple[Grouping, Tensor]]:
        """A stretch of whole hyperedges at a time, with their members' outputs. Those of kept members are zeros."""
        queries = self.task.queries(self.data, self.joined, mask_of(len(is_kept), everyone.order) & ~is_kept)
        place = np.empty(len(is_kept), np.int64)
        place[everyone.order] = np.arange(len(everyone.order))
        pieces = ((place[items], rows) for items, rows in finite_outputs(self.inputs.fitted, self.inputs, queries))
        places, rows = np.zeros(0, np.int64), torch.zeros(0, self.task.outputs)
        chunks = in_order(pieces, len(everyone.order), rows)
        for stretch in everyone.stretches():
            start, stop = everyone.offsets[stretch.start], everyone.offsets[stretch.stop]
            while places.max(initial=-1) < stop and (chunk := next(chunks, None)):
                places, rows = np.append(places, chunk[0]), torch.cat([rows, chunk[1]])
            count = int(np.searchsorted(places, stop))
            outputs = torch.zeros(int(stop - start), self.task.outputs)
            outputs[places[:count] - start] = rows[:count]
            places, rows = places[count:], rows[count:]
            yield everyone.within(stretch), outputs
