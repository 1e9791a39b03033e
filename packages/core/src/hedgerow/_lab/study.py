"""A published table, as the runs that fill it. Plugins offer these through the hook `hedgerow_studies`."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs


@attrs.frozen
class Cell:
    """One place in a `Study`, and the runs that fill it: a model at its `paper` preset, on a named dataset.

    Attributes:
        panel: Which of the study's tables it is in, if there are several.
        settings: Those that differ from the preset's.
        options: For loading the dataset. A dataset with options is a generated one, and gets each run's seed too.
        published: The paper's figures, in the units of the table.
        is_optional: The paper has no such cell, so it is run only if its model is named.
    """

    row: str
    column: str | int
    model: str
    dataset: str
    panel: str = ""
    settings: Mapping[str, Any] = attrs.field(factory=dict)
    options: Mapping[str, Any] = attrs.field(factory=dict)
    published: Mapping[str, float] = attrs.field(factory=dict)
    is_optional: bool = False


@attrs.frozen
class Study:
    """A paper's table that `reproduce` can run. Numbers as columns make it a curve.

    Attributes:
        figures: What each cell shows: test scores, in percent, or "seconds" and "memory_mb".
        seeds: The paper's number of runs in each cell.
        axis: What the columns of a curve count.
    """

    title: str
    cells: Sequence[Cell]
    figures: tuple[str, ...] = ("micro_f1",)
    seeds: int = 10
    axis: str = ""
    note: str = ""
