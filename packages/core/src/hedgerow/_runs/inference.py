"""Outputs for chosen items, with no item ever shown its own label."""

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._data.hashing import id_hashes
from .._data.splits import units_of
from .._data.store import IncidenceStore
from .._data.table import Level
from .._plugins import find
from .._training.pipeline import Inputs, Pipeline

Mask = NDArray[np.bool_]
FOLDS = 5


def outputs_for(pipeline: Pipeline, store: IncidenceStore, inputs: Inputs, requests: list[tuple[Mask, Mask]]) -> Tensor:
    """A row per item, filled in for each request: the items wanted, and the labels that may be shown to them.

    Wanted items whose labels are among those are hidden a fold at a time.
    """
    device = inputs.batch.device
    if not pipeline.step_transforms:
        return pipeline.outputs(inputs, torch.zeros(0, dtype=torch.bool)).cpu()
    side, unit = units_of(store, pipeline.task.level)
    fold = (id_hashes(store, side, pipeline.settings.training.seed + 1) % np.uint64(FOLDS))[unit]
    outputs = torch.zeros(len(unit), pipeline.task.outputs)
    for wanted, known in requests:
        for items in [wanted & ~known, *(wanted & known & (fold == k) for k in range(FOLDS))]:
            if items.any():
                rows = torch.from_numpy(items)
                outputs[rows] = pipeline.outputs(inputs, torch.tensor(known & ~items, device=device)).cpu()[rows]
    return outputs


@torch.no_grad()
def embeddings(pipeline: Pipeline, inputs: Inputs, shown: Mask, level: Level) -> Tensor:
    """The rows that the head would read at any level."""
    network = pipeline.network.to(inputs.batch.device).eval()
    batch = pipeline.showing(inputs, torch.tensor(shown, device=inputs.batch.device))
    readout = network.readout
    if level != pipeline.schema.level:
        name = network.model.default_readout(level)
        untrained = {"hidden": False} if name == "join" else {}
        readout = find("readouts", name)(attrs.evolve(pipeline.schema, level=level), network.model, **untrained)
    rows: Tensor = readout(network.model(batch), batch)
    return rows.cpu()
