"""What a run writes to its folder, and reading it back with a check that the files fit together."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from .._data.formats import load, save
from .._data.table import LEVELS
from .._fitted.fitted import Fitted
from .._fitted.settings import Settings
from .._tasks.query import RunData
from . import folder as files
from .folder import RunFolder

Epochs = list[dict[str, float]]
_METRICS = {"valid": dict, "test": dict, "best_epoch": int, "epochs": int, "seconds_per_step": float}


def write_start(folder: RunFolder, fitted: Fitted, data: RunData) -> None:
    """All that training needs in order to be resumed."""
    with folder.starting() as fresh:
        save(data.store, fresh.path / files.DATA)
        fresh.write_state(files.FITTED, {**fitted.state(), "split": data.split})
        fresh.write_settings(fitted.settings.flat())


def read_start(folder: RunFolder, settings: Mapping[str, Any]) -> tuple[Fitted, RunData]:
    """The network has its first weights."""
    if lacking := sorted({"model", "task", "transforms", "seed"} - settings.keys()):
        raise folder.damaged(files.SETTINGS, f"it lacks the setting {lacking[0]!r}")
    checked, state = Settings.of(settings), folder.read_state(files.FITTED)
    store = load(folder.file(files.DATA))
    with folder.reading(files.FITTED):
        fitted = Fitted.restore(checked, state)
        counts = {**fitted.schema.counts, fitted.task.level: len(state["split"])}
    if store.count(fitted.task.level) != len(state["split"]) or any(store.count(at) < counts[at] for at in LEVELS):
        raise folder.damaged(files.DATA, f"it is not the data that {files.FITTED} was fitted on")
    return fitted, fitted.data(store, state["split"])


def write_results(folder: RunFolder, fitted: Fitted, data: RunData, epochs: Epochs, metrics: Mapping[str, Any]) -> None:
    """The metrics go last, since they mark the run as whole."""
    weights = {name: weight.cpu().clone().contiguous() for name, weight in fitted.network.state_dict().items()}
    folder.write_tensors(files.WEIGHTS, weights)
    folder.write_state(files.FITTED, {**fitted.state(), "split": data.split})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in epochs for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(epochs)
    folder.write_text(files.HISTORY, text.getvalue())
    folder.write_json(files.METRICS, metrics)


def read_results(folder: RunFolder, fitted: Fitted) -> tuple[Epochs, dict[str, Any]]:
    """The epochs and the metrics. The kept weights go into the network."""
    weights = folder.read_tensors(files.WEIGHTS)[0]
    shapes = [{name: x.shape for name, x in state.items()} for state in (fitted.network.state_dict(), weights)]
    if shapes[0] != shapes[1]:
        raise folder.damaged(files.WEIGHTS, f"its weights do not fit the settings in {files.SETTINGS}")
    fitted.network.load_state_dict(weights)
    with folder.reading(files.HISTORY):
        epochs = [
            {key: int(value) if key == "epoch" else float(value) for key, value in row.items() if value}
            for row in csv.DictReader(folder.read_text(files.HISTORY).splitlines())
        ]
    if not epochs or not all({"epoch", "loss"} <= row.keys() for row in epochs):
        raise folder.damaged(files.HISTORY, "it lacks epochs")
    metrics = folder.read_json(files.METRICS)
    if not all(isinstance(metrics.get(key), kind) for key, kind in _METRICS.items()):
        raise folder.damaged(files.METRICS, f"it needs {', '.join(_METRICS)}")
    return epochs, metrics
