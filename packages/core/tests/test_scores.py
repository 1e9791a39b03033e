"""A score comes with its count, an interval that means what it says, and the constant guess."""

import json

import numpy as np
import pytest
import torch

import hedgerow
from hedgerow import Answers, Categorical, HedgerowError, Scores


def scored(right, groups):
    task = hedgerow.find("tasks", "node-classification")()
    task.fit(Categorical.of(list("abb")))
    outputs, targets = torch.eye(2)[torch.tensor(~np.asarray(right)).long()], torch.zeros(len(right), dtype=torch.long)
    store = hedgerow.Hypergraph([0] * 3, range(3), nodes=hedgerow.Table(3, labels=list("abb")))
    query = hedgerow.Query(store, np.arange(len(right)), targets=targets, groups=np.asarray(groups))
    return Scores.of(task, Answers(query, outputs), hedgerow.RunData(store, np.zeros(3, np.int8), None, False))


@pytest.mark.parametrize(("groups", "size"), [(400, 1), (100, 10), (100_000, 1), (5_000, 20)])
def test_the_interval_is_as_wide_as_the_number_of_independent_groups_says(groups, size):
    right = np.arange(groups) % 5 > 0
    scores = scored(right.repeat(size), np.arange(groups).repeat(size))
    low, high = scores.intervals["micro_f1"]
    assert (scores.count, scores["micro_f1"], scores.constant["micro_f1"]) == (groups * size, 0.8, 0)
    assert low < 0.8 < high
    assert high - low == pytest.approx(2 * 1.96 * (0.8 * 0.2 / groups) ** 0.5, rel=0.2)


def test_a_perfect_score_on_few_items_is_not_certain():
    assert scored([True], [0]).intervals["micro_f1"] == pytest.approx((0.2065, 1), abs=1e-4)
    assert scored([True] * 100, np.arange(100) // 10).intervals["micro_f1"] == pytest.approx((0.7225, 1), abs=1e-4)


def test_a_run_and_evaluate_give_all_three(planted):
    labels = np.where(np.arange(600) % 4 == 0, "rare", "common")
    data = planted("incidence").replace("incidence", labels=labels)
    run = hedgerow.train(data, model="toy", epochs=2)
    assert run.metrics["items"] == {"valid": (run.split == 1).sum(), "test": (run.split == 2).sum()}
    assert run.metrics["constant"]["test"]["micro_f1"] == 0.75
    low, high = run.metrics["intervals"]["test"]["micro_f1"]
    assert low < run.metrics["test"]["micro_f1"] < high
    assert run.evaluate(data).details() == run.scores("test").details()


def test_a_split_by_group_is_resampled_by_group(planted):
    city = np.arange(120) // 12
    data = planted("node", signal=0).replace("node", labels=city % 2, attributes={"city": city.astype(float)})
    run = hedgerow.train(data, model="toy", epochs=1, split="group:city", shares=(0.5, 0.1, 0.4))
    low, high = run.scores().intervals["micro_f1"]
    assert (run.scores().count, high - low > 0.6) == (48, True)


def regression(planted, labels, **settings):
    data = planted("node").replace("node", labels=labels, split=np.arange(120) % 3)
    return hedgerow.train(data, model="toy", task="regression", epochs=3, **settings)


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_regression_is_the_same_in_any_unit(planted, unit):
    labels = np.random.default_rng(0).normal(size=120)
    plain, scaled = regression(planted, labels), regression(planted, labels * unit)
    assert scaled.metrics["test"]["r2"] == pytest.approx(plain.metrics["test"]["r2"], abs=1e-4)
    assert (scaled.predict()["prediction"] / unit).to_numpy() == pytest.approx(plain.predict()["prediction"], abs=1e-4)
    json.dumps(scaled.metrics, allow_nan=False)


def test_equal_test_labels_give_a_sane_r2(planted):
    labels = np.where(np.arange(120) % 3 == 2, 0.3, np.random.default_rng(0).normal(size=120))
    scores = regression(planted, labels).metrics["test"]
    assert scores["r2"] == pytest.approx(1 - scores["rmse"] ** 2 / labels[::3].var())


def test_a_label_out_of_all_proportion_is_named(planted):
    with pytest.raises(HedgerowError, match=r"'1e\+60' is out of all proportion"):
        regression(planted, [0.0, 1.0, 1e60, *range(117)])


def test_classes_that_training_lacks_are_named(planted, caplog):
    data = planted("node").replace(
        "node", labels=np.resize(["a", "b", "A", "b", "a", "b"], 120), split=np.arange(120) % 3
    )
    hedgerow.train(data, model="toy", epochs=1)
    assert "such as 'A'" in caplog.text
