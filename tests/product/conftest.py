import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """What `make demo` leaves: the tables, a run and its predictions."""
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, ROOT / "examples/demo.py", folder], check=True)
    return folder


@pytest.fixture
def demo(demo_folder, tmp_path, monkeypatch):
    """Work in a copy of the demo's folder, so its run has also been moved."""
    monkeypatch.chdir(shutil.copytree(demo_folder, tmp_path / "demo"))


@pytest.fixture(scope="session")
def program():
    return Path(sys.executable).with_name("hedgerow")


@pytest.fixture(scope="session")
def cli(program):
    """Run the installed command, and check its exit code."""

    def run(arguments, code=0):
        result = subprocess.run([program, *shlex.split(arguments)], capture_output=True, text=True, check=False)
        assert result.returncode == code, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run
