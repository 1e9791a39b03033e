"""The results of a comparison, as tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import pandas as pd

from .._base.text import one_line
from .typesetting import latex_table, markdown_table

_COSTS = {"seconds": ("seconds", 1), "seconds_per_step": ("ms per step", 1000), "memory_mb": ("MB", 1)}
_CERTAINTY = "items", "interval_low", "interval_high"


@attrs.frozen(eq=False, repr=False)
class Comparison:
    """What `compare` measured.

    Attributes:
        runs: A row per model and seed: its outcome, `test_METRIC`, `valid_METRIC`, time, memory, and the
            number of test `items` with the 95% interval of their `selection` score.
        selection: The metric that picked each run's epoch.
    """

    runs: pd.DataFrame
    selection: str

    @classmethod
    def of(cls, results: Sequence[dict[str, Any]], selection: str) -> Comparison:
        runs = pd.json_normalize(list(results), sep="_")
        scores = [name for part in ("test_", "valid_") for name in runs if str(name).startswith(part)]
        return cls(
            runs.reindex(columns=["model", "seed", "outcome", *scores, "best_epoch", *_COSTS, *_CERTAINTY]), selection
        )

    def __repr__(self) -> str:
        return self.markdown()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    @property
    def summary(self) -> pd.DataFrame:
        """A row per model: how many runs finished and failed, and each figure's mean and sample standard deviation."""
        models, finished = self.runs["model"], self.runs["outcome"] == "finished"
        figures = self.runs.drop(columns=["model", "seed", "outcome"]).astype(float).groupby(models, sort=False)
        counts = pd.DataFrame({"runs": finished, "failed": ~finished}).groupby(models, sort=False).sum()
        means, spreads = figures.mean(), figures.std().add_suffix("_sd")
        paired = [name for pair in zip(means, spreads, strict=True) for name in pair]
        return counts.join(means).join(spreads)[[*counts, *paired]].reset_index()

    def cells(self) -> list[list[str]]:
        """The table for reading, as plain text with the header first."""
        scores = [name for name in self.runs.columns if name.startswith("test_") or name == f"valid_{self.selection}"]
        header = ["model", "runs", *(name.replace("_", " ", 1) for name in scores), *(c[0] for c in _COSTS.values())]
        header += ["test items", f"95% interval of test {self.selection}"]
        rows = [
            [
                one_line(row["model"]),
                self._count(row),
                *(_number(row[name], 4) + _spread(row[f"{name}_sd"]) for name in scores),
                *(_number(row[name] * scale, 1) for name, (_, scale) in _COSTS.items()),
                _number(row["items"], 0),
                " to ".join(dict.fromkeys(_number(row[end], 4) for end in ("interval_low", "interval_high"))),
            ]
            for row in self.summary.to_dict("records")
        ]
        return [header, *rows]

    def markdown(self) -> str:
        return markdown_table(self.cells())

    def latex(self) -> str:
        """A `tabular` for the package booktabs."""
        return latex_table(self.cells())

    def _count(self, row: Mapping[Any, Any]) -> str:
        outcomes = self.runs.loc[self.runs["model"] == row["model"], "outcome"].value_counts()
        failures = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items() if outcome != "finished")
        return f"{row['runs']} ({failures})" if failures else str(row["runs"])


def _number(value: float, digits: int) -> str:
    return "–" if pd.isna(value) else f"{value:,.{digits}f}"


def _spread(value: float) -> str:
    return "" if pd.isna(value) else f" ± {_number(value, 4)}"
