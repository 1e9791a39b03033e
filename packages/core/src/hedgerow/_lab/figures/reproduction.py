"""A reproduced table as a plot."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..reproduction import Reproduction, figure_name
from .style import BLUE, ORANGE, Figure, styled

_PANELS_IN_A_ROW = 4


@styled
def beside_published(table: Reproduction) -> Figure:
    """The cells that have been run, with their standard deviations. Published figures are hollow."""
    study, cells = table.study, table.cells[table.cells["runs"] > 0]
    is_curve = isinstance(study.cells[0].column, int)
    groups = cells.groupby("panel" if is_curve else "column", sort=False)
    panels = [(str(title), group, name) for title, group in groups for name in study.figures]
    across = min(len(panels), _PANELS_IN_A_ROW)
    down = math.ceil(len(panels) / across)
    height = 3 if is_curve else 1.2 + 0.2 * groups.size().max()
    figure = Figure((1.5 + 3.2 * across, height * down))
    colours = {row: f"C{number}" for number, row in enumerate(dict.fromkeys(cells["row"]))}
    for number, (title, group, name) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, number)
        if is_curve:
            _curves(axes, group, name, colours)
            axes.set(title=title if study.axis else "", xlabel=study.axis or title, ylabel=figure_name(name))
        else:
            _dots(axes, group, name)
            axes.set(title=title, xlabel=figure_name(name))
    legend = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend.keys(), loc="outside right upper")
    is_changed = (cells["changes"] != "").any()
    figure.suptitle(f"{study.title} (some settings differ from the paper's)" if is_changed else study.title)
    return figure


def _curves(axes: Axes, cells: pd.DataFrame, name: str, colours: dict[str, str]) -> None:
    for row, points in cells.groupby("row", sort=False):
        x, colour = points["column"].astype(int), colours[str(row)]
        axes.errorbar(
            x, points[name], points[f"{name}_sd"].fillna(0), color=colour, marker="o", markersize=4, label=row
        )
        if (published := points[f"{name}_published"]).notna().any():
            axes.plot(x, published, ":o", color=colour, fillstyle="none", label=f"{row}, published")
    axes.set_xticks(sorted(set(cells["column"])))
    axes.grid(axis="y")


def _dots(axes: Axes, cells: pd.DataFrame, name: str) -> None:
    y = np.arange(len(cells))
    axes.errorbar(
        cells[name], y, xerr=cells[f"{name}_sd"].fillna(0), fmt="o", color=BLUE, markersize=4, label="Hedgerow"
    )
    axes.plot(cells[f"{name}_published"], y, "o", color=ORANGE, fillstyle="none", label="published")
    axes.set_yticks(y, cells["row"])
    axes.set_ylim(len(y) - 0.5, -0.5)
    axes.grid(axis="y")
