"""Commands are quick because they load only the libraries that they use."""

import subprocess
import sys

import pytest

HEAVY = {"torch", "numpy", "pandas", "numba"}


def imported_by(*arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "hedgerow" in modules
    return modules


def test_importing_hedgerow_loads_nothing_heavy():
    assert not imported_by("-c", "import hedgerow") & HEAVY


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["--version"]])
def test_help_loads_nothing_heavy(program, arguments):
    assert not imported_by(program, *arguments) & HEAVY


@pytest.mark.usefixtures("demo")
@pytest.mark.parametrize("data", [["run/data.h5"], ["roles.csv", "--hyperedge", "ticket", "--node", "account"]])
def test_info_does_not_load_torch(program, data):
    assert "torch" not in imported_by(program, "info", *data)
