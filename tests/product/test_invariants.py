"""From a user's table to predictions: order and ids tell nothing, and inputs are left as they were."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

import hedgerow
from hedgerow._fitted.inputs import Inputs

COLUMNS = {"hyperedge": "ticket", "node": "account", "label": "role"}


@pytest.fixture
def tables(demo):
    return pd.read_csv("roles.csv"), pd.read_csv("accounts.csv")


def test_shuffling_rows_and_renaming_ids_changes_no_feature_or_output(tables):
    roles, accounts = tables
    run = hedgerow.open_run("run")
    order = np.random.default_rng(0).permutation(len(roles))

    def disguised(frame):
        keys = frame.columns.intersection(["ticket", "account"])
        return frame.assign(**{key: frame[key].str[::-1] for key in keys})

    def outputs(roles, accounts, shown):
        store = hedgerow.load(roles, nodes=accounts, **COLUMNS)
        return run.network.eval()(Inputs(run._fitted, store, torch.device("cpu")).showing(shown))[0].detach()

    shown = run.split == 0
    changed = outputs(disguised(roles.iloc[order]), disguised(accounts[::-1]), shown[order])
    torch.testing.assert_close(changed, outputs(roles, accounts, shown)[order], rtol=0, atol=1e-4)


def test_a_test_label_changes_no_weight_and_no_test_prediction(tables):
    roles, accounts = tables
    run = hedgerow.train(hedgerow.load(roles, nodes=accounts, **COLUMNS), epochs=3)
    scrambled = roles.assign(role=roles["role"].where(run.split != 2, "watcher"))
    other = hedgerow.train(hedgerow.load(scrambled, nodes=accounts, **COLUMNS), epochs=3)
    torch.testing.assert_close(other.network.state_dict(), run.network.state_dict(), rtol=0, atol=0)
    assert other.predict().equals(run.predict())


def test_inputs_are_left_as_they_were(tables):
    copies = [frame.copy(deep=True) for frame in tables]
    roles, accounts = tables
    hedgerow.train(hedgerow.load(roles, nodes=accounts, **COLUMNS), epochs=1).predict(roles, nodes=accounts)
    assert all(frame.equals(copy) for frame, copy in zip(tables, copies, strict=True))


def test_new_accounts_and_categories_come_with_their_table(demo):
    new = pd.DataFrame({"ticket": ["T-1", "N", "N", "N"], "account": ["007", "007", "-5", "user-000"]})
    accounts = pd.DataFrame({"account": ["007", "-5"], "team": ["manager", "never seen"], "years": [3.0, None]})
    run = hedgerow.open_run("run")
    frame = run.predict(new, nodes=accounts)
    assert frame[["ticket", "account"]].to_numpy().tolist() == new.to_numpy().tolist()
    assert frame["probability"].between(0.25, 1).all()
    customers = run.predict(new, nodes=accounts.assign(team="customer"))
    assert (frame["probability"] != customers["probability"]).all()


def test_hyperedges_without_a_key_are_not_taken_for_the_historys():
    old = pd.DataFrame({"items": [f"a{i % 7};b{i % 5}" for i in range(40)], "kind": ["x", "y"] * 20})
    run = hedgerow.train(hedgerow.load(old, members="items", member_separator=";", hyperedge_label="kind"), epochs=1)
    added = run.append(pd.DataFrame({"items": ["a1;c1", "c2;c3"], "kind": ["x", "y"]}))
    assert added == {"nodes": 3, "hyperedges": 2, "incidences": 4, "labels": 2}


def test_what_is_odd_about_new_data_is_said(demo, caplog):
    run = hedgerow.open_run("run")
    run.predict("next-week.csv")
    assert not caplog.text
    new = pd.DataFrame({"ticket": ["N", "N", None], "account": ["user-000", "x", "user-001"], "roles": "watcher"})
    assert len(run.predict(new, nodes=pd.DataFrame({"account": ["x"], "team": ["manager"], "yaers": [1]}))) == 2
    for remark in ("are not memberships", "does not know 'roles'", "lacks the feature 'years'"):
        assert remark in caplog.text


def test_appends_at_the_same_moment_are_both_kept(demo):
    week = pd.read_csv("next-week-roles.csv")
    jobs = [(hedgerow.open_run("run"), rows) for rows in (week[:10], week[10:])]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda job: job[0].append(job[1]), jobs))
    assert set(hedgerow.open_run("run").append(week).values()) == {0}


def test_two_open_runs_do_not_lose_each_others_appends(demo):
    first, second = hedgerow.open_run("run"), hedgerow.open_run("run")
    week = pd.read_csv("next-week-roles.csv")
    first.append(week[:10])
    second.append(week[10:])
    assert set(hedgerow.open_run("run").append(week).values()) == {0}


@pytest.mark.parametrize("model", ["allset-transformer", "hypergt"])
def test_hyperedge_prediction_needs_no_node_features(model):
    random = np.random.default_rng(0)
    teams = [set(10 * (number % 12) + random.choice(10, 4, replace=False)) for number in range(300)]
    run = hedgerow.train(teams, task="hyperedge-prediction", model=model, epochs=30)
    assert run.metrics["test"]["auroc"] > 0.9


def test_a_report_on_a_single_test_item(tmp_path):
    rows = pd.DataFrame({"hyperedge": list("aabbccddee"), "node": list("pqqrrsspqs"), "kind": list("xxyyxxyyxx")})
    run = hedgerow.train(hedgerow.load(rows, hyperedge_label="kind"), epochs=2)
    assert (run.split == 2).sum() == 1
    hedgerow.report(run, tmp_path / "report.html")
    assert "hyperedge size" in (tmp_path / "report.html").read_text().lower()
