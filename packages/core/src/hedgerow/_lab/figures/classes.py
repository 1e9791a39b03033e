"""Which classes a run gets right, and what it takes the others for."""

import math

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from ..._runs.run import Run
from ..sections import Part, section
from .style import BLUE, FAINT, INK, MUTED, ORANGE, Figure, literals, styled

MOST_CLASSES = 80
_ROWS_IN_A_COLUMN = 27


@styled
def confusion_matrix(run: Run, part: Part | None = None) -> Figure:
    """Counts of true against predicted classes, shaded by the share of the row. Beyond 80, the rarest are pooled."""
    items, classes = section(run, part, "Confusion matrix"), section(run, part, "Scores by class").index
    names = literals(classes[:MOST_CLASSES])
    if len(classes) > MOST_CLASSES:
        names.append(f"{len(classes) - MOST_CLASSES:,} others")
    count = len(names)
    counts = np.zeros((count, count), int)
    places = [classes.get_indexer(pd.Index(items[name])) for name in ("true", "predicted")]
    np.add.at(counts, tuple(np.minimum(places, MOST_CLASSES)), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)

    side, is_crowded = min(10, 4.2 + 0.25 * count), count > 25
    figure = Figure((side, side * 0.92 if is_crowded else side - 0.9))
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.7, 0, 1), interpolation="none")
    size = min(9, 440 / count)
    longest = len(f"{counts.max():,}")
    for (row, column), value in np.ndenumerate(counts):
        if value:
            colour = "white" if shares[row, column] > 0.5 else INK
            fitting = min(10, 800 / count / max(longest, 2))
            axes.text(column, row, f"{value:,}", ha="center", va="center_baseline", color=colour, size=fitting)
    is_upright = count * (max(map(len, names)) + 1) < 8 * side and not is_crowded
    axes.set_xticks(range(count), names, size=size, rotation=0 if is_upright else 90)
    axes.set_yticks(range(count), names, size=size)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for border in np.arange(count + 1) - 0.5:
        axes.axhline(border, color="white", linewidth=0.8)
        axes.axvline(border, color="white", linewidth=0.8)
    bar = figure.colorbar(image, shrink=0.4 if is_crowded else 0.7, format=PercentFormatter(1), pad=0.02)
    bar.set_label("Share of the true class")
    bar.outline.set_visible(False)
    return figure


@styled
def class_scores(run: Run, part: Part | None = None) -> Figure:
    """F1, precision and recall of the 80 largest classes, each with its number of items."""
    table = section(run, part, "Scores by class")[:MOST_CLASSES]
    columns = max(1, math.ceil(len(table) / _ROWS_IN_A_COLUMN))
    height = max(1, math.ceil(len(table) / columns))
    figure = Figure((10, 0.9 + height * (0.2 if height > 10 else 0.36)))
    for column, axes in enumerate(figure.subplots(1, columns, squeeze=False)[0]):
        shown = table[column * height :][:height]
        rows = np.arange(len(shown))
        bars = axes.barh(rows, shown["F1"], 0.7, color=FAINT)
        dots = [
            axes.scatter(shown[name], rows, size, colour, marker=marker, clip_on=False, zorder=3)
            for name, size, colour, marker in (("precision", 42, ORANGE, "o"), ("recall", 14, BLUE, "D"))
        ]
        axes.set_yticks(rows, literals(shown.index, 40 // columns + 6))
        axes.set(xlim=(0, 1), ylim=(height - 0.4, -0.6))
        axes.tick_params("y", length=0, pad=7)
        axes.grid(axis="x")
        for row, count in enumerate(shown["items"]):
            axes.annotate(f"n = {count:,}", (1, row), (9, 0), textcoords="offset points", va="center", color=MUTED)
    figure.legend([bars, *dots], ["F1", "precision", "recall"], loc="outside upper right", ncols=3)
    return figure
