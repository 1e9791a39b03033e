"""A run and its store, as the first release saved them, must open and predict in every later one.

Never regenerate `format-1/`. A new format gets a folder of its own.
"""

from pathlib import Path

import pandas as pd
import pytest

import hedgerow

SAVED = Path(__file__).with_name("format-1")


@pytest.mark.parametrize(("data", "expected"), [(None, "expected.csv"), (SAVED / "new.csv", "expected-new.csv")])
def test_predicts_what_it_did_when_it_was_saved(data, expected):
    predictions = hedgerow.open_run(SAVED / "run").predict(data)
    pd.testing.assert_frame_equal(predictions, pd.read_csv(SAVED / expected), check_dtype=False, atol=1e-4)
