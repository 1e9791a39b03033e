"""`linear` and `trees`, alone and in the default's blend."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hedgerow
from hedgerow import Hypergraph, Table

ESTIMATORS = pytest.mark.parametrize("model", ["linear", "trees"])
QUICK = {"epochs": 20, "heads": 1}


def crews(level, label=lambda x: np.where(x > 0, "yes", "no"), count=600):
    """A label that follows a number of the item's nodes, or of a node's hyperedges."""
    random = np.random.default_rng(0)
    hyperedge, node = np.arange(count).repeat(3), np.concatenate([random.permutation(count) for _ in range(3)])
    x = random.normal(size=(count, 2)).astype(np.float32)
    data = Hypergraph(hyperedge, node).replace("hyperedge" if level == "node" else "node", features=x)
    signal = {
        "incidence": x[node, 0],
        "hyperedge": np.bincount(hyperedge, x[node, 0]),
        "node": np.bincount(node, x[hyperedge, 0]),
    }
    return data.replace(level, labels=label(signal[level]))


@ESTIMATORS
@pytest.mark.parametrize("level", hedgerow.LEVELS)
@pytest.mark.parametrize(
    ("task", "label"),
    [
        ("classification", lambda x: np.digitize(x, [-0.7, 0.7])),
        ("multi-label", lambda x: np.where(x > 0, "a;", ";").astype(object) + np.where(x < 0.7, "b", "")),
        ("regression", lambda x: (100 * x).round()),
    ],
    ids=["classes", "labels", "numbers"],
)
def test_they_learn_each_task_at_each_level_and_are_saved(model, level, task, label, tmp_path):
    run = hedgerow.train(crews(level, label), model=model, task=task, out=tmp_path / "run")
    assert run.metrics["test"][run.task.selection] > 0.85
    pd.testing.assert_frame_equal(hedgerow.open_run(tmp_path / "run").predict(), run.predict())


def test_an_items_row_holds_its_own_features_and_the_means_around_it():
    data = Hypergraph(
        [0, 0, 1],
        [0, 1, 1],
        nodes=Table(3, features=sparse.csr_array([[3.0, 0], [0, 3], [1, 1]])),
        hyperedges=Table(2, features=[[10], [20]]),
        incidences=Table(3, features=[[1], [2], [4]]),
    )
    batch = hedgerow.Batch.of(data, hedgerow.Virtual(node=True), keep_sparse=True)

    def rows(level, items):
        return hedgerow.ItemFeatures.of(batch, level, np.array(items)).dense(np.arange(4))

    np.testing.assert_allclose(rows("incidence", [2, 0]), [[0, 3, 20, 4], [3, 0, 10, 1]])
    np.testing.assert_allclose(rows("node", [1, 2]), [[0, 3, 15, 3], [1, 1, 0, 0]])
    np.testing.assert_allclose(rows("hyperedge", [0]), [[4.5**0.5, 4.5**0.5, 10, 1.5]], rtol=1e-6)


def test_the_default_is_as_good_as_its_best_part_and_says_what_the_network_added(caplog, tmp_path):
    caplog.set_level("INFO", "hedgerow")
    run = hedgerow.train(crews("hyperedge"), epochs=1, lr=1e-6, out=tmp_path / "run")
    alone = run.metrics["blend"]["alone"]
    assert alone["hmp"]["micro_f1"] < 0.8
    assert run.metrics["test"]["micro_f1"] > 0.9
    outputs, targets = run.answers("valid").outputs, run.answers("valid").query.targets
    assert run.task.loss(outputs, targets) < min(scores["loss"] for scores in alone.values()) + 0.05
    assert "The network hmp takes it from" in caplog.text
    pd.testing.assert_frame_equal(hedgerow.open_run(tmp_path / "run").predict(), run.predict())


@pytest.mark.parametrize("level", hedgerow.LEVELS)
def test_a_blend_predicts_alike_layer_by_layer(level, tmp_path):
    run = hedgerow.train(crews(level), out=tmp_path / "run", **QUICK)
    assert run.metrics["blend"]["weights"]["linear"] > 0
    in_parts = hedgerow.open_run(tmp_path / "run", memory_gb=1e-4).predict()
    np.testing.assert_allclose(in_parts["probability"], run.predict()["probability"], atol=1e-3)


def random_labels(level):
    """Few nodes in many hyperedges, with categories, so that every count would hold an item's own label if it could."""
    random = np.random.default_rng(0)
    hyperedge, node = np.arange(1200).repeat(2), random.integers(1200 if level == "node" else 40, size=2400)
    data = Hypergraph(hyperedge, node)
    count = data.count(level)
    columns = {"desk": hedgerow.Categorical.of(random.integers(count // 3, size=count))}
    return data.replace(level, labels=random.integers(2, size=count), columns=columns)


@pytest.mark.parametrize(("level", "within"), [("node", 0), ("hyperedge", 0), ("incidence", 0), ("incidence", 1)])
def test_no_row_that_an_estimator_is_fitted_on_holds_its_own_label(level, within):
    agreements = []

    class Spy(hedgerow.find("models", "linear")):
        def fit(self, training, validation, seed):
            x = training.x.dense(np.flatnonzero(training.x.filled() > 100))
            agreements.extend(abs(np.corrcoef(column, training.y)[0, 1]) for column in x.T if column.std())
            super().fit(training, validation, seed)

    hedgerow.register("spy", models={"spy": Spy})
    try:
        run = hedgerow.train(random_labels(level), blend=["spy", "trees"], split_within=within, **QUICK)
    finally:
        hedgerow.unregister("spy")
    assert len(agreements) > 10
    assert max(agreements) < 0.15
    assert run.metrics["test"]["micro_f1"] < 0.62


@pytest.mark.parametrize("model", ["hmp", "linear", "trees"])
@pytest.mark.parametrize(("level", "within"), [("node", 0), ("hyperedge", 0), ("incidence", 1)])
def test_test_labels_change_no_prediction(model, level, within):
    data, settings = crews(level, count=200), {"model": model, "split_within": within, "epochs": 3}
    run = hedgerow.train(data, **settings)
    labels = np.where(run.split == 2, "yes", data.table(level).labels.texts())
    assert hedgerow.train(data.replace(level, labels=labels), **settings).predict().equals(run.predict())


def test_only_estimators_can_be_blended():
    with pytest.raises(hedgerow.HedgerowError, match="not 'mlp'"):
        hedgerow.train(crews("node"), blend=["mlp"])


def test_without_validation_nothing_is_blended():
    assert "blend" not in hedgerow.train(crews("node"), shares=(0.8, 0, 0.2), **QUICK).metrics
