"""The results of a comparison, as tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import pandas as pd

from .._base.text import one_line
from .typesetting import failures_in_words, in_decimals, latex_table, markdown_table, mean_and_spread

_COSTS = "seconds", "seconds_per_step", "memory_mb"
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
        """Gather runs, each a dict with its `model`, `seed` and `outcome`, and its `test` and `valid` scores."""
        runs = pd.json_normalize(list(results), sep="_")
        scores = [name for part in ("test_", "valid_") for name in runs if str(name).startswith(part)]
        columns = ["model", "seed", "outcome", *scores, "best_epoch", *_COSTS, *_CERTAINTY]
        return cls(runs.reindex(columns=columns), selection)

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
        rows = [self._texts(row) for row in self.summary.to_dict("records")]
        return [list(rows[0]), *(list(row.values()) for row in rows)]

    def markdown(self) -> str:
        """The table in Markdown, as the command prints it."""
        return markdown_table(self.cells())

    def latex(self) -> str:
        """A `tabular` for the package booktabs."""
        return latex_table(self.cells())

    def _texts(self, row: Mapping[Any, Any]) -> dict[str, str]:
        """One row of the summary, by the table's headings."""
        scores = [name for name in self.runs.columns if name.startswith("test_") or name == f"valid_{self.selection}"]
        failures = failures_in_words(self.runs.loc[self.runs["model"] == row["model"], "outcome"])
        low, high = in_decimals(row["interval_low"], 4), in_decimals(row["interval_high"], 4)
        return {
            "model": one_line(row["model"]),
            "runs": f"{row['runs']} ({failures})" if failures else str(row["runs"]),
            **{name.replace("_", " ", 1): mean_and_spread(row, name, digits=4) for name in scores},
            "seconds": in_decimals(row["seconds"], 1),
            "ms per step": in_decimals(1000 * row["seconds_per_step"], 1),
            "MB": in_decimals(row["memory_mb"], 1),
            "test items": in_decimals(row["items"], 0),
            f"95% interval of test {self.selection}": low if low == high else f"{low} to {high}",
        }
