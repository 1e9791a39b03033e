"""A run and its store, as each format saved them, must open and predict in every later release.

Never regenerate these folders. A new format gets one of its own. The run of format 2 has a clock and two appends.
"""

from pathlib import Path

import pandas as pd
import pytest

import hedgerow


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("data", "expected"), [(None, "expected.csv"), ("new.csv", "expected-new.csv")])
def test_predicts_what_it_did_when_it_was_saved(version, data, expected):
    saved = Path(__file__).with_name(f"format-{version}")
    predictions = hedgerow.open_run(saved / "run").predict(data and saved / data)
    pd.testing.assert_frame_equal(predictions, pd.read_csv(saved / expected), check_dtype=False, atol=1e-4)
