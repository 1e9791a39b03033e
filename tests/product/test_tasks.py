"""The other tasks, from a user's table to predictions."""

import attrs
import numpy as np
import pandas as pd
import pytest
import torch

import hedgerow

QUICK = {"epochs": 80, "layers": 2, "heads": 2}
LABEL_OPTIONS = {"node": "node_label", "hyperedge": "hyperedge_label", "incidence": "label"}
PREDICTION = {"task": "hyperedge-prediction"}


@pytest.fixture
def crews():
    """Random crews of people, each with two skills."""
    random = np.random.default_rng(0)
    people = pd.DataFrame({"node": np.arange(400), "a": random.normal(size=400), "b": random.normal(size=400)})
    members = np.concatenate([random.choice(400, 3, replace=False) for _ in range(400)])
    return pd.DataFrame({"hyperedge": np.arange(400).repeat(3), "node": members}), people


@pytest.mark.parametrize("level", hedgerow.LEVELS)
@pytest.mark.parametrize(("task", "metric"), [("regression", "r2"), ("multi-label", "micro_f1")])
def test_learns_a_signal_planted_in_the_structure(crews, task, metric, level):
    """The signal is the mean skill of a crew, of a person's crews, or of a member's crewmates."""
    rows, people = crews
    skills = rows.merge(people, how="left")[["a", "b"]]
    of_crew = skills.groupby(rows["hyperedge"]).transform("mean")
    signal = {
        "hyperedge": of_crew,
        "node": (3 * of_crew - skills).groupby(rows["node"]).transform("mean"),
        "incidence": 3 * of_crew - skills,
    }[level]
    if task == "regression":
        labels = [f"{5_000 + 100 * a:.2f}".replace(".", ",") for a in signal["a"]]
    else:
        labels = np.where(signal["a"] > 0, "a;", ";").astype(object) + np.where(signal["b"] > 0, "b", "")
    data = hedgerow.load(rows.assign(y=labels), nodes=people, **{LABEL_OPTIONS[level]: "y"})
    run = hedgerow.train(data, task=task, **QUICK)
    assert run.metrics["test"][metric] > 0.8
    predictions = run.predict()["prediction"]
    if task == "regression":
        assert predictions.mean() == pytest.approx(5_000, abs=20)
    else:
        assert set(predictions) == {"[]", "a", "b", "a;b"}


def test_the_command_scores_candidates_under_their_own_ids(crews, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = crews[0].set_axis(["crew", "person"], axis=1)
    rows.assign(hours=np.arange(len(rows)) % 7 / 2).to_csv("crews.csv", index=False)
    hedgerow.train(hedgerow.load("crews.csv", hyperedge="crew", node="person"), **PREDICTION, epochs=2, out="run")
    candidates = pd.DataFrame({"crew": ["0", "007", "0", "007"], "person": ["1", "2", "3", "stranger"]})
    candidates.to_csv("candidates.csv", index=False)
    header, *lines = (line.split(",") for line in cli("predict run candidates.csv").stdout.splitlines())
    assert header == ["crew", "prediction", "probability"]
    assert [line[0] for line in lines] == ["0", "007"]
    as_lists = pd.DataFrame({"crew": ["x", "y"], "people": ["3,1", "stranger,2"]})
    expected = hedgerow.open_run("run").predict(as_lists, members="people")["probability"]
    assert [float(line[2]) for line in lines] == pytest.approx(expected.tolist(), abs=1e-5)


@pytest.mark.parametrize("model", ["hmp", "allset-transformer", "alldeepsets", "hypergt", "mlp"])
def test_a_test_hyperedge_reaches_no_models_weights_through_any_feature(crews, model):
    rows, people = crews
    rows = rows.assign(part=np.where(rows["hyperedge"] < 80, "test", "train"), hours=rows.index % 7 / 2)
    is_test = rows["part"] == "test"
    changed = rows.assign(node=rows["node"].mask(is_test, rows.index + 350), hours=rows["hours"].mask(is_test, 99))
    transforms = "sizes", "centralities", "within-order", "node-identity"
    run, other = (
        hedgerow.train(data, **PREDICTION, model=model, epochs=2, transforms=transforms)
        for data in (hedgerow.load(table, nodes=people, split_column="part") for table in (rows, changed))
    )
    torch.testing.assert_close(other.network.state_dict(), run.network.state_dict(), rtol=0, atol=0)
    assert run.embed(level="node").shape[0] == 400


@pytest.mark.parametrize("model", ["hmp", "hypergt"])
def test_other_candidates_and_their_strangers_change_no_score(crews, model):
    rows, people = crews
    run = hedgerow.train(hedgerow.load(rows, nodes=people), **PREDICTION, model=model, epochs=5)
    crowd = ",".join(f"stranger{i}" for i in range(500))
    candidates = pd.DataFrame({"hyperedge": list("abc"), "people": ["1,2,3", "1,new", crowd]})
    together, without = (
        run.predict(table, members="people", ignore=["a", "b"])["probability"] for table in (candidates, candidates[:2])
    )
    assert together[:2].tolist() == pytest.approx(without.tolist(), abs=1e-6)


def test_a_stopped_run_resumes_to_the_same_end_and_ignores_the_datas_protocol(crews, tmp_path):
    def stop(progress):
        if progress.epoch == 2:
            raise KeyboardInterrupt

    data = attrs.evolve(hedgerow.load(crews[0]), metadata={"transforms": ["label-noise"]})
    settings = {**PREDICTION, "epochs": 4, "checkpoint_seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        hedgerow.train(data, **settings, out=tmp_path, on_epoch=stop)
    assert hedgerow.resume(tmp_path).predict().equals(hedgerow.train(data, **settings).predict())


@pytest.mark.parametrize("task", ["classification", "multi-label"])
def test_a_saved_run_with_many_classes_predicts_the_same(task, tmp_path):
    member = np.random.default_rng(0).permutation(1800) % 300
    table = pd.DataFrame({"group": np.arange(1800) // 3, "member": member}).drop_duplicates()
    table["label"] = [f"c{k % 100}" + ";all" * (task == "multi-label") for k in table["member"]]
    data = hedgerow.load(table, hyperedge="group", node="member", label="label")
    run = hedgerow.train(data, task=task, epochs=2, out=tmp_path / "run")
    opened = hedgerow.open_run(tmp_path / "run")
    pd.testing.assert_frame_equal(opened.predict(top_k=2), run.predict(top_k=2), atol=1e-5)


def test_a_hyperedge_prediction_run_without_walks_predicts_as_it_did(tmp_path, monkeypatch):
    """Released runs have no state for the walks."""
    random = np.random.default_rng(0)
    members = np.concatenate([e % 12 * 10 + random.choice(10, 4, replace=False) for e in range(200)])
    data, task = hedgerow.Hypergraph(np.arange(800) // 4, members), hedgerow.find("tasks", "hyperedge-prediction")
    with monkeypatch.context() as patch:
        patch.setattr(task, "fit", lambda self, labels: setattr(self, "state", {"temperature": 1.0}))
        before = hedgerow.train(data, task="hyperedge-prediction", epochs=2, out=tmp_path / "run").predict()
    run = hedgerow.open_run(tmp_path / "run")
    assert run.network.describe.in_features == 9
    assert run.predict()["probability"].tolist() == pytest.approx(before["probability"].tolist(), rel=1e-4)
