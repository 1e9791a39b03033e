"""The workers' protocol, with threads for workers and an objective that trains nothing."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import optuna
import pytest

import hedgerow
from hedgerow._lab.tuning import workers
from hedgerow._lab.tuning.search import Search
from hedgerow._lab.tuning.space import read_space
from hedgerow._lab.tuning.storage import opening

START = {"seed": 0, "patience": 0, "layers": 1}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(workers, "_SECONDS_BETWEEN_LOOKS", 0.002)
    monkeypatch.setattr(workers, "_SECONDS_BETWEEN_BEATS", 0.02)


@pytest.fixture
def storage():
    return optuna.storages.InMemoryStorage()


def work(place, trials, score=lambda values, _: 0.5, start=START):
    def objective(values, on_epoch):
        return score(values, on_epoch), None

    with opening(place) as storage:
        search = Search(storage, "s", read_space({"layers": "1..8"}, start), start, objective, math.inf, trials)
        with search.workers.present():
            search.run(lambda: None)
        return search.table()


def running_trial(storage, **attributes):
    study = optuna.create_study(storage=storage, study_name="s", direction="maximize", load_if_exists=True)
    trial = study.ask()
    for key, value in attributes.items():
        trial.set_user_attr(key, value)
    return study


@pytest.mark.parametrize("kind", ["memory", "new database"])
def test_workers_share_the_budget_and_repeat_no_values(storage, tmp_path, kind):
    place = storage if kind == "memory" else f"sqlite:///{tmp_path}/new.db"
    together, seen = threading.Barrier(3, timeout=120), []

    def objective(values, _):
        seen.append(values)
        if len(seen) <= 3:
            together.wait()
        return 0.5

    with ThreadPoolExecutor(3) as pool:
        tables = list(pool.map(lambda _: work(place, 8, objective), range(3)))
    assert len(seen) == 8
    assert seen.count({}) == 1
    for table in tables:
        assert sorted(table["layers"]) == list(range(1, 9))
        assert set(table["outcome"]) == {"finished"}


def test_a_trial_that_another_worker_has_only_asked_for_is_not_listed(storage):
    work(storage, 2)
    running_trial(storage)
    assert work(storage, 2)["outcome"].tolist() == ["finished"] * 2


def test_values_repeat_once_the_space_is_used_up(storage):
    assert work(storage, 9)["layers"].nunique() == 8


@pytest.mark.parametrize("attributes", [{"worker": "worker far", "values": {}}, {}], ids=["training", "just begun"])
def test_a_silent_workers_place_is_taken_over(storage, monkeypatch, attributes):
    monkeypatch.setattr(workers, "_SECONDS_OF_SILENCE", 0.05)
    study = running_trial(storage, **attributes)
    study.set_user_attr("worker far", {"machine": "another", "process": os.getpid(), "beats": 7})
    assert work(storage, 1)["outcome"].tolist() == ["interrupted", "finished"]


def test_a_worker_elsewhere_is_not_judged_by_its_process_number(storage):
    study = running_trial(storage, worker="worker far", values={})
    study.set_user_attr("worker far", {"machine": "another", "process": 2**30, "beats": 7})
    workers.Workers(study).fail_abandoned_trials()
    assert study.trials[0].state == optuna.trial.TrialState.RUNNING


def test_a_worker_that_was_given_up_goes_on(storage):
    study = optuna.create_study(storage=storage, study_name="s", direction="maximize")

    def objective(values, _):
        if len(study.trials) == 1:
            study.tell(0, state=optuna.trial.TrialState.FAIL)
        return 0.5

    assert work(storage, 1, objective)["outcome"].tolist() == ["interrupted", "finished"]


def test_another_definition_and_another_programs_study_are_refused(storage):
    work(storage, 1)
    with pytest.raises(hedgerow.HedgerowError, match="The study 's' was started with seed = 0, not 1"):
        work(storage, 2, start=START | {"seed": 1})
    running_trial(foreign := optuna.storages.InMemoryStorage()).tell(0, 1.0)
    with pytest.raises(hedgerow.HedgerowError, match="another program"):
        work(foreign, 2)
