import numpy as np
import psutil
import pytest
import torch

import hedgerow
from hedgerow import Categorical
from hedgerow._base.settings import Training
from hedgerow._tasks.classification import Classification
from hedgerow._tasks.masking import Masker

EVERY_LEVEL = pytest.mark.parametrize("level", hedgerow.LEVELS)
WITH_LABELS = {"model": "toy", "transforms": ("sizes", "known-labels")}


def weights(run):
    return torch.cat([weight.flatten() for weight in run.network.state_dict().values()])


@EVERY_LEVEL
def test_learns_from_features(planted, level):
    run = hedgerow.train(planted(level), model="toy")
    assert run.metrics["test"]["micro_f1"] > 0.8
    assert {"valid", "test", "best_epoch", "seconds_per_step", "peak_memory_mb"} <= run.metrics.keys()


@EVERY_LEVEL
def test_learns_from_known_labels_alone(planted, level):
    assert hedgerow.train(planted(level, signal=0), **WITH_LABELS).metrics["test"]["micro_f1"] > 0.9


@EVERY_LEVEL
def test_no_row_sees_its_own_label(planted, level):
    """Labels that are pure noise cannot be predicted, on training rows or on rows brought again as new data."""
    data = planted(level, signal=0)
    labels = np.random.default_rng(1).choice(["x", "y"], data.count(level))
    data = data.replace(level, labels=labels)
    run = hedgerow.train(data, **WITH_LABELS)
    row = np.flatnonzero(run.split == 0)[0]
    flipped = labels.copy()
    flipped[row] = "x" if labels[row] == "y" else "y"
    before, after = (run.predict(data.replace(level, labels=given))["probability"] for given in (labels, flipped))
    assert before[row] == after[row]
    assert (before != after).any()
    assert (run.predict()["prediction"] == labels)[run.split == 0].mean() < 0.72


@EVERY_LEVEL
def test_a_test_label_changes_no_weight_and_no_test_prediction(planted, level):
    data = planted(level)
    run = hedgerow.train(data, **WITH_LABELS, epochs=5)
    labels = np.where(run.split == 2, "a class of its own", data.table(level).labels.texts())
    other = hedgerow.train(data.replace(level, labels=labels), **WITH_LABELS, epochs=5)
    assert torch.equal(weights(run), weights(other))
    assert run.predict().equals(other.predict())
    assert other.metrics["test"] == {"micro_f1": 0, "macro_f1": 0}


@EVERY_LEVEL
def test_a_validation_label_only_steers_selection(planted, level):
    data = planted(level)
    run = hedgerow.train(data, **WITH_LABELS, epochs=5, validate_every=5)
    labels = np.where(run.split == 1, "north", data.table(level).labels.texts())
    other = hedgerow.train(data.replace(level, labels=labels), **WITH_LABELS, epochs=5, validate_every=5)
    assert torch.equal(weights(run), weights(other))
    assert run.predict()["prediction"].equals(other.predict()["prediction"])


@EVERY_LEVEL
def test_shuffling_rows_changes_no_prediction(planted, shuffle, level):
    run = hedgerow.train(planted(level), **WITH_LABELS, epochs=5)
    new = planted(level, hyperedges=30, seed=1)
    shuffled, order = shuffle(new)
    expected = run.predict(new)["probability"].to_numpy()[order[level]]
    assert run.predict(shuffled)["probability"].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_repeats_with_its_seed_and_leaves_the_callers_generator_alone(planted):
    state = torch.get_rng_state()
    first, again, other = (hedgerow.train(planted("node"), **WITH_LABELS, epochs=3, seed=seed) for seed in (1, 1, 2))
    assert torch.equal(weights(first), weights(again))
    assert not torch.equal(weights(first), weights(other))
    assert torch.equal(torch.get_rng_state(), state)


def test_keeps_the_best_epoch_and_stops_when_patience_runs_out(planted):
    data = planted("node").replace("node", labels=np.random.default_rng(0).choice(["x", "y"], 120))
    seen = []
    run = hedgerow.train(data, model="toy", epochs=200, patience=7, on_epoch=seen.append)
    assert len(seen) == len(run.history) == run.metrics["best_epoch"] + 7
    assert run.metrics["valid"]["micro_f1"] == max(row["valid_micro_f1"] for row in run.history) == seen[-1].best_score


def test_averaged_weights_are_the_ones_kept(planted):
    def trained(**settings):
        return weights(hedgerow.train(planted("node"), model="toy", shares=(0.8, 0, 0.2), **settings))

    first, second = trained(epochs=1), trained(epochs=2)
    torch.testing.assert_close(trained(epochs=2, averaging=0.1), 0.1 * first + 0.9 * second)


def test_a_models_own_loss_is_trained_on(planted, toy_plugin):
    class Anchored(toy_plugin):
        def __init__(self, schema, settings):
            super().__init__(schema, settings)
            self.free = torch.nn.Parameter(torch.zeros(()))

        def forward(self, batch):
            return hedgerow.States(incidence=super().forward(batch).incidence, loss=(self.free - 0.3) ** 2)

    hedgerow.register("anchored", models={"anchored": Anchored})
    run = hedgerow.train(planted("node"), model="anchored", lr=0.02, epochs=60, shares=(1, 0, 0))
    hedgerow.unregister("anchored")
    assert run.network.model.free.item() == pytest.approx(0.3, abs=0.03)


def test_divergence_stops_with_a_cause(planted):
    with pytest.raises(hedgerow.HedgerowError, match=r"diverged.*lr"):
        hedgerow.train(planted("node"), model="toy", lr=1e30)


def test_f1_scores_and_class_weights_by_hand():
    task = Classification("node", balance=True)
    task.fit(Categorical.of(list("aaab")))
    outputs, targets = torch.eye(2)[[0, 0, 1, 1, 0]], task.targets(Categorical.of(list("aaabc")))
    assert task.metrics(outputs, targets) == pytest.approx({"micro_f1": 3 / 5, "macro_f1": (2 / 3 + 2 / 3 + 0) / 3})
    right, wrong = np.log1p(np.exp([-1, 1]))
    assert float(task.loss(outputs, targets)) == pytest.approx((0.25 * (2 * right + wrong) + 0.75 * right) / 1.5)


def test_calibration_recovers_a_known_temperature():
    task, logits = Classification("node"), 2 * torch.randn(5_000, 3)
    task.fit(Categorical.of(list("abc")))
    task.calibrate(3 * logits, torch.multinomial(logits.softmax(1), 1)[:, 0])
    assert task.predictions(3 * logits)["probability"] == pytest.approx(logits.softmax(1).amax(1), abs=0.03)


@pytest.mark.parametrize("partly_labelled", [False, True])
def test_masking_imitates_the_datas_blanks(planted, partly_labelled):
    split = np.zeros((150, 4), np.int8)
    split[:30, : 1 if partly_labelled else 4] = -1
    data = hedgerow.RunData(planted("incidence"), split.ravel(), Training(hidden_share=0.5), shows_labels=True)
    masker = Masker(data, "incidence", torch.device("cpu"))
    hidden_per_hyperedge = masker.draw()[-480:].view(120, 4).sum(1)
    assert bool(((hidden_per_hyperedge > 0) & (hidden_per_hyperedge < 4)).any()) == partly_labelled
    assert (hidden_per_hyperedge == 4).any()


def test_seeding_the_cpu_leaves_gpus_alone(planted, monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    hedgerow.train(planted("node"), **WITH_LABELS, epochs=2, batch_size=16)
    assert not seeds


def test_the_memory_that_happens_to_be_free_changes_no_result(planted, monkeypatch):
    expected = hedgerow.train(planted("node"), **WITH_LABELS, epochs=2)
    scarce = psutil.virtual_memory()._replace(available=200_000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: scarce)
    assert torch.equal(weights(hedgerow.train(planted("node"), **WITH_LABELS, epochs=2)), weights(expected))
