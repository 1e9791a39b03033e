"""`update` and `refit` on tables, with the real models and run folders."""

import json
import shutil
import subprocess
from pathlib import Path
from time import sleep

import numpy as np
import pandas as pd
import pytest
import torch

import hedgerow

SAVED = Path(__file__).with_name("format-1")
QUICK = {"epochs": 20, "precision": "float32", "checkpoint_seconds": 0}
TASKS = {"classes": "auto", "regression": "regression", "tags": "multi-label"}
NUMBERS = {"mail": 1.0, "phone": 2.0, "web": 4.0, "app": 7.0}


def tickets(first, count, queues=("mail", "phone", "web"), kind="classes"):
    """A ticket a day, whose label follows its queue. The class of "app" sorts before the others."""
    random, rows = np.random.default_rng(first), []
    for number in range(first, first + count):
        day, queue = pd.Timestamp("2024-01-01") + pd.Timedelta(days=number), random.choice(queues)
        label = {"classes": f"{queue} desk", "regression": NUMBERS.get(queue), "tags": f"{queue};open"}[kind]
        queue = f"{queue[::-1]}{random.choice(list('xyz'))}"  # a column that spells the label would be left out
        rows += [(f"T{number}", f"u{account}", day, queue, label) for account in random.choice(20, 3, replace=False)]
    return pd.DataFrame(rows, columns=["ticket", "account", "day", "queue", "label"])


def later(first=120, count=80, kind="classes"):
    return tickets(first, count, tuple(NUMBERS), kind)


def trained(table, level="incidence", kind="classes", load=None, **settings):
    label = {"label" if level == "incidence" else "hyperedge_label": "label"}
    data = hedgerow.load(table, hyperedge="ticket", node="account", **label, **load or {})
    assert any("queue" in data.table(level).columns for level in hedgerow.LEVELS), data.metadata["notes"]
    return hedgerow.train(data, task=TASKS[kind], **QUICK | settings)


def grown(level="incidence", kind="classes", **settings):
    run = trained(tickets(0, 120, kind=kind), level, kind, **settings)
    run.append(later(kind=kind))
    return run


def unlabelled(table):
    return table.drop(columns="label")


def logits(run, table, classes):
    """Against the first class, and without the temperature."""
    found = np.log(run.predict(table, all_probabilities=True)[[f"probability[{name}]" for name in classes]].to_numpy())
    return (found - found[:, :1]) * run.task.state["temperature"]


class StopError(Exception):
    pass


def stop_after(calls):
    seen = []

    def on_epoch(state):
        seen.append(state)
        if len(seen) == calls:
            raise StopError

    return on_epoch


@pytest.mark.parametrize("time", ["day", "none"])
@pytest.mark.parametrize(
    ("level", "kind"),
    [("incidence", "classes"), ("hyperedge", "classes"), ("incidence", "regression"), ("hyperedge", "tags")],
)
def test_learns_new_classes_and_categories(level, kind, time):
    new = hedgerow.update(grown(level, kind, time=time))
    metric = new.task.selection
    assert new.metrics["test"][metric] > max(0.9, new.metrics["update"]["old_test"][metric])
    assert new.evaluate(tickets(200, 20, tuple(NUMBERS), kind))[metric] > 0.9


def test_the_network_learns_them_without_the_blend():
    assert hedgerow.update(grown(epochs=120, blend=())).evaluate(later(200, 20))["micro_f1"] > 0.95


@pytest.mark.parametrize(("model", "time"), [("hmp", "day"), ("hmp", "none"), ("mlp", "day"), ("hgnn", "none")])
def test_old_weights_land_on_their_columns(model, time):
    """A few rows of a new class and category shift every column. Far from them, the outputs stay."""
    strangers = tickets(120, 4, ["app"]).assign(account=lambda rows: "x" + rows.account)
    settings = {"model": model, "time": time, "blend": (), "load": {"ignore": ["day"]}}
    if model == "hgnn":
        settings["transforms"] = ("node-identity", "known-labels")
    old = trained(tickets(0, 120), **settings)
    old.append(pd.concat([strangers, tickets(124, 60)]))
    new, asked = old.update(epochs=1, lr=1e-12), unlabelled(tickets(184, 5))
    classes = old.task.state["classes"]
    assert new.task.state["classes"] == ["app desk", *classes]
    before = logits(old, asked, classes)
    assert np.abs(logits(new, asked, classes) - before).max() < 0.05 * np.abs(before).max()


def test_many_classes_keep_their_outputs():
    queues = [f"q{number}" for number in range(70)]
    old = trained(
        tickets(0, 500, queues),
        "hyperedge",
        time="none",
        blend=(),
        transforms=("sizes", "known-labels"),
        load={"ignore": ["day"]},
    )
    old.append(tickets(500, 200, ["a"] * 8 + queues))
    new, asked = hedgerow.update(old, epochs=1, lr=1e-12), unlabelled(tickets(700, 30, queues))
    classes = old.task.state["classes"]
    assert old.task.is_coded
    assert new.task.state["classes"][0] == "a desk"
    assert np.corrcoef(*(logits(run, asked, classes).ravel() for run in (old, new)))[0, 1] > 0.95


@pytest.mark.parametrize("split", ["time:day", "random", "group:group"])
def test_a_chain_of_updates_never_holds_out_what_was_learned(split):
    def grouped(table):
        return table.assign(group=[f"g{int(ticket[1:]) // 7}" for ticket in table.ticket])

    run = trained(grouped(tickets(0, 120)), split=split, epochs=2, blend=())
    for first in (120, 160, 200):
        learned = np.flatnonzero(np.isin(run.split, (0, 1)))
        run.append(grouped(later(first, 40)))
        run = hedgerow.update(run, epochs=1)
        assert (run.split[learned] == 0).all()
        parts = grouped(run.predict())
        assert parts.groupby("group" if split == "group:group" else "ticket").split.nunique().max() == 1
        if split == "time:day":
            assert (np.diff(run.split[np.argsort(parts.ticket.str[1:].astype(int), kind="stable")]) >= 0).all()


def test_late_rows_are_learned_from_and_never_held_out():
    table = tickets(0, 120)
    is_late = table.ticket.isin([f"T{number}" for number in range(10, 30)])
    run = trained(table[~is_late], epochs=2, blend=())
    run.append(table[is_late])
    parts = hedgerow.update(run, epochs=1).predict()
    assert set(parts[parts.ticket.isin(table[is_late].ticket)].split) == {"train"}
    run = trained(table[~is_late], epochs=2, blend=(), refit=True)
    run.append(table[is_late])
    with pytest.raises(hedgerow.HedgerowError, match="Too few labels can be held out"):
        hedgerow.update(run)


def test_an_estimator_is_fitted_anew_and_a_tied_model_refused():
    assert hedgerow.update(grown(model="linear"), refit=True).evaluate(later(200, 20))["micro_f1"] > 0.9
    run = grown(epochs=1, blend=())
    run.network.model.tied = True
    with pytest.raises(hedgerow.HedgerowError, match="is tied"):
        hedgerow.update(run)


def test_a_refit_learns_a_class_that_only_the_test_part_has(tmp_path):
    table = pd.concat([tickets(0, 170), tickets(170, 30, ["app", "web"])])
    plain, _ = (trained(table, refit=refit, out=tmp_path / str(refit)) for refit in (False, True))
    refitted, asked = hedgerow.open_run(tmp_path / "True"), unlabelled(tickets(200, 5, ["app"]))
    assert set(refitted.predict(asked).prediction) == {"app desk"} != set(plain.predict(asked).prediction)
    for key in ("valid", "test", "intervals", "periods", "wholly_right", "blend", "rules"):
        assert refitted.metrics[key] == plain.metrics[key]
    for key in ("temperature", "whole_temperature"):
        assert refitted.task.state.get(key) == plain.task.state.get(key)
    assert refitted._fitted.blend.weights == plain._fitted.blend.weights
    page = hedgerow.report(refitted, tmp_path / "report.html").read_text()
    assert "refitted on all its labels" in page
    assert "Confusion matrix" not in page


@pytest.mark.parametrize(("epochs", "keeps_checkpoint"), [(1, False), (3, True), (4, True), (5, False), (7, True)])
def test_a_stopped_update_or_refit_ends_as_an_unbroken_one(tmp_path, epochs, keeps_checkpoint):
    """The update takes four epochs, and its refit the next."""
    old = grown(out=tmp_path / "old", epochs=4)
    files = {path.name: path.read_bytes() for path in old.path.iterdir()}
    whole = hedgerow.update(old, refit=True)
    with pytest.raises(StopError):
        hedgerow.update(old, out=tmp_path / "new", refit=True, on_epoch=stop_after(epochs))
    if not keeps_checkpoint:
        (tmp_path / "new/checkpoint.safetensors").unlink()
    hedgerow.resume(tmp_path / "new")
    resumed, asked = hedgerow.open_run(tmp_path / "new"), unlabelled(later(200, 5))
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)
    pd.testing.assert_frame_equal(resumed.predict(asked), whole.predict(asked))
    assert all(resumed.metrics[key] == whole.metrics[key] for key in ("test", "update", "refit"))
    assert files == {path.name: path.read_bytes() for path in old.path.iterdir()}


def test_a_refit_in_two_processes(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    run = trained(tickets(0, 120), epochs=2, devices=2, batch_size=16, refit=True)
    assert set(run.split) == {0}
    assert run.evaluate(tickets(120, 10))["micro_f1"] > 0.9


def test_the_command_updates_a_run_of_the_first_release(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    old = hedgerow.open_run(shutil.copytree(SAVED / "run", "old"))
    assert "nothing new" in cli("update old --out new", code=2).stderr
    assert not Path("new").exists()
    rows = pd.read_csv(SAVED / "new.csv")
    rows[old.data.table("incidence").label_name] = "helper"
    old.append(rows)
    with pytest.raises(hedgerow.HedgerowError, match="Choose another --out"):
        hedgerow.update("old", out=tmp_path / "old", force=True)
    printed, metrics = cli("update old --out new --refit").stdout, json.loads(Path("new/metrics.json").read_text())
    before, after = metrics["update"]["old_test"]["micro_f1"], metrics["test"]["micro_f1"]
    assert f"micro_f1 {before:.4f} to {after:.4f}" in printed
    assert "then refitted" in printed


def test_an_update_survives_kill_9(tmp_path, program, cli):
    old, new = grown(out=tmp_path / "old", epochs=2, blend=()), tmp_path / "new"
    with subprocess.Popen([program, "update", old.path, "--out", new, "--epochs", "60"]) as process:
        while not (new / "run.json").exists() and process.poll() is None:
            sleep(0.01)
        process.kill()
    assert not (new / "metrics.json").exists()
    cli(f"train --resume {new}")
    whole = hedgerow.update(old.path, epochs=60)
    torch.testing.assert_close(hedgerow.open_run(new).network.state_dict(), whole.network.state_dict())


def test_node_labels_with_a_new_class():
    table = tickets(0, 200)
    table["account"] = table.account + table.queue
    teams = table.drop_duplicates("account")[["account", "label"]].reset_index(drop=True)
    is_early = (teams.label != "mail desk") & (teams.index % 2 == 0)
    rows, keys = table[["ticket", "account"]], {"hyperedge": "ticket", "node": "account", "node_label": "label"}
    old = hedgerow.train(hedgerow.load(rows, nodes=teams.assign(label=teams.label.where(is_early)), **keys), **QUICK)
    old.append(rows, nodes=teams)
    new = hedgerow.update(old)
    assert new.task.state["classes"] == ["mail desk", *old.task.state["classes"]]
    assert new.metrics["test"]["micro_f1"] > new.metrics["update"]["old_test"]["micro_f1"] + 0.2


def test_a_search_keeps_refit_for_the_final_run(tmp_path):
    data = hedgerow.load(tickets(0, 60), hyperedge="ticket", node="account", label="label")
    epochs = []
    hedgerow.tune(data, out=tmp_path, trials=1, model="mlp", epochs=2, refit=True, on_epoch=epochs.append)
    assert len(epochs) == 2
    assert "refit = true" in (tmp_path / "best.toml").read_text()


def test_an_ignored_clock_and_group_are_kept_but_never_become_features():
    def grouped(table):
        return table.assign(team=[f"g{int(ticket[1:]) // 7}" for ticket in table.ticket])

    run = trained(grouped(tickets(0, 120)), load={"ignore": ["day", "team"]}, time="day", split="group:team", epochs=2)
    run.append(grouped(later()))
    new = run.update(epochs=1)
    assert [name for level in hedgerow.LEVELS for name in new.data.table(level).columns] == ["queue"]
    assert grouped(new.predict()).groupby("team").split.nunique().max() == 1
