"""One self-contained HTML page about a run."""

from __future__ import annotations

import math
from importlib import resources
from pathlib import Path
from typing import Any

from .._base import __version__
from .._base.errors import from_extra
from .._base.files import PathLike, atomic_write, refuse_to_overwrite
from .._base.text import in_digits, one_line
from .._data.table import LEVELS, SPLITS
from .._runs.run import Run, open_run
from .reasons import reason_tables
from .sections import Part, chosen_part, scored_parts
from .surroundings import HyperedgeId


def report(
    run: Run | PathLike,
    out: PathLike,
    *,
    hyperedge: HyperedgeId | None = None,
    part: Part | None = None,
    force: bool = False,
) -> Path:
    """Write a page with a run's scores and figures. It has no scripts and loads nothing.

    Args:
        run: A run, or its folder.
        out: The HTML file.
        hyperedge: The id of the one to draw. By default, one of a readable size with validation or test items.
        part: The items to score, "test" or "valid". By default, the first of these that the run has.
        force: Replace a file that is already there.
    """
    with from_extra("report"):
        import jinja2

        from .figures import classes, curves, drawing, reasons, reliability, structure

    refuse_to_overwrite(out, force)
    run = run if isinstance(run, Run) else open_run(run)
    drawn = {"neighbourhood": drawing.neighbourhood(run, hyperedge), "curves": curves.learning_curves(run)}
    tables = {}
    if part or scored_parts(run):
        part = chosen_part(run, part)
        if "refit" not in run.metrics:  # its weights have since learned from these items
            tables = dict(run.task.report_sections(run.answers(part)))
            drawn["structure"] = structure.scores_by_structure(run, part)
        if run.scores(part).periods:
            drawn["periods"] = curves.scores_by_period(run, part)
    figures = {
        "Confusion matrix": classes.confusion_matrix,
        "Scores by class": classes.class_scores,
        "Calibration": reliability.calibration,
        "Errors": reliability.predicted_against_true,
    }
    drawn |= {title: figures[title](run, part) for title in tables if title in figures}
    why = reason_tables(run, hyperedge)
    figures_of_why = {"explanation": reasons.explanation, "importance": reasons.column_importance}
    drawn |= {name: figures_of_why[name](table) for name, table in why.items() if len(table)}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"text": one_line, "number": _number}
    page = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8")).render(
        name=run.path.resolve().name if run.path else run.data.metadata.get("name", "Run"),
        run=run,
        counts={level: run.data.count(level) for level in LEVELS},
        split={name: int((run.split == code).sum()) for code, name in enumerate(SPLITS)},
        part=part,
        scores=run.scores(part) if part else {},
        tables=tables,
        notes={name: table.attrs["notes"] for name, table in why.items()},
        parts=scored_parts(run),
        svg={name: figure._repr_svg_() for name, figure in drawn.items()},
        version=__version__,
    )
    with atomic_write(out, force=force) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return Path(out)


def _number(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return "–" if math.isnan(value) else in_digits(value)
    return f"{value:,}" if isinstance(value, int) else one_line(value)
