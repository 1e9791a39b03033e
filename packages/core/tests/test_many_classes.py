"""Beyond 64 classes, labels are shown as codes, and outputs are made and scored a piece at a time."""

import numpy as np
import pandas as pd
import pytest
import torch

import hedgerow
from hedgerow._fitted import outputs
from hedgerow._fitted.memory import Estimate
from hedgerow._nn.meter import Meter
from hedgerow._tasks.classification import Classification
from hedgerow._tasks.multi_label import MultiLabel
from hedgerow._training import batches, sampled

KINDS = "classification", "multi-label"


def labels_of(texts):
    categories, codes = np.unique(texts, return_inverse=True)
    return hedgerow.Categorical(codes, categories.astype(object))


def fitted_task(kind, texts):
    task = kind("node")
    task.fit(labels_of(texts))
    return task


def names(count):
    return [f"c{k}" for k in range(count)]


def train(classes, kind="classification", **settings):
    """Each of 300 nodes keeps one class."""
    group, member = np.unique([np.arange(1800) // 3, np.random.default_rng(0).permutation(1800) % 300], axis=1)
    labels = labels_of([f"c{k % classes}" + ";all" * (kind == "multi-label") for k in member])
    data = hedgerow.Hypergraph(group, member, incidences=hedgerow.Table(len(member), labels=labels))
    return hedgerow.train(data, model="toy", task=kind, transforms=["known-labels"], **{"epochs": 2, **settings})


@pytest.mark.parametrize("kind", [Classification, MultiLabel])
@pytest.mark.parametrize(("classes", "width"), [(64, 64), (65, 64), (1000, 64)])
def test_label_inputs_stop_growing(kind, classes, width):
    task = fitted_task(kind, names(classes))
    targets = task.targets(labels_of([*names(classes), "unseen"]))
    inputs = task.as_inputs(targets)
    assert inputs.shape == (classes + 1, width)
    assert len(inputs.unique(dim=0)) == classes + 1
    assert not inputs[-1].any()
    assert task.as_outputs(targets).sum(0).tolist() == [1] * classes


def test_a_code_follows_the_name_of_its_class():
    few, more = (fitted_task(Classification, names(count)) for count in (70, 90))
    one, other = (task.as_inputs(task.targets(labels_of(["c69"]))) for task in (few, more))
    assert torch.equal(one, other)


@pytest.mark.parametrize("kind", [Classification, MultiLabel])
def test_a_state_without_codes_keeps_its_width_and_scores_the_same(kind):
    texts = [f"{name};c{k // 2}" if kind is MultiLabel else name for k, name in enumerate(names(101))]
    coded, plain = fitted_task(kind, texts), kind("node")
    plain.state = {key: value for key, value in coded.state.items() if key != "commonest"}
    coded_targets, plain_targets = (task.targets(labels_of([*texts, "unseen"])) for task in (coded, plain))
    assert plain.as_inputs(plain_targets).shape[1] == 101
    logits = 4 * plain.as_outputs(plain_targets) + torch.randn(102, 101) - 2.5
    expected = plain.metrics(logits, plain_targets)
    assert coded.metrics(logits, coded_targets) == expected
    assert coded.metrics(coded.decisions(logits), coded_targets) == expected
    assert coded.decisions(logits).shape[1] <= 13
    assert coded.loss(logits, coded_targets) == plain.loss(logits, plain_targets)


def test_the_head_passes_codes_on():
    assert train(300, epochs=60, width=64).metrics["test"]["micro_f1"] > 0.8


@pytest.mark.parametrize("kind", KINDS)
def test_pieces_change_no_prediction(kind, monkeypatch):
    run, new = train(100, kind), hedgerow.Hypergraph([1, 0, 1, 0], [7, 3, 5, 250])
    whole, of_new = run.predict(top_k=2), run.predict(new)
    assert run.task.metrics(run.answers().outputs, run.answers().query.targets) == run.metrics["test"]
    assert run.predict(unlabelled_only=True).empty
    monkeypatch.setattr(outputs, "_VALUES_IN_A_PIECE", 5000)
    pd.testing.assert_frame_equal(run.predict(top_k=2), whole, atol=1e-5)
    monkeypatch.setattr("hedgerow._runs.tables._WIDEST_TO_ORDER", 1000)
    pd.testing.assert_frame_equal(run.predict(top_k=2), whole, atol=1e-5)
    pd.testing.assert_frame_equal(run.predict(new), of_new, atol=1e-5)


@pytest.mark.parametrize("batch_size", [0, 16])
def test_validation_holds_a_bounded_number_of_outputs(batch_size, monkeypatch):
    sizes, metrics = [], Classification.metrics
    monkeypatch.setattr(Classification, "metrics", lambda task, x, y: sizes.append(x.numel()) or metrics(task, x, y))
    for module in (batches, sampled):
        monkeypatch.setattr(module, "VALUES_TO_VALIDATE", 3000)
    train(100, batch_size=batch_size, steps_per_epoch=1)
    assert 2000 < max(sizes) <= 3200


def test_validation_batches_that_are_not_kept_are_made_the_same(monkeypatch):
    kept = train(100, batch_size=16, steps_per_epoch=1).history
    monkeypatch.setattr(sampled, "_SHARE_FOR_VALIDATION", 0)
    remade = train(100, batch_size=16, steps_per_epoch=1).history
    assert [row["valid_loss"] for row in kept] == [row["valid_loss"] for row in remade]


def test_the_estimate_repeats_and_leaves_no_trace():
    run = train(100, dropout=0.5)
    inputs, random = run._inputs(), torch.get_rng_state()
    weights = {name: x.clone() for name, x in run.network.state_dict().items()}
    one, other = (Estimate(inputs.fitted, inputs.store, inputs.lookups, inputs.device).storing for _ in range(2))
    assert one == other
    assert torch.equal(torch.get_rng_state(), random)
    assert all(torch.equal(x, weights[name]) for name, x in run.network.state_dict().items())


def test_the_meter_counts_new_tensors_while_they_live():
    before = torch.zeros(100)
    with Meter() as meter:
        kept = (before[:50] + 1) * 2
    assert (meter.live, meter.peak) == (kept.nbytes, 2 * kept.nbytes)
