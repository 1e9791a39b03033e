"""A drawing of one hyperedge among its neighbours."""

from collections import Counter
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle
from matplotlib.path import Path

from ..._data.names import names
from ..._data.table import Indices, Level
from ..._runs.run import Run
from ..surroundings import HyperedgeId, Surroundings, attention_among, surroundings
from .style import BLUE, FAINT, INK, MUTED, RED, Figure, literal, literals, styled

# Red is kept for mistakes.
_PALETTE = (BLUE, "#e08a1e", "#2f9e74", "#8a5cc2", "#3bb4d1", "#8c6239", "#e37fb8", "#a3a829")
_UNCOLOURED = "#aab3bd"
_MOST_DOTS = 8
# Across the page, in inches. Rows are a unit apart.
_NEIGHBOUR, _MEMBER, _PREDICTION, _TRUTH, _MATRIX, _WIDTH = 1.65, 2.9, 4.35, 5.95, 7.5, 10
_ROW_INCHES = 0.36
_TITLE: dict[str, Any] = {"weight": "bold", "va": "center"}


@styled
def neighbourhood(run: Run, hyperedge: HyperedgeId | None = None) -> Figure:
    """A hyperedge's members with their predictions, their other hyperedges, and any attention among them.

    Args:
        run: A trained run.
        hyperedge: Its id. By default, one of a readable size with validation or test items.
    """
    around = surroundings(run, hyperedge)
    drawing = _Drawing(run, around)
    height = max(len(around.members) + 2, len(around.neighbours))
    figure = Figure((_WIDTH, _ROW_INCHES * (height + 2.4)))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(height / 2 + 1.3, -height / 2 - 1.1))
    axes.set_axis_off()
    drawing.neighbours(axes)
    drawing.members(axes)
    if (weights := attention_among(run, around)) is not None:
        drawing.attention(axes, weights)
    drawing.legend(axes)
    return figure


class _Drawing:
    def __init__(self, run: Run, around: Surroundings) -> None:
        self.run, self.store, self.around = run, run.data, around
        self.truth = run.task.labels(run.data).texts()
        self.has_labels = any(text is not None for text in self.truth)
        self.nodes = self.store.index("node")[around.members]
        self.heights = _centred(len(self.nodes))
        self.outsiders = {row: self._outsiders(row) for row in around.neighbours}
        dots = [rows[:_MOST_DOTS] for rows in self.outsiders.values()]
        drawn = self._items(np.concatenate([around.members, around.links, *dots]))
        drawn = np.append(drawn, around.hyperedge) if run.level == "hyperedge" else drawn
        self.predictions = run.predict_items(drawn)
        self.has_classes = run.task.has_one_class
        classes = Counter(self.predictions["prediction"].loc[drawn]) if self.has_classes else Counter()
        texts = sorted({*map(str, self.predictions["prediction"].loc[drawn]), *map(str, self.truth[drawn])})
        self.short = dict(zip(texts, literals(texts, 12), strict=True))
        self.colours = dict(zip((name for name, _ in classes.most_common()), _PALETTE, strict=False))

    def neighbours(self, axes: Axes) -> None:
        around, ends = self.around, dict(zip(self.nodes, self.heights, strict=True))
        hyperedges, nodes = (self.store.index(side)[around.links] for side in ("hyperedge", "node"))
        # In the order of their members' heights, so that few lines cross.
        order = sorted(around.neighbours, key=lambda row: np.mean([ends[node] for node in nodes[hyperedges == row]]))
        for row, name, y in zip(
            order, literals(names(self.store, "hyperedge", np.array(order, int)), 18), _centred(len(order)), strict=True
        ):
            links, middle = around.links[hyperedges == row], (_NEIGHBOUR + _MEMBER) / 2
            for link, node in zip(links, nodes[hyperedges == row], strict=True):
                points = [(_NEIGHBOUR, y), (middle, y), (middle, ends[node]), (_MEMBER, ends[node])]
                curve = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3])
                axes.add_patch(PathPatch(curve, fill=False, color=self._colour(link, "incidence"), alpha=0.6, zorder=2))
            axes.scatter(_NEIGHBOUR, y, 60, self._colour(links[0], "hyperedge"), marker="s", zorder=3)
            outsiders = self.outsiders[row]
            more = f"  +{len(outsiders) - _MOST_DOTS:,}" if len(outsiders) > _MOST_DOTS else ""
            lift = 0.17 if len(outsiders) else 0
            axes.text(_NEIGHBOUR - 0.12, y - lift, name, ha="right", va="center", size=8)
            places = _NEIGHBOUR - 0.16 - 0.1 * np.arange(len(outsiders[:_MOST_DOTS]))
            colours = [self._colour(link, "node", "incidence") for link in outsiders[:_MOST_DOTS]]
            axes.scatter(places, np.full(len(places), y + 0.22), 20, colours, linewidths=0)
            axes.text(_NEIGHBOUR - 0.95, y + 0.22, more, ha="right", va="center", size=7, color=MUTED)
        title = f"Neighbours{_shown_of(len(order), around.neighbour_count)}" if order else "No neighbours"
        axes.text(_NEIGHBOUR + 0.2, min(_centred(len(order)), default=1) - 1, title, ha="right", **_TITLE)

    def members(self, axes: Axes) -> None:
        around, top, level = self.around, self.heights[0] - 1, self.run.level
        corner, size = (_MEMBER - 0.1, top - 0.3), (_MATRIX - _MEMBER - 0.18, len(self.nodes) + 0.7)
        shape: dict[str, Any] = {"boxstyle": "round,pad=0.1", "mutation_aspect": 1 / _ROW_INCHES}
        axes.add_patch(FancyBboxPatch(corner, *size, facecolor="#f4f6f9", edgecolor=FAINT, **shape))
        (name,) = names(self.store, "hyperedge", np.array([around.hyperedge]))
        count = _shown_of(len(self.nodes), self.store.grouping("hyperedge").sizes[around.hyperedge], " members")
        title = f"Hyperedge {literal(name, 30)}{count}"
        axes.text(_MEMBER - 0.15, top - 1.1, title, **_TITLE)
        truth = "label" if self.has_labels else "part"
        for x, heading in ((_MEMBER + 0.17, "member"), (_PREDICTION, "prediction"), (_TRUTH, truth)):
            axes.text(x, top, heading, color=MUTED, size=8, va="center")
        rows = zip(around.members, literals(names(self.store, "node", self.nodes), 16), self.heights, strict=True)
        for number, (member, name, y) in enumerate(rows, 1):
            axes.scatter(_MEMBER, y, 190, self._colour(member, "node", "incidence"), linewidths=0, zorder=3)
            axes.text(_MEMBER, y, str(number), ha="center", va="center_baseline", color="white", size=7.5)
            axes.text(_MEMBER + 0.17, y, name, va="center", size=8)
            if level != "hyperedge":
                self._prediction_and_label(axes, self._items(member), y)
        if level == "hyperedge":
            self._prediction_and_label(axes, around.hyperedge, 0)

    def attention(self, axes: Axes, weights: np.ndarray) -> None:
        count, columns = weights.shape
        step = min(_ROW_INCHES, (_WIDTH - _MATRIX - 0.1) / columns)
        strongest = max(weights[:, :count].max(), 3 * weights[:, :count].mean(), 1e-9)  # so that even weights look pale
        for (row, column), weight in np.ndenumerate(weights):
            shade, x, y = weight / strongest, _MATRIX + step * column, self.heights[row]
            colour = mpl.colormaps["Purples"](0.05 + 0.85 * shade) if column < count else "#f4f6f9"
            axes.add_patch(Rectangle((x, y - 0.5), step, 1, facecolor=colour, edgecolor="white"))
            ink, size = "white" if shade > 0.6 and column < count else INK, min(8, 42 * step)
            axes.text(x + step / 2, y, f"{100 * weight:.0f}", ha="center", va="center", color=ink, size=size)
        for column in range(columns):
            x, heading = _MATRIX + step * (column + 0.5), str(column + 1) if column < count else "…"
            axes.text(x, self.heights[0] - 1, heading, ha="center", va="center", color=MUTED, size=min(8, 45 * step))
        axes.text(_MATRIX, self.heights[0] - 2.1, "Attention to each member, %", **_TITLE)

    def legend(self, axes: Axes) -> None:
        if self.colours:
            marks = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in self.colours.values()]
            labels = ["Predicted:", *(self.short[str(name)] for name in self.colours)]
            handles = [Line2D([], [], linestyle=""), *marks]
            axes.legend(
                handles, labels, loc="lower center", ncols=min(len(labels), 5), handletextpad=0, borderaxespad=0
            )

    def _prediction_and_label(self, axes: Axes, item: Any, y: float) -> None:
        row, truth = self.predictions.loc[item], self.truth[item]
        predicted = row["prediction"]
        text = f"{predicted:.4g}" if isinstance(predicted, float) else self.short[str(predicted)]
        if not self.has_labels:
            text = "real"
        is_wrong = self.has_classes and truth not in (None, str(predicted))
        chance = f" ({row['probability']:.0%})" if "probability" in row else ""
        axes.text(_PREDICTION, y, text + chance, va="center", color=RED if is_wrong else INK)
        label = row["split"] if truth is None else f"{self.short[truth]} ({row['split']})"
        axes.text(_TRUTH, y, label, va="center", color=MUTED if row["split"] == "train" else INK, size=8)
        if is_wrong:
            axes.scatter(_PREDICTION - 0.09, y, 18, RED, marker="x", zorder=3)

    def _outsiders(self, hyperedge: int) -> Indices:
        """A neighbour's incidences with nodes that are not among the shown members."""
        rows = self.store.incidences_of("hyperedge", [hyperedge]).order
        return rows[~np.isin(self.store.index("node")[rows], self.nodes)]

    def _items(self, incidences: Any) -> Any:
        """The labelled items that some incidences belong to."""
        level = self.run.level
        return incidences if level == "incidence" else self.store.index(level)[incidences]

    def _colour(self, incidence: Any, *levels: Level) -> str:
        """That of the predicted class, for a mark that stands for items of those levels."""
        if self.run.level not in levels:
            return _UNCOLOURED
        return self.colours.get(self.predictions["prediction"].loc[self._items(incidence)], _UNCOLOURED)


def _centred(count: int) -> np.ndarray:
    return np.arange(count) - (count - 1) / 2


def _shown_of(shown: int, count: int, unit: str = "") -> str:
    return f" ({shown} of {count:,}{unit})" if shown < count else ""
