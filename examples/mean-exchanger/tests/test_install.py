import subprocess
import sys
from pathlib import Path

import pytest


def test_installs_into_a_folder_without_looking_anything_up(tmp_path):
    """With --target, pip ignores what is installed and seeks every dependency afresh."""
    pytest.importorskip("hatchling")
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path, Path(__file__).parents[1]], check=True)
    assert {path.name for path in tmp_path.iterdir()} == {"hedgerow_mean", "hedgerow_mean-0.1.0.dist-info"}
