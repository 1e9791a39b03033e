"""How training went."""

import pandas as pd
from matplotlib.ticker import MaxNLocator

from ..._runs.run import Run
from .style import BLUE, MUTED, ORANGE, Figure, literal, styled


@styled
def learning_curves(run: Run) -> Figure:
    """The losses and the validation score by epoch, with the epoch whose weights were kept."""
    history, metric = pd.DataFrame(run.history).set_index("epoch"), run.task.selection
    panels = {"Loss": {"loss": "training", "valid_loss": "validation"}}
    if f"valid_{metric}" in history:
        panels[f"Validation {literal(metric)}"] = {f"valid_{metric}": "validation"}
    figure = Figure((10, 3.1))
    for axes, (title, lines) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for column in history.columns.intersection(list(lines)):
            values = history[column].dropna()
            colour = ORANGE if column == "loss" else BLUE
            axes.plot(values, color=colour, label=lines[column], marker="." if len(values) < 40 else "")
        best = run.metrics["best_epoch"]
        axes.axvline(best, color=MUTED, linestyle=":", label=f"kept: epoch {best}")
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.grid(axis="y")
        axes.legend()
    return figure
