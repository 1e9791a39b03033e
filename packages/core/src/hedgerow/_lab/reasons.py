"""The report's explanation and importance, with fewer passes on larger data."""

import numpy as np
import pandas as pd

from .._data.names import names
from .._runs.run import Run
from .surroundings import HyperedgeId, surroundings

# For each of the two tables. A pass may read every row.
_FEWEST_PASSES, _MOST_PASSES, _ROWS_IN_ALL_PASSES = 4, 100, 2_000_000
# Fewer would reach so few reasons that the picture would mislead.
_FEWEST_TO_EXPLAIN = 12


def reason_tables(run: Run, hyperedge: HyperedgeId | None) -> dict[str, pd.DataFrame]:
    """Those that the run's task and split allow."""
    if not run.is_explainable:
        return {}
    passes = int(np.clip(_ROWS_IN_ALL_PASSES // run.data.count("incidence"), _FEWEST_PASSES, _MOST_PASSES))
    tables = {"explanation": _explanation(run, hyperedge, passes)}
    if run.metrics["valid"] and "refit" not in run.metrics:
        tables["importance"] = run.importance(passes=passes)
    return tables


def _explanation(run: Run, hyperedge: HyperedgeId | None, passes: int) -> pd.DataFrame:
    if passes < _FEWEST_TO_EXPLAIN:
        nothing = pd.DataFrame()
        nothing.attrs["notes"] = [
            "It is left out, as it would slow the report on data this large. Use `hedgerow explain`."
        ]
        return nothing
    (drawn,) = names(run.data, "hyperedge", np.array([surroundings(run, hyperedge).hyperedge]))
    return run.explain(hyperedge_id=drawn, passes=passes)
