"""Whether a run's numbers can be taken at their word."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from ..._runs.run import Run
from ..sections import Part, section
from .style import BLUE, FAINT, MUTED, Figure, styled

_BINS = 10


@styled
def calibration(run: Run, part: Part | None = None) -> Figure:
    """How often what was given a probability came true, with 95% intervals, and how the probabilities are spread."""
    table = section(run, part, "Calibration").astype(float)
    event = table.columns[1]
    table = table.rename(columns={event: "came_true"})
    groups = table.groupby((table["probability"] * _BINS).astype(int).clip(upper=_BINS - 1))
    means, counts = groups.mean(), groups.size()
    error = np.average((means["probability"] - means["came_true"]).abs(), weights=counts)

    figure = Figure((10, 3.4))
    curve, spread = figure.subplots(1, 2)
    curve.axline((0, 0), slope=1, color=MUTED, linestyle=":", label="calibrated")
    plot_shares(curve, means["probability"], means["came_true"], counts)
    curve.set(title=f"Expected calibration error: {error:.3f}", ylabel=event, ylim=(0, 1.02))
    curve.legend(loc="upper left")
    bars = spread.bar((counts.index + 0.5) / _BINS, counts, 0.9 / _BINS, color=FAINT)
    spread.bar_label(bars, [f"{count:,}" for count in counts], color=MUTED, size=8, padding=2)
    spread.set(title="Items", yticks=[], ylim=(0, 1.1 * counts.max()))
    spread.spines["left"].set_visible(False)
    for axes in (curve, spread):
        axes.set(xlim=(0, 1.01), xlabel="Probability given")
    return figure


def plot_shares(axes: Axes, places: ArrayLike, shares: ArrayLike, counts: ArrayLike) -> None:
    """Points with Wilson's 95% intervals."""
    pairs = zip(np.asarray(shares), np.asarray(counts), strict=True)
    ends = [binomtest(round(share * count), count).proportion_ci(method="wilson") for share, count in pairs]
    axes.vlines(places, *np.transpose(ends), color=BLUE, alpha=0.25, linewidth=4)
    axes.plot(places, shares, "o-", color=BLUE, markersize=5, clip_on=False)
    axes.grid(axis="y")


@styled
def predicted_against_true(run: Run, part: Part | None = None) -> Figure:
    """For regression: the predictions against the labels, and the spread of the errors."""
    items = section(run, part, "Errors")
    true, predicted = items["true"].to_numpy(), items["predicted"].to_numpy()
    figure = Figure((10, 3.8))
    points, errors = figure.subplots(1, 2)
    points.scatter(true, predicted, 12, BLUE, alpha=0.5, linewidths=0, rasterized=len(true) > 2000)
    points.axline((true[0], true[0]), slope=1, color=MUTED, linestyle=":")
    points.set(xlabel="True", ylabel="Predicted")
    errors.hist(predicted - true, 30, color=FAINT)
    errors.axvline(0, color=MUTED, linestyle=":")
    errors.set(xlabel="Predicted − true", ylabel="Items")
    return figure
