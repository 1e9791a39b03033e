"""One self-contained HTML page about a run."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import __version__, figures
from .._data.table import LEVELS, SPLITS
from .._extras import from_extra
from .._files import PathLike, atomic_write, refuse_to_overwrite
from .._runs.run import Run, open_run
from .._tasks.classification import Classification
from .._tasks.regression import Regression
from .._text import in_digits, one_line
from .held_out import HeldOut, Part, held_out, scored_parts
from .surroundings import HyperedgeId

if TYPE_CHECKING:
    from ..figures._style import Figure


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

    refuse_to_overwrite(out, force)
    run = run if isinstance(run, Run) else open_run(run)
    drawing = figures.neighbourhood(run, hyperedge)
    items = held_out(run, part) if part or scored_parts(run) else None
    drawn = {"curves": figures.learning_curves(run), "neighbourhood": drawing, **dict(_scores(run, items))}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"text": one_line, "number": _number}
    page = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8")).render(
        name=run.path.resolve().name if run.path else run.data.metadata.get("name", "Run"),
        run=run,
        counts={level: run.data.count(level) for level in LEVELS},
        split={name: int((run.split == code).sum()) for code, name in enumerate(SPLITS)},
        items=items,
        scores=run.scores(items.part) if items else {},
        classes=items.class_table().itertuples() if items and items.has_classes else None,
        parts=scored_parts(run),
        svg={name: figure._repr_svg_() for name, figure in drawn.items()},
        version=__version__,
    )
    with atomic_write(out, force=force) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return Path(out)


def _scores(run: Run, items: HeldOut | None) -> Iterator[tuple[str, Figure]]:
    """The figures that the task has something to say in."""
    if items is None:
        return
    for name, draw, applies in (
        ("confusion", figures.confusion_matrix, isinstance(items.task, Classification)),
        ("classes", figures.class_scores, items.has_classes),
        ("calibration", figures.calibration, items.has_probabilities),
        ("errors", figures.predicted_against_true, isinstance(items.task, Regression)),
        ("structure", figures.scores_by_structure, True),
    ):
        if applies:
            yield name, draw(run, items.part)


def _number(value: Any) -> str:
    if value is None or isinstance(value, float):
        return "–" if value is None or value != value else in_digits(value)
    return f"{value:,}"
