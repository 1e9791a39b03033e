"""From a table with a clock or a relation to consistent predictions, through a run folder and the command."""

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow_cli import main


@pytest.mark.parametrize("time", ["none", "day"])
def test_new_tickets_get_one_owner_each(tmp_path, capsys, time):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "ticket": np.repeat([f"T-{number}" for number in range(120)], 4),
            "account": np.concatenate([random.choice(list("abcdefghijkl"), 4, replace=False) for _ in range(120)]),
            "role": np.tile(["owner", "watcher", "watcher", "watcher"], 120),
            "day": pd.date_range("2024-01-01", periods=120).repeat(4),
        }
    )
    teams = pd.DataFrame({"team": list("xxyy"), "account": list("abcd")})
    data = hedgerow.load(table[:400], hyperedge="ticket", node="account", label="role", relations={"team": teams})
    run = hedgerow.train(data, out=tmp_path / "run", epochs=2, blend="", time=time)
    own = run.predict(consistent=True)
    assert (own.prediction == "owner").groupby(own.ticket).sum().tolist() == [1] * 100

    table[400:].drop(columns="role").to_csv(tmp_path / "new.csv", index=False)
    table[400:].to_csv(tmp_path / "answers.csv", index=False)
    for arguments in (
        ["predict", run.path, tmp_path / "new.csv", "--consistent", "--out", tmp_path / "out.csv"],
        ["evaluate", run.path, tmp_path / "answers.csv"],
    ):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        assert not stop.value.code
    out = pd.read_csv(tmp_path / "out.csv")
    assert out.account.tolist() == table.account[400:].tolist()
    assert (out.prediction == "owner").groupby(out.ticket).sum().tolist() == [1] * 20
    assert "consistent (of 20)" in capsys.readouterr().out
