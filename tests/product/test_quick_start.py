"""From a table to next week's predictions, through the installed command."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("demo")
COLUMNS = "--hyperedge ticket --node account --label role --nodes accounts.csv"
# An account's team alone gets about 0.78: it cannot tell an assignee from a reviewer.
WELL_LEARNED = 0.9


def test_the_demo_predicts_next_week_under_its_own_ids():
    predictions, answers = pd.read_csv("predictions.csv"), pd.read_csv("next-week-roles.csv")
    assert list(predictions) == ["ticket", "account", "prediction", "probability"]
    assert predictions[["ticket", "account"]].equals(answers[["ticket", "account"]])
    assert (predictions.prediction == answers.role).mean() > WELL_LEARNED


def test_import_info_export(cli):
    assert "'years'" in cli(f"import roles.csv {COLUMNS} --out roles.h5").stderr
    facts, roles = json.loads(cli("info roles.h5 --json").stdout), pd.read_csv("roles.csv")
    assert (facts["nodes"], facts["hyperedges"], facts["incidences"]) == (200, 500, len(roles))
    cli("export roles.h5 --out again.csv")
    assert pd.read_csv("again.csv")[list(roles)].dropna(subset="ticket").equals(roles)


def test_a_dataset_takes_its_own_options(cli):
    facts = json.loads(cli("info hyperchains --option length=2 --option chains=10 --json").stdout)
    assert facts["hyperedges"] == 20


def test_predictions_on_stdout_are_those_of_out(cli):
    assert cli("predict run next-week.csv").stdout == Path("predictions.csv").read_text()


def test_predictions_in_little_memory_are_the_same(cli):
    little = pd.read_csv(io.StringIO(cli("predict run next-week.csv --memory-gb 0.001").stdout))
    pd.testing.assert_frame_equal(little, pd.read_csv("predictions.csv"), rtol=1e-4)


def test_top_k_and_all_probabilities(cli):
    frame = pd.read_csv(io.StringIO(cli("predict run --top-k 2 --all-probabilities").stdout))
    assert (frame.probability >= frame.probability_2).all()
    assert frame.filter(like="probability[").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-4)
    assert set(frame.split) == {"train", "valid", "test"}


def test_evaluate(cli):
    assert json.loads(cli("evaluate run next-week-roles.csv --json").stdout)["micro_f1"] > WELL_LEARNED


def test_embed(cli):
    cli("embed run --level node --out accounts.parquet")
    frame = pd.read_parquet("accounts.parquet")
    assert set(frame.account) == set(pd.read_csv("accounts.csv").account)
    assert frame.embedding_0.nunique() > 1


def test_append_adds_a_week_once(cli):
    assert "40 hyperedges" in cli("append run next-week-roles.csv").stderr
    assert " 0 hyperedges" in cli("append run next-week-roles.csv").stderr


def test_a_plugin_exchanger_trains(cli):
    cli(f"train roles.csv {COLUMNS} --exchanger mean --epochs 60 --set dropout=0.05 --out mean")
    settings = json.loads(Path("mean/run.json").read_text())["settings"]
    assert (settings["exchanger"], settings["dropout"]) == ("mean", 0.05)
    assert json.loads(Path("mean/metrics.json").read_text())["test"]["micro_f1"] > WELL_LEARNED
