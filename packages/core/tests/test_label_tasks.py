"""Regression and multi-label."""

import numpy as np
import pytest
import torch

import hedgerow
from hedgerow import Categorical, HedgerowError
from hedgerow._tasks.multi_label import MultiLabel
from hedgerow._tasks.regression import Regression

EVERY_LEVEL = pytest.mark.parametrize("level", hedgerow.LEVELS)
BOTH_TASKS = pytest.mark.parametrize("task", ["regression", "multi-label"])
WITH_LABELS = {"model": "toy", "transforms": ("sizes", "known-labels")}
SCORE = {"regression": "r2", "multi-label": "micro_f1"}
LABELS = {"regression": ["1000.5", "5000.5", "-3e9"], "multi-label": ["cold;dark", "warm; dark;wet", "a;new;set"]}


@pytest.fixture
def labelled(planted):
    def make(task, level, **options):
        data = planted(level, **options)
        return data.replace(level, labels=np.array(LABELS[task])[data.table(level).labels.codes])

    return make


@BOTH_TASKS
@EVERY_LEVEL
def test_learns_from_known_labels_alone(labelled, task, level):
    run = hedgerow.train(labelled(task, level, signal=0), task=task, **WITH_LABELS)
    assert run.settings["task"] == f"{level}-{task}"
    assert run.metrics["test"][SCORE[task]] > 0.9


@BOTH_TASKS
@EVERY_LEVEL
@pytest.mark.parametrize("part", [1, 2])
def test_a_held_out_label_changes_no_weight_and_no_test_prediction(labelled, task, level, part):
    data, settings = labelled(task, level), {"task": task, "epochs": 2, "validate_every": 2, **WITH_LABELS}
    run = hedgerow.train(data, **settings)
    labels = np.where(run.split == part, LABELS[task][2], data.table(level).labels.texts())
    other = hedgerow.train(data.replace(level, labels=labels), **settings)
    torch.testing.assert_close(other.network.state_dict(), run.network.state_dict(), rtol=0, atol=0)
    compared = slice(None) if part == 2 else "prediction"
    assert run.predict().loc[:, compared].equals(other.predict().loc[:, compared])
    assert other.metrics[hedgerow.SPLITS[part]][SCORE[task]] <= 0


@BOTH_TASKS
@EVERY_LEVEL
def test_no_row_sees_its_own_label(labelled, task, level):
    data = labelled(task, level)
    run = hedgerow.train(data, task=task, epochs=2, **WITH_LABELS)
    labels = data.table(level).labels.texts()
    labels[0] = LABELS[task][labels[0] == LABELS[task][0]]
    before, after = (run.predict(given).iloc[:, -1] for given in (data, data.replace(level, labels=labels)))
    assert before[0] == after[0]
    assert (before != after).any()


@BOTH_TASKS
def test_appended_labels_inform_evaluation(labelled, task):
    def among_strangers(seed):
        data = labelled(task, "hyperedge", signal=0, seed=seed)
        return data.replace("node", ids={"person": "new " + data.nodes.ids["person"]})

    run = hedgerow.train(labelled(task, "hyperedge", signal=0), task=task, **WITH_LABELS)
    before = run.evaluate(among_strangers(1))[SCORE[task]]
    assert run.append(among_strangers(2))["labels"] == 150
    assert before < 0.75 < 0.9 < run.evaluate(among_strangers(1))[SCORE[task]]


def test_labels_at_several_levels_need_the_full_name(labelled):
    data = labelled("regression", "node").replace("hyperedge", labels=np.arange(150))
    with pytest.raises(HedgerowError, match="node-regression, hyperedge-regression"):
        hedgerow.train(data, model="toy", task="regression")
    assert hedgerow.train(data, model="toy", task="hyperedge-regression", epochs=1).level == "hyperedge"


def fitted(task, *labels):
    task.fit(Categorical.of(labels))
    return task


@pytest.mark.parametrize(
    ("labels", "decimal", "values"),
    [
        (["1,5", "−2", "1.200,25"], "auto", [1.5, -2, 1200.25]),
        (["1,200.5", " 1e3", "1,234"], "auto", [1200.5, 1000, 1234]),
        (["1 200", "1'000'000", "+.5"], "auto", [1200, 1e6, 0.5]),
        (["0,125", "1,250"], "auto", [0.125, 1.25]),
        (["1.250", "800"], ",", [1250, 800]),
        (["1.250", "800"], ".", [1.25, 800]),
    ],
)
def test_numbers_are_read_as_written_and_come_back_in_their_units(labels, decimal, values):
    task = fitted(Regression("node", decimal), *labels)
    assert task.predictions(task.targets(Categorical.of(labels)))["prediction"] == pytest.approx(values, abs=0.03)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["1,234", "5"], "'1,234' can be read in two ways"),
        (["1.234", "5"], "'1.234' can be read in two ways"),
        (["1,5", "2,5", "3.5"], "'3.5' is not a number such as 1200,5"),
        *((["1", "2", bad], f"'{bad}' is not a number") for bad in ("about 3", "nan", "1e999", "1_000", "5%")),
        (["2", "2.0"], "nothing to learn"),
    ],
)
def test_a_doubtful_number_is_named(labels, cause):
    with pytest.raises(HedgerowError, match=cause):
        fitted(Regression("node"), *labels)


def test_new_labels_keep_the_decimal_mark_of_training():
    task = fitted(Regression("node"), "0,5", "1,5")
    assert task.targets(Categorical.of(["1,250"])).item() == pytest.approx(0.5)


def test_regression_scores_by_hand():
    task = fitted(Regression("node"), 10, 30)
    outputs, targets = (task.targets(Categorical.of(values)) for values in ([1, 4, 4], [0, 4, 8]))
    assert task.metrics(outputs, targets) == pytest.approx({"r2": 15 / 32, "rmse": (17 / 3) ** 0.5, "mae": 5 / 3}, 1e-5)


def test_sets_are_read_in_each_spelling_and_scored_by_hand():
    task = fitted(MultiLabel("node"), "b; a", "a;a;", '["b"]', ";")
    targets = task.targets(Categorical.of(["a;b", "['a', 'new']", "[]", ";"]))
    outputs = torch.tensor([[2.0, 1], [1, -1], [-1, -1], [-1, 1]])
    assert task.metrics(outputs, targets) == pytest.approx(
        {"micro_f1": 3 / 4, "macro_f1": (1 + 2 / 3 + 0) / 3, "exact_match": 1 / 2}
    )
    columns = task.predictions(outputs, all_probabilities=True)
    assert columns["prediction"].tolist() == ["a;b", "a", "[]", "b"]
    assert columns["probability"][1] == pytest.approx(columns["probability[a]"][1] * (1 - columns["probability[b]"][1]))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["a|b", "a"], r"task.separator=\|"), (["[a, b]", "a"], "not a list"), (["a;b", "b;a"], "nothing to learn")],
)
def test_a_doubtful_set_is_named(labels, cause):
    with pytest.raises(HedgerowError, match=cause):
        fitted(MultiLabel("node"), *labels)
