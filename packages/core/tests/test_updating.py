"""`update` and `refit` in memory. Those with folders, tables or a clock are in tests/product."""

import numpy as np
import pytest
import torch
from scipy import sparse

import hedgerow
from hedgerow._nn.item_features import ItemFeatures
from hedgerow._training.column_map import ColumnMap

WITH_LABELS = {"model": "toy", "transforms": ("sizes", "known-labels")}


def grown(planted, level, **settings):
    """A run that has had the second half of its labels appended."""
    data = planted(level)
    labels = data.table(level).labels.texts()
    unit = data.index("hyperedge") if level == "incidence" else np.arange(len(labels))
    run = hedgerow.train(data.replace(level, labels=np.where(unit % 4 < 2, labels, None)), **WITH_LABELS, **settings)
    run.append(data)
    return run, data


def test_weights_follow_their_columns():
    random = np.random.default_rng(0)
    words = (random.random((500, 3)) < 0.1).astype(np.float32)
    numbers = random.normal(size=(500, 3)).astype(np.float32)
    turned = numbers[:, 1:] @ np.linalg.qr(random.normal(size=(2, 2)))[0].astype(np.float32)
    old = np.hstack([numbers, words[:, :2]])
    new = [np.hstack([turned, numbers[:, :1]]), sparse.csr_array(words[:, ::-1] * np.float32(1.001))]
    weights = torch.randn(5, 4)
    carried = ColumnMap.by_values(ItemFeatures([old]), ItemFeatures(new)).mixed(weights)
    assert torch.equal(carried[[2, 5, 4]], weights[[0, 3, 4]])
    np.testing.assert_allclose(ItemFeatures(new) @ carried.numpy(), old @ weights.numpy(), atol=0.02)


@pytest.mark.parametrize("level", hedgerow.LEVELS)
def test_an_update_holds_out_only_what_the_old_run_never_learned(planted, level):
    old, _ = grown(planted, level)
    before = {name: weight.clone() for name, weight in old.network.state_dict().items()}
    new = hedgerow.update(old)
    assert (new.split[np.isin(old.split, (0, 1))] == 0).all()
    assert set(new.split[old.split == -1]) == {0, 1, 2}
    assert new.metrics["test"]["micro_f1"] > 0.8
    assert new.metrics["update"]["new_labels"] == (old.split == -1).sum()
    assert all(torch.equal(weight, before[name]) for name, weight in old.network.state_dict().items())


def test_without_steps_the_new_run_scores_as_the_old(planted):
    new = hedgerow.update(grown(planted, "incidence", epochs=3)[0], epochs=1, lr=1e-12)
    assert new.metrics["update"]["old_test"] == new.metrics["test"]


def test_a_test_label_changes_no_weight_of_an_update(planted):
    old, data = grown(planted, "node")
    first = hedgerow.update(old)
    labels = data.table("node").labels.texts()
    old.append(
        data.replace("node", labels=np.where((first.split == 2) & (old.split < 0), "east", labels)),
        known_hyperedges="extend",
    )
    second = hedgerow.update(old)
    assert second.metrics["test"] != first.metrics["test"]
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


def test_says_when_there_is_nothing_new(planted):
    with pytest.raises(hedgerow.HedgerowError, match="nothing new to learn from"):
        hedgerow.update(hedgerow.train(planted("node"), model="toy", epochs=1))


def test_refuses_hyperedge_prediction_which_can_be_refitted(planted):
    run = hedgerow.train(planted("node"), model="toy", task="hyperedge-prediction", epochs=2, refit=True)
    assert run.metrics["refit"]["labels"] > 0
    with pytest.raises(hedgerow.HedgerowError, match="cannot be updated"):
        hedgerow.update(run)


@pytest.mark.parametrize("level", hedgerow.LEVELS)
def test_a_refit_keeps_what_was_measured_and_scores_nothing_again(planted, level):
    data = planted(level)
    plain, refitted = (hedgerow.train(data, **WITH_LABELS, refit=refit) for refit in (False, True))
    for key in ("valid", "test", "intervals", "items", "best_epoch"):
        assert refitted.metrics[key] == plain.metrics[key]
    assert refitted.scores("test").lines() == plain.scores("test").lines()
    assert refitted.task.state["temperature"] == plain.task.state["temperature"] != 1
    assert not torch.equal(refitted.network.head.weight, plain.network.head.weight)
    assert set(refitted.predict()["split"]) == {"train"}
    for ask in (refitted.answers, refitted.importance):
        with pytest.raises(hedgerow.HedgerowError, match="was refitted"):
            ask()
    with pytest.raises(hedgerow.HedgerowError, match="on all of these"):
        refitted.evaluate(data)


def test_an_update_after_a_refit_holds_out_none_of_its_labels(planted):
    old, _ = grown(planted, "hyperedge", refit=True)
    new = hedgerow.update(old, refit=False)
    assert (new.split[old.split >= 0] == 0).all()
    assert "refit" not in new.metrics
    assert "refit" in hedgerow.update(old).metrics
