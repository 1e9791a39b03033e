"""Root may write anywhere, so folders are made unwritable by putting a file where they would be."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

import hedgerow

WALK = """
from hedgerow import Hypergraph
from hedgerow_datasets._transforms._walks import random_walks

print(sorted(random_walks(Hypergraph([0, 0], [0, 1]), walks=1, length=3, seed=0).tolist()))
"""


@pytest.fixture
def read_only(tmp_path, monkeypatch):
    """New processes take the packages from a copy that has no room for a cache, and have no home."""
    site = tmp_path / "site"
    for name in "hedgerow", "hedgerow_exchangers", "hedgerow_datasets":
        source = Path(find_spec(name).origin).parent
        shutil.copytree(source, site / name, ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (tmp_path / "file").touch()
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path / "file" / "home"))
    for name in "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HEDGEROW_CACHE":
        monkeypatch.delenv(name, raising=False)


def test_samples_trains_and_predicts(demo, read_only, cli):
    # Of the kernels, ISAB's is the quickest to compile.
    trained = cli("train run/data.h5 --exchanger isab --batch-size 32 --epochs 1 --out sampled")
    assert trained.stderr.count("NUMBA_CACHE_DIR") == 1
    cli("predict sampled --out sampled.csv")
    expected = hedgerow.open_run("sampled").predict()["probability"]
    assert pd.read_csv("sampled.csv")["probability"].tolist() == pytest.approx(expected.tolist(), abs=1e-3)


def test_walks(read_only):
    printed = subprocess.check_output([sys.executable, "-c", WALK], text=True)
    assert printed == "[[0, 1, 0], [1, 0, 1]]\n"
