"""The report's explanation and importance, within a cost that does not grow with the data."""

import numpy as np
import pandas as pd

from .._data.names import names
from .._runs.run import Run
from .surroundings import HyperedgeId, surroundings

# For each of the two tables. A pass may read every row.
_FEWEST_PASSES, _MOST_PASSES, _ROWS_IN_ALL_PASSES = 4, 100, 2_000_000


def reason_tables(run: Run, hyperedge: HyperedgeId | None) -> dict[str, pd.DataFrame]:
    """Those that the run's task and split allow."""
    if not run.is_explainable:
        return {}
    passes = int(np.clip(_ROWS_IN_ALL_PASSES // run.data.count("incidence"), _FEWEST_PASSES, _MOST_PASSES))
    (drawn,) = names(run.data, "hyperedge", np.array([surroundings(run, hyperedge).hyperedge]))
    tables = {"explanation": run.explain(hyperedge_id=drawn, passes=passes)}
    if run.metrics["valid"]:
        tables["importance"] = run.importance(passes=passes)
    return tables
