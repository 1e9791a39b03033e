"""What a run's task has to say about its held-out items."""

from typing import Literal

import pandas as pd

from .._base.errors import HedgerowError
from .._runs.run import Run

Part = Literal["valid", "test"]


def scored_parts(run: Run) -> list[Part]:
    parts: tuple[Part, ...] = ("test", "valid")
    return [part for part in parts if run.metrics[part]]


def chosen_part(run: Run, part: Part | None) -> Part:
    """By default test, or failing that validation."""
    parts = scored_parts(run)
    if not parts or part not in (None, *parts):
        hint = f"Choose from: {', '.join(parts)}." if parts else "Train it with other shares."
        raise HedgerowError(f"The run has no {part or 'validation or test'} items to score. {hint}")
    return part or parts[0]


def section(run: Run, part: Part | None, title: str) -> pd.DataFrame:
    sections = run.task.report_sections(run.answers(chosen_part(run, part)))
    if title not in sections:
        raise HedgerowError(f"The task {run.settings['task']} has no section {title!r} to draw.")
    return sections[title]
