"""How much the validation score owes to each column (permutation importance, Breiman 2001)."""

import logging

import attrs
import numpy as np
import pandas as pd

from ..._data.hashing import row_hashes
from ..._fitted.inputs import Inputs
from ..._fitted.outputs import answers
from ..._tasks.query import Answers, RunData
from .columns import InputColumn, input_columns, rows_around

log = logging.getLogger("hedgerow")
_MOST_SHUFFLES = 3


def importance(inputs: Inputs, data: RunData, valid: Answers, passes: int | None) -> pd.DataFrame:
    """A row per column, the most important first. `attrs["notes"]` says what was not tried."""
    fitted, task, query = inputs.fitted, inputs.fitted.task, valid.query
    store = query.store.in_memory()
    around = rows_around(store, task.level, np.asarray(query.items))
    columns = input_columns(data)
    tried = columns[:passes]
    shuffles = min(_MOST_SHUFFLES, passes // max(len(tried), 1)) if passes else _MOST_SHUFFLES

    def score_when_shuffled(column: InputColumn, seed: int) -> float:
        rows = around[column.level]
        # Not the split's seed, by whose hashes these rows were chosen.
        rows = rows[np.argsort(row_hashes(store, column.level, rows, data.settings.seed + 2 + seed))]
        shuffled = attrs.evolve(query, store=column.copied(store, rows, np.roll(rows, 1)))
        (found,) = answers(fitted, inputs.of(shuffled.store), shuffled, to_score=True)
        return task.metrics(found.outputs, query.targets)[task.selection]

    without = np.array([np.mean([score_when_shuffled(column, seed) for seed in range(shuffles)]) for column in tried])
    frame = pd.DataFrame(
        {
            "kind": [column.kind for column in tried],
            "column": [column.title for column in tried],
            "without": without,
            "importance": task.metrics(valid.outputs, query.targets)[task.selection] - without,
        }
    ).sort_values("importance", ascending=False, kind="stable", ignore_index=True)
    frame.attrs["notes"] = []
    if len(tried) < len(columns):
        frame.attrs["notes"].append(
            f"To keep within {passes:,} passes, the importance leaves out {len(columns) - len(tried):,} of "
            f"{len(columns):,} columns. In Python, `run.importance()` tries them all."
        )
        log.warning("%s", *frame.attrs["notes"])
    return frame
