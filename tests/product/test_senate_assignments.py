"""A table as it was published: a key of two columns, unnamed columns, quoted commas and a row without its member."""

import os
import tarfile
from pathlib import Path

import pandas as pd
import pytest

ARCHIVE = Path(os.environ.get("HEDGEROW_DATA", "data"), "senate-assignments.tar.xz").absolute()
KEY = ["Congress", "Committee Code", "ID #"]


@pytest.mark.skipif(not ARCHIVE.exists(), reason="HEDGEROW_DATA does not hold senate-assignments.tar.xz")
def test_from_the_raw_file_to_predictions_with_options_alone(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")
    table = "senate-assignments/senate_committees_modern.csv"
    columns = "--hyperedge Congress --hyperedge 'Committee Code' --node 'ID #' --label Maj/Min"
    cli(f"train {table} {columns} --epochs 60 --out run")
    cli("predict run --out predictions.csv")

    rows = pd.read_csv(table, dtype=str).dropna(subset=KEY).reset_index(drop=True)
    predictions = pd.read_csv("predictions.csv", dtype=str)
    assert predictions[KEY].equals(rows[KEY])
    truth = rows["Maj/Min"][predictions.split == "test"]
    commonest_share = truth.value_counts(normalize=True).max()
    assert (predictions.prediction[truth.index] == truth).mean() > commonest_share + 0.2
