"""A reproduced table, with the published figures beside ours."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import pandas as pd

from .records import Record, Records
from .study import Cell, Study
from .typesetting import latex_table, latex_text, markdown_table, markdown_text

FIGURE_NAMES = {"micro_f1": "Micro-F1", "macro_f1": "Macro-F1", "seconds": "seconds", "memory_mb": "MB"}
_TIMED_STEPS = 1000


@attrs.frozen(eq=False, repr=False)
class Reproduction:
    """What `reproduce` has measured for one table.

    Attributes:
        cells: A row per cell: its `runs`, those `failed`, the `changes` to its settings, and for each figure its mean,
            its sample standard deviation `FIGURE_sd` and `FIGURE_published`. Scores are in percent.
    """

    study: Study
    cells: pd.DataFrame

    @classmethod
    def of(cls, study: Study, records: Records) -> Reproduction:
        found = [(cell, records.of(cell)) for cell in study.cells]
        return cls(
            study, pd.DataFrame([_summary(study, cell, runs) for cell, runs in found if runs or not cell.is_optional])
        )

    def __repr__(self) -> str:
        return self.markdown()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def markdown(self, *, whole: bool = False) -> str:
        """Unless `whole`, without the rows and columns in which nothing has been run."""
        tables, notes = map(markdown_table, self._grids(whole)), (f"{markdown_text(note)}\n" for note in self._notes())
        return "\n".join([f"## {markdown_text(self.study.title)}\n", *tables, *notes])

    def latex(self) -> str:
        """A `tabular` for each panel, for the package booktabs."""
        return "\n".join([*map(latex_table, self._grids(True)), *(f"{latex_text(note)}\n" for note in self._notes())])

    def _grids(self, whole: bool) -> Iterator[list[list[str]]]:
        for panel, cells in self.cells.groupby("panel", sort=False):
            shown = cells if whole else cells[(cells["runs"] > 0) | (cells["failed"] != "")]
            rows, columns = (
                [
                    name
                    for name in dict.fromkeys(getattr(cell, axis) for cell in self.study.cells)
                    if name in set(shown[axis])
                ]
                for axis in ("row", "column")
            )
            texts = {(cell["row"], cell["column"]): self._text(cell) for cell in cells.to_dict("records")}
            if rows:
                header = [str(panel) or self.study.axis, *map(str, columns)]
                yield [header, *([row, *(texts.get((row, column), "") for column in columns)] for row in rows)]

    def _text(self, cell: Mapping[Any, Any]) -> str:
        figures = self.study.figures
        ours = " / ".join(_mean_and_spread(cell, name) for name in figures)
        theirs = " / ".join(f"{value:,g}" for name in figures if pd.notna(value := cell[f"{name}_published"]))
        parts = [f"{ours} ×{cell['runs']}{'†' * bool(cell['changes'])}" * bool(cell["runs"]), cell["failed"]]
        return " ".join(filter(None, [*parts, f"({theirs})" * bool(theirs)]))

    def _notes(self) -> Iterator[str]:
        figures = " / ".join(FIGURE_NAMES[name] for name in self.study.figures)
        yield f"{figures}: mean ± standard deviation ×runs (published). {self.study.note}".strip()
        changed = defaultdict[str, dict[str, None]](dict)
        for cell in self.cells[self.cells["changes"] != ""].to_dict("records"):
            changed[cell["changes"]][f"{cell['model']} on {cell['dataset']}"] = None
        for changes, places in changed.items():
            yield f"† With {changes}: {', '.join(places)}."


def in_words(changes: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in changes.items())


def _summary(study: Study, cell: Cell, records: list[Record]) -> dict[str, Any]:
    finished = [record for record in records if record["outcome"] == "finished"]
    failures = Counter(record["outcome"] for record in records if record["outcome"] != "finished")
    changes = records[0]["changes"] if records else {}
    summary = {
        **{key: getattr(cell, key) for key in ("panel", "row", "column", "model", "dataset")},
        "runs": len(finished),
        "failed": ", ".join(f"{count} {outcome}" for outcome, count in failures.items()),
        "changes": in_words(changes),
    }
    for name in study.figures:
        values = pd.Series([_figure(record, name) for record in finished], dtype=float)
        published = cell.published.get(name, float("nan"))
        summary |= {name: values.mean(), f"{name}_sd": values.std(), f"{name}_published": published}
    return summary


def _figure(record: Record, name: str) -> Any:
    if name == "seconds":
        return _TIMED_STEPS * record["seconds_per_step"]
    return record[name] if name == "memory_mb" else 100 * record["test"][name]


def _mean_and_spread(cell: Mapping[Any, Any], name: str) -> str:
    digits, spread = int(name.endswith("_f1")), cell[f"{name}_sd"]
    return f"{cell[name]:,.{digits}f}" + ("" if pd.isna(spread) else f" ± {spread:,.{digits}f}")
