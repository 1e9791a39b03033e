import os
from pathlib import Path

import hypothesis
import numpy as np
import pytest

import hedgerow

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGEROW_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """Gives the unpacked folder of an archive in $HEDGEROW_DATA, and skips the test if it is not there."""
    import tarfile

    unpacked = tmp_path_factory.mktemp("data")

    def folder(name):
        root = Path(os.environ.get("HEDGEROW_DATA") or unpacked)
        if (root / name).is_dir():
            return root / name
        if not (root / f"{name}.tar.xz").exists():
            pytest.skip(f"HEDGEROW_DATA does not hold {name}")
        if not (unpacked / name).exists():
            with tarfile.open(root / f"{name}.tar.xz") as archive:
                archive.extractall(unpacked, filter="data")
        return unpacked / name

    return folder


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def plain():
    """Turns a store or a column into lists and dicts, which compare by value and show their differences."""

    def plain(value):
        if isinstance(value, hedgerow.IncidenceStore):
            tables = {level: plain(value.table(level)) for level in hedgerow.LEVELS}
            return tables | {f"{side}_index": plain(value.index(side)) for side in hedgerow.SIDES}
        if isinstance(value, hedgerow.Table):
            fields = ("count", "ids", "columns", "attributes", "features", "labels", "label_name", "split")
            return {field: plain(getattr(value, field)) for field in fields}
        if isinstance(value, hedgerow.Categorical):
            return value.texts().tolist()
        if isinstance(value, dict):
            return {name: plain(column) for name, column in value.items()}
        if isinstance(value, np.ndarray):
            return [None if item != item else item for item in value.tolist()]
        return plain(value.toarray()) if hasattr(value, "toarray") else value

    return plain
