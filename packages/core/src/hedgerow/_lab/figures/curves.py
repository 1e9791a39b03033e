"""How scores went, over the epochs of training and over the periods of a clock."""

import pandas as pd
from matplotlib.ticker import MaxNLocator

from ..._base.errors import HedgerowError
from ..._runs.run import Run
from ..sections import Part, chosen_part
from .style import BLUE, MUTED, ORANGE, Figure, literal, styled

_MOST_DATES = 6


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


@styled
def scores_by_period(run: Run, part: Part | None = None) -> Figure:
    """Under a clock, the score in each period beside that of them all, so that drift can be seen."""
    scores, metric = run.scores(chosen_part(run, part)), run.task.selection
    if not scores.periods:
        raise HedgerowError("The run has no clock, and so no periods. Train it with --time.")
    periods, figure = pd.DataFrame(scores.periods), Figure((10, 3.1))
    axes = figure.subplots()
    axes.plot(periods[metric].astype(float), color=BLUE, marker="." if len(periods) < 100 else "", label="each period")
    axes.axhline(scores[metric], color=MUTED, linestyle=":", label="all periods")
    named = periods["start"][:: len(periods) // _MOST_DATES + 1]
    axes.set_xticks(named.index, named)
    axes.set(xlabel="Start of the period", ylabel=literal(metric))
    axes.grid(axis="y")
    axes.legend()
    return figure
