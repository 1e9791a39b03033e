"""What moves some predictions, and which columns the score depends on."""

import numpy as np
import pandas as pd

from ..._base.errors import HedgerowError
from .style import BLUE, FAINT, MUTED, ORANGE, Figure, literal, literals, styled

_MOST_ITEMS, _MOST_REASONS, _MOST_COLUMNS = 7, 14, 30
_WORDING = {
    "member": "{} as a member",
    "history": "other hyperedges of {}",
    "labels": "known labels of {}",
    "hyperedge": "being in {}",
}


@styled
def explanation(table: pd.DataFrame) -> Figure:
    """A table of `run.explain` as a panel for each of its first 7 predictions, with the 14 strongest reasons."""
    _check_has_rows(table, "effect", "explain")
    item = (table["rank"] == 1).cumsum()
    shown = table[item <= _MOST_ITEMS]
    strengths = shown["effect"].abs().groupby([shown["kind"], shown["reason"]]).max()
    reasons = strengths.sort_values(ascending=False, kind="stable").index[:_MOST_REASONS]
    predictions = shown[shown["rank"] == 1]
    has_probability = "probability" in table
    figure = Figure((min(10, 4.5 + 2 * len(predictions)), 1.5 + 0.27 * len(reasons)))
    panels = figure.subplots(1, len(predictions), sharex=True, sharey=True, squeeze=False)[0]
    for axes, title, (_, rows) in zip(panels, _titles(predictions), shown.groupby(item), strict=True):
        effects = rows.groupby(["kind", "reason"])["effect"].first().reindex(reasons).to_numpy()
        effects = effects * (100 if has_probability else 1)
        axes.barh(range(len(reasons)), np.nan_to_num(effects), 0.7, color=np.where(effects > 0, BLUE, ORANGE))
        axes.axvline(0, color=MUTED, linewidth=0.8)
        axes.set_title(title, size=8.5)
        axes.locator_params(axis="x", nbins=3)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="y")
    panels[0].set_yticks(range(len(reasons)), _labels(*(reasons.get_level_values(at) for at in range(2))))
    panels[0].set_ylim(len(reasons) - 0.5, -0.5)
    unit = (
        "Points of probability that it adds to the prediction" if has_probability else "What it adds to the prediction"
    )
    cut = f" (the first {len(predictions)} of {item.max():,} predictions)" if item.max() > len(predictions) else ""
    figure.supxlabel(unit + cut, size=9)
    return figure


@styled
def column_importance(table: pd.DataFrame) -> Figure:
    """The first 30 rows of a table of `run.importance`."""
    _check_has_rows(table, "importance", "importance")
    shown = table[:_MOST_COLUMNS]
    figure = Figure((8, 0.8 + 0.27 * len(shown)))
    axes = figure.subplots()
    bars = axes.barh(range(len(shown)), shown["importance"], 0.7, color=np.where(shown["importance"] > 0, BLUE, FAINT))
    axes.bar_label(bars, fmt="{:z.3f}", padding=3, color=MUTED)
    axes.set_yticks(range(len(shown)), _labels(pd.Index(shown["kind"]), pd.Index(shown["column"])))
    cut = f" (the first {len(shown)} of {len(table):,} columns)" if len(table) > len(shown) else ""
    axes.set(xlabel=f"Fall in the validation score when the column is shuffled{cut}", ylim=(len(shown) - 0.5, -0.5))
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.grid(axis="x")
    return figure


def _check_has_rows(table: pd.DataFrame, column: str, method: str) -> None:
    if not isinstance(table, pd.DataFrame) or column not in table or table.empty:
        raise HedgerowError(f"This figure draws a table from run.{method}, with at least one row.")


def _labels(kinds: pd.Index, names: pd.Index) -> list[str]:
    pairs = zip(kinds, literals(names), strict=True)
    return [_WORDING[kind].format(name) if kind in _WORDING else f"{name} ({kind})" for kind, name in pairs]


def _titles(predictions: pd.DataFrame) -> list[str]:
    """The ids that tell the predictions apart, over what was predicted."""
    ids = predictions.loc[:, :"prediction"].iloc[:, :-1].astype(str)
    varies = (ids.nunique() > 1).to_numpy()
    ids, longest = ids.loc[:, varies] if varies.any() else ids, max(14, 60 // len(predictions))
    names = literals(map(", ".join, ids.to_numpy()), longest)
    if "probability" not in predictions:
        return [f"{name}\n{number:.4g}" for name, number in zip(names, predictions["prediction"], strict=True)]
    rows = zip(names, predictions["prediction"], predictions["probability"], strict=True)
    return [f"{name}\n{literal(label, longest)}\n{probability:.0%}" for name, label, probability in rows]
