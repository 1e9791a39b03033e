"""Core with datasets, as a loader."""

import subprocess
import sys

import hedgerow


def test_a_table_survives_the_store(tmp_path):
    (tmp_path / "roles.csv").write_text("ticket,account,role\n007,ann,host\n007,bob,guest\n8,bob,host\n8,cy,\n")
    table = hedgerow.load(tmp_path / "roles.csv", hyperedge="ticket", node="account", label="role")
    hedgerow.save(table, tmp_path / "roles.h5")
    store = hedgerow.load(tmp_path / "roles.h5")
    assert {name: list(ids) for name, ids in store.ids("incidence").items()} == {
        "ticket": ["007", "007", "8", "8"],
        "account": ["ann", "bob", "bob", "cy"],
    }
    assert hedgerow.describe(store)["labels"]["incidence"]["classes"] == {"host": 2, "guest": 1}


def test_loading_does_not_import_torch():
    script = "import sys, hedgerow; print(hedgerow.load('hyperchains').count('hyperedge'), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["3000", "False"]
