"""Where in the hypergraph a run is right."""

import numpy as np

from ..._runs.run import Run
from ..sections import Part, chosen_part
from .reliability import plot_shares
from .style import BLUE, MUTED, Figure, literal, styled

_MOST_BINS = 8
_AXES = {
    "incidence": {"hyperedge": "Hyperedge size", "node": "Node degree"},
    "node": {"hyperedge": "Mean size of the node's hyperedges", "node": "Node degree"},
    "hyperedge": {"hyperedge": "Hyperedge size", "node": "Mean degree of the members"},
}


@styled
def scores_by_structure(run: Run, part: Part | None = None) -> Figure:
    """Accuracy with 95% intervals, or another task's own score, by hyperedge size and by node degree."""
    part, task, metric = chosen_part(run, part), run.task, run.task.selection
    (query, outputs), is_accuracy = run.answers(part), task.has_one_class
    figure = Figure((10, 3.3))
    by_side = query.sizes(run.level)
    panels = figure.subplots(1, len(by_side), sharey=True, squeeze=False)[0]
    for axes, (side, sizes) in zip(panels, by_side.items(), strict=True):
        sizes = sizes.round().astype(int)
        bins = _bins(sizes)
        groups = [np.flatnonzero(bins == value) for value in np.unique(bins)]
        scores = [task.metrics(outputs[rows], query.targets[rows])[metric] for rows in groups]
        counts, places = [len(rows) for rows in groups], range(len(groups))
        if is_accuracy:
            plot_shares(axes, places, scores, counts)
        else:
            axes.plot(places, scores, "o-", color=BLUE)
            axes.grid(axis="y")
        axes.axhline(run.metrics[part][metric], color=MUTED, linestyle=":", label="all items")
        spans = ["–".join(map(str, sorted({sizes[rows].min(), sizes[rows].max()}))) for rows in groups]
        axes.set_xticks(places, [f"{span}\nn={count:,}" for span, count in zip(spans, counts, strict=True)], size=8)
        axes.set(xlabel=_AXES[run.level][side], xlim=(-0.5, len(groups) - 0.5))
    panels[0].set_ylabel("Accuracy" if is_accuracy else literal(metric))
    panels[0].legend()
    return figure


def _bins(sizes: np.ndarray) -> np.ndarray:
    """A bin for each size if they are few, and otherwise for each doubling, or each two or more doublings."""
    if len(np.unique(sizes)) <= _MOST_BINS:
        return sizes
    doublings = np.where(sizes > 0, np.ceil(np.log2(sizes.clip(min=1))), -1)
    doublings -= doublings.min()
    return np.asarray(doublings // np.ceil((doublings.max() + 1) / _MOST_BINS))
