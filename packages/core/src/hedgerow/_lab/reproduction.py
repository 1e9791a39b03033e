"""A reproduced table, with the published figures beside ours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import pandas as pd

from .grid import Grid, cell_name
from .measuring import Record
from .study import Cell, Study
from .typesetting import failures_in_words, latex_table, latex_text, markdown_table, markdown_text, mean_and_spread

PLACE_COLUMNS = ("panel", "row", "column", "model", "dataset")
_FIGURE_NAMES = {"micro_f1": "Micro-F1", "macro_f1": "Macro-F1", "memory_mb": "MB"}
_COSTS = ("seconds", "memory_mb")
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
    def of(cls, study: Study, records: Grid) -> Reproduction:
        """Sum up a study's runs in a folder. An optional cell is listed only once it has been run."""
        summaries = []
        for cell in study.cells:
            runs = list(records.records(name_in_grid(cell)).values())
            if runs or not cell.is_optional:
                summaries.append(_summary(study, cell, runs))
        return cls(study, pd.DataFrame(summaries))

    def __repr__(self) -> str:
        return self.markdown()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def markdown(self, *, whole: bool = False) -> str:
        """The table in Markdown. Unless `whole`, without the rows and columns in which nothing has been run."""
        tables = map(markdown_table, self._panels(whole))
        notes = (f"{markdown_text(note)}\n" for note in self._notes())
        return "\n".join([f"## {markdown_text(self.study.title)}\n", *tables, *notes])

    def latex(self) -> str:
        """A `tabular` for each panel, for the package booktabs."""
        tables = map(latex_table, self._panels(whole=True))
        notes = (f"{latex_text(note)}\n" for note in self._notes())
        return "\n".join([*tables, *notes])

    def _panels(self, whole: bool) -> Iterator[list[list[str]]]:
        all_rows = dict.fromkeys(cell.row for cell in self.study.cells)
        all_columns = dict.fromkeys(cell.column for cell in self.study.cells)
        for panel, cells in self.cells.groupby("panel", sort=False):
            shown = cells if whole else cells[(cells["runs"] > 0) | (cells["failed"] != "")]
            rows = [row for row in all_rows if row in set(shown["row"])]
            columns = [column for column in all_columns if column in set(shown["column"])]
            texts = {(cell["row"], cell["column"]): self._text(cell) for cell in cells.to_dict("records")}
            if rows:
                header = [str(panel) or self.study.axis, *map(str, columns)]
                yield [header, *([row, *(texts.get((row, column), "") for column in columns)] for row in rows)]

    def _text(self, cell: Mapping[Any, Any]) -> str:
        figures, parts = self.study.figures, []
        if cell["runs"]:
            ours = " / ".join(mean_and_spread(cell, name, digits=0 if name in _COSTS else 1) for name in figures)
            mark = "†" if cell["changes"] else ""
            parts.append(f"{ours} ×{cell['runs']}{mark}")
        if cell["failed"]:
            parts.append(cell["failed"])
        published = [cell[f"{name}_published"] for name in figures]
        if theirs := " / ".join(f"{value:,g}" for value in published if pd.notna(value)):
            parts.append(f"({theirs})")
        return " ".join(parts)

    def _notes(self) -> Iterator[str]:
        figures = " / ".join(map(figure_name, self.study.figures))
        yield f"{figures}: mean ± standard deviation ×runs (published). {self.study.note}".strip()
        changed = defaultdict[str, dict[str, None]](dict)
        for cell in self.cells[self.cells["changes"] != ""].to_dict("records"):
            changed[cell["changes"]][f"{cell['model']} on {cell['dataset']}"] = None
        for changes, places in changed.items():
            yield f"† With {changes}: {', '.join(places)}."


def identity(cell: Cell) -> dict[str, Any]:
    """What decides a cell's runs. Its place does not, so tables share the cells that they have in common."""
    return {"dataset": cell.dataset, "options": cell.options, "model": cell.model, "cell_settings": cell.settings}


def name_in_grid(cell: Cell) -> str:
    return cell_name(f"{cell.dataset}_{cell.model}", identity(cell))


def figure_name(name: str) -> str:
    return _FIGURE_NAMES.get(name, name)


def in_words(changes: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in changes.items())


def _summary(study: Study, cell: Cell, records: list[Record]) -> dict[str, Any]:
    finished = [record for record in records if record["outcome"] == "finished"]
    changes = records[0]["changes"] if records else {}
    summary = {
        **{key: getattr(cell, key) for key in PLACE_COLUMNS},
        "runs": len(finished),
        "failed": failures_in_words(record["outcome"] for record in records),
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
