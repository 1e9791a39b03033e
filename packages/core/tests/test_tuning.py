import json
import sqlite3
import tomllib

import numpy as np
import optuna
import pytest
import torch

import hedgerow
from hedgerow._lab.tuning import search as _search

SPACE = {"width": "4..16", "lr": "1e-3..1e-1 log"}


@pytest.fixture
def data(planted):
    return planted("node", signal=0.3)


@pytest.fixture
def tune(data, tmp_path):
    def search(store=data, out="search", **options):
        return hedgerow.tune(store, out=tmp_path / out, **{"model": "toy", "epochs": 5, "space": SPACE, **options})

    return search


@pytest.fixture
def clock(monkeypatch):
    """A clock that only `clock.now += ...` moves."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def tick(self, _):
            self.now += 1

    monkeypatch.setattr(_search, "time", Clock())
    return _search.time


@pytest.mark.parametrize("level", ["node", "incidence"])
def test_the_config_reproduces_the_best_score(tune, planted, level):
    data = planted(level, signal=0.3)
    labels = data.table(level).labels.texts()
    labels[::7] = None  # blanks beside labels change how known labels are hidden
    data = data.replace(level, labels=labels)
    settings = {"seed": 3, "split": "stratified", "transforms": "known-labels", "lr": 1e-6}
    found = tune(data, trials=3, **settings)

    assert found.starting_score == hedgerow.train(data, model="toy", epochs=5, **settings).metrics["valid"]["micro_f1"]
    assert found.score > found.starting_score
    run = hedgerow.train(data, config=found.config)
    assert run.metrics["valid"]["micro_f1"] == found.score
    assert run.settings["lr"] == found.values["lr"]


def test_no_trial_is_given_a_test_label(tune, data):
    seen = []

    class Spy(hedgerow.Transform):
        def fit(self, store, context):
            seen.append(store.table("node").labels)

        def features(self, store):
            return {}

    split = hedgerow.split(data, "node")
    labels = np.where(split == 2, "secret", data.nodes.labels.texts())
    hedgerow.register("spy", transforms={"spy": Spy})
    try:
        tune(data.replace("node", labels=labels), trials=2, transforms="spy")
    finally:
        hedgerow.unregister("spy")
    assert len(seen) == 2
    for given in seen:
        assert "secret" not in given.categories
        assert (given.texts() == labels)[split < 2].all()


def test_a_resumed_search_ends_as_an_unbroken_one(tune):
    tune(trials=2)
    resumed, unbroken = tune(trials=4).trials, tune(out="unbroken", trials=4).trials
    assert resumed.drop(columns="seconds").equals(unbroken.drop(columns="seconds"))
    assert resumed["lr"].nunique() == 4


def test_an_interrupted_first_trial_is_run_again(tune):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(trials=1, on_epoch=interrupt)
    found = tune(trials=1)
    assert found.trials["outcome"].tolist() == ["interrupted", "finished"]
    assert found.starting_score == found.score


def test_the_budget_stops_a_trial_and_counts_across_calls(tune, clock):
    assert tune(minutes=7 / 60, on_epoch=clock.tick).trials["outcome"].tolist() == ["finished", "out of time"]
    tune(minutes=7 / 60, on_epoch=clock.tick)
    assert clock.now == 7
    tune(minutes=10 / 60, on_epoch=clock.tick)
    assert clock.now == 10


def test_a_budget_too_small_for_one_trial_is_an_error(tune, clock):
    with pytest.raises(hedgerow.HedgerowError, match="No trial finished: out of time"):
        tune(minutes=2 / 60, on_epoch=clock.tick)


def test_a_trial_that_would_use_up_the_budget_is_dropped(tune, clock):
    found = tune(minutes=1, trials=2, space={"epochs": [50]}, on_epoch=clock.tick)
    assert found.trials[["outcome", "seconds"]].values.tolist() == [["finished", 5], ["too slow", 2]]


def test_hopeless_trials_are_pruned(tune):
    found = tune(trials=10, epochs=10, lr=0.1, space={"lr": [1e-9, 0.1]})
    assert set(found.trials.loc[found.trials["outcome"] == "pruned", "lr"]) == {1e-9}


@pytest.mark.parametrize(
    ("fault", "outcome"), [(lambda h: h * torch.nan, "diverged"), (lambda h: torch.empty(2**50), "out of memory")]
)
def test_a_failing_trial_is_recorded_and_the_search_goes_on(tune, toy_plugin, monkeypatch, fault, outcome):
    forward = toy_plugin.forward

    def fails_when_wide(self, batch):
        h = forward(self, batch).incidence
        return hedgerow.States(incidence=fault(h) if self.width == 16 else h)

    monkeypatch.setattr(toy_plugin, "forward", fails_when_wide)
    found = tune(trials=2, width=16, space={"width": [8]})
    assert found.trials["outcome"].tolist() == [outcome, "finished"]
    assert found.starting_score is None


def test_a_mistake_in_a_trial_stops_the_search(tune):
    with pytest.raises(hedgerow.HedgerowError, match=r"Trial 1 \(readout=direct\): The readout"):
        tune(trials=3, space={"readout": ["direct"]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"widht": "1..4"}}, "Did you mean 'width'"),
        ({"space": {"width": "0..4"}}, "width must be 1 or more"),
        ({"space": {"width": "1.5..4"}}, "whole number"),
        ({"space": {"width": "8..4"}}, "Cannot search width"),
        ({"space": {"width": (1, 4)}}, "write a range as"),
        ({"space": {"seed": "1..4"}}, "seed cannot be searched"),
        ({"space": {"task.negatives": "sized"}, "task": "hyperedge-prediction"}, "negatives cannot be searched"),
        ({"shares": (0.8, 0, 0.2)}, "no validation labels"),
        ({"devices": 2}, "has one device"),
        ({"space": {"devices": [1, 2]}}, "devices cannot be searched"),
        ({"study": "mine"}, "Give both"),
        ({"minutes": 0}, "minutes must be above 0"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tune, tmp_path, options, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        tune(trials=1, **options)
    assert not list(tmp_path.iterdir())


def test_settings_that_are_given_leave_the_models_space(tune):
    found = tune(trials=1, space=None, dropout=0.25)
    assert list(found.trials.columns[4:]) == ["lr"]
    assert tomllib.loads(found.config.read_text())["dropout"] == 0.25


def test_only_the_same_search_is_resumed(tune, planted):
    tune(trials=1)
    changes = {"other data": {"store": planted("node")}, "seed = 0, not 1": {"seed": 1}, "space": {"space": None}}
    for message, change in changes.items():
        with pytest.raises(hedgerow.HedgerowError, match=f"was started with {message}"):
            tune(trials=2, **change)
    assert len(tune(trials=1, seed=1, force=True).trials) == 1


def test_a_users_file_is_not_overwritten(tune, tmp_path):
    (tmp_path / "best.toml").write_text("mine")
    with pytest.raises(hedgerow.HedgerowError, match=r"already holds a file called best\.toml"):
        tune(out=".", trials=1)
    assert (tmp_path / "best.toml").read_text() == "mine"


def test_hyperedge_prediction_is_tuned_on_its_own_metric(tune, data):
    found = tune(trials=2, task="hyperedge-prediction", epochs=2)
    assert hedgerow.train(data, config=found.config).metrics["valid"]["auroc"] == found.score


def test_a_folder_from_before_workers_and_sampling_resumes(tune, tmp_path):
    tune(trials=1)
    definition, later = tmp_path / "search" / "search.json", ("batch_size", "fanout", "steps_per_epoch", "storage")
    old = {key: value for key, value in json.loads(definition.read_text()).items() if key not in later}
    definition.write_text(json.dumps(old))
    study = optuna.load_study(study_name="hedgerow", storage=f"sqlite:///{tmp_path}/search/study.db")
    study.ask().set_user_attr("values", {"lr": 0.01})
    for key, value in {"batch_size": 8, "storage": f"sqlite:///{tmp_path}/other.db"}.items():
        with pytest.raises(hedgerow.HedgerowError, match=f"was started with {key}"):
            tune(trials=2, **{key: value})
    assert tune(trials=2, workers=1).trials["outcome"].tolist() == ["finished", "interrupted", "finished"]


def test_a_storage_holds_studies_by_name_for_any_folder(tune, tmp_path):
    url = f"sqlite:///{tmp_path}/all.db"
    first, joined = tune(trials=2, storage=url), tune(out="elsewhere", trials=1, storage=url)
    assert joined.trials.equals(first.trials)
    assert joined.config.read_text() == first.config.read_text()
    assert not list(tmp_path.glob("*/study.db"))
    with pytest.raises(hedgerow.HedgerowError, match="The study 'hedgerow' was started with seed"):
        tune(out="third", trials=1, storage=url, seed=1)
    assert len(tune(out="third", trials=1, storage=url, seed=1, study="other").trials) == 1
    assert len(tune(trials=1, storage=url, seed=2, force=True).trials) == 1
    assert sorted(optuna.get_all_study_names(url)) == ["hedgerow", "other"]


def test_a_refused_worker_leaves_no_mark_on_the_folder(tune, tmp_path):
    options = {"trials": 1, "epochs": 1, "storage": f"sqlite:///{tmp_path}/all.db"}

    def intrude(_):
        with pytest.raises(hedgerow.HedgerowError, match="was started with seed"):
            tune(seed=1, **options)

    assert tune(on_epoch=intrude, **options).score == tune(**options).score


@pytest.mark.parametrize("in_a_database", [False, True])
def test_force_does_not_discard_a_search_that_is_running(tune, tmp_path, monkeypatch, in_a_database):
    monkeypatch.setattr("hedgerow._lab.tuning.workers._SECONDS_BETWEEN_BEATS", 0.05)
    options = {"trials": 1, "storage": f"sqlite:///{tmp_path}/all.db" if in_a_database else None}
    with pytest.raises(hedgerow.HedgerowError, match="Another process is at work on this search"):
        tune(on_epoch=lambda _: tune(force=True, **options), **options)


def test_force_replaces_a_damaged_study(tune, tmp_path):
    tune(trials=1)
    (tmp_path / "search" / "study.db").write_text("not a database, " * 100)
    with pytest.raises(hedgerow.HedgerowError, match=r"Cannot open .* Pass --force"):
        tune(trials=1)
    assert len(tune(trials=1, force=True).trials) == 1


@pytest.mark.parametrize(
    "url", ["nonsense://me:hunter2@/db", "nonsense:///db?password=hunter2", "me:hunter2", "nonsense://me:a@hunter2@/db"]
)
def test_a_password_is_neither_shown_nor_kept(tune, tmp_path, caplog, url):
    with pytest.raises(hedgerow.HedgerowError, match="--storage") as refusal:
        tune(trials=1, storage=url)
    kept = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any("hunter2" in text for text in [str(refusal.value), caplog.text, *kept])
    assert len(tune(trials=1).trials) == 1


def test_under_torchrun_each_trial_trains_alone(tune, monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1", "MASTER_ADDR": "localhost"}.items():
        monkeypatch.setenv(name, value)
    assert "devices" not in tomllib.loads(tune(trials=1).config.read_text())
    with pytest.raises(hedgerow.HedgerowError, match="discard each other's"):
        tune(trials=1, force=True)


def test_a_full_disk_is_not_answered_with_force(tune, monkeypatch):
    connect = sqlite3.connect

    def tiny(*arguments, **keywords):
        database = connect(*arguments, **keywords)
        database.execute("PRAGMA max_page_count = 2")
        return database

    monkeypatch.setattr(sqlite3, "connect", tiny)
    with pytest.raises(hedgerow.HedgerowError, match=r"disk is full.*Free some space") as caught:
        tune(trials=1)
    assert "--force" not in str(caught.value)
