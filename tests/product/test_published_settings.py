"""Only a named dataset has published settings."""

import os

import attrs
import pytest

import hedgerow

PAPER_PRESETS = [entry.factory for name, entry in hedgerow.plugins("presets").items() if name.endswith(":paper")]


def settings(store):
    return [preset(store, level) for preset in PAPER_PRESETS for level in ("node", "incidence")]


@pytest.mark.parametrize("name", ["hyperchains", "house", "email-eu"])
def test_a_files_name_changes_no_preset(tmp_path, name):
    for stem in (name, "mine"):
        (tmp_path / f"{stem}.csv").write_text("hyperedge,node\ne,a\ne,b\n")
    assert settings(hedgerow.load(tmp_path / f"{name}.csv")) == settings(hedgerow.load(tmp_path / "mine.csv"))


@pytest.mark.skipif("HEDGEROW_DATA" not in os.environ, reason="needs the datasets' archives")
def test_an_older_store_of_a_named_dataset_keeps_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGEROW_CACHE", str(tmp_path))
    house = hedgerow.load("house").in_memory()
    older = {key: value for key, value in house.metadata.items() if key != "dataset"}
    hedgerow.save(attrs.evolve(house, metadata=older), tmp_path / "older.h5")
    hedgerow.save(hedgerow.Hypergraph([0], [0], metadata=older), tmp_path / "namesake.h5")
    preset = hedgerow.find("presets", "hmp:paper")
    assert preset(house, "node")["layers"] == 8
    assert settings(hedgerow.load(tmp_path / "older.h5")) == settings(house)
    assert "layers" not in preset(hedgerow.load(tmp_path / "namesake.h5"), "node")
