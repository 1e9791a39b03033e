"""What a step asks of an accelerator, seen on a pretend one."""

import numpy as np
import pretend_kernels
import pytest
import torch
from pretend_training import hypergraph, pretending, train

import hedgerow
from hedgerow._training.group import ALONE
from hedgerow._training.replay import ReplayedSteps

NETWORKS = [name for name in hedgerow.plugins("models") if name not in ("linear", "trees")]
SAMPLED = [
    *("hmp", "alldeepsets", "allset-transformer", "mlp", "hgnn", "hcha", "hnhn", "unigcnii", "ed-hnn"),
    *("conhd", "whatsnet", "hst", "hat"),
]
MANY = [f"class {number}" for number in range(90)]
TASKS = {
    "hyperedge labels": ("hyperedge", "abc", {}),
    "balanced": ("incidence", "abc", {"task.balance": True}),
    "many classes": ("incidence", MANY, {}),
    "regression": ("incidence", ["0.5", "1.5", "4"], {"task": "regression"}),
    "multi-label": ("incidence", ["a", "a;b", "c;b"], {"task": "multi-label"}),
    "many labels": ("incidence", [f"{name};common" for name in MANY], {"task": "multi-label"}),
    "blanks": ("incidence", "abc", {"split_within": 1, "label-factors.rank": 2}),
    "clock": ("incidence", "abc", {"time": "day"}),
    "averaging": ("incidence", "abc", {"averaging": 0.9}),
}


@pytest.fixture(autouse=True)
def clock_column():
    """Every column needs an encoder, and the built-in ones are in another package."""

    class Ignored(hedgerow.Transform):
        encodes, past_only = ("numbers",), True

        def features(self, store):
            return {}

    hedgerow.register("ignoring", transforms={"ignored": Ignored})
    yield
    hedgerow.unregister("ignoring")


@pytest.fixture
def unrecorded(monkeypatch):
    """Steps run operation by operation: the ones that a graph would hold."""
    monkeypatch.setattr(ReplayedSteps, "_replay", property(lambda steps: steps._plain))


def last_step(data, **settings):
    with pretending() as pretend:
        run = train(data, **settings)
    assert np.isfinite([row["loss"] for row in run.history]).all()
    return pretend.steps[-1]


def waits(step):
    return [(event.name, event.files[0]) for event in step if event.kind == "wait"]


def operations(step):
    return [event for event in step if event.kind == "operation"]


def task_case(name):
    level, labels, settings = TASKS[name]
    return hypergraph(level, list(labels), has_days="time" in settings), {"settings": settings}


@pytest.mark.parametrize(
    "act",
    [
        lambda x: x.sum().item(),
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: x[x > 1],
        lambda x: x[torch.tensor([0])],
        lambda x: x.long().bincount(),
        lambda x: x.repeat_interleave(x.long()),
        lambda x: x.new_tensor([1, 2]),
        lambda x: torch.ones(2).to(x.device),
    ],
)
def test_the_pretend_device_notices_a_wait(act):
    with pretending() as pretend:
        x = torch.ones(3, device="cuda")
        with pretend.setting(events=[]):
            act(x)
            assert [event for event in pretend.events if event.kind == "wait"]


def test_the_pretend_device_refuses_what_a_real_one_would():
    with pretending("mps"):
        x = torch.ones(3, device="mps")
        with pytest.raises(RuntimeError, match="same device"):
            x.exp() + torch.ones(3)
        with pytest.raises(TypeError, match="NumPy"):
            x.numpy()
        with pytest.raises(TypeError, match="float64"):
            x.double()


def is_replayed_without_waiting(pretend):
    step = pretend.steps[-1]
    return not waits(step) and [event.name for event in operations(step)].count("graph") == 1


@pytest.mark.parametrize("model", [name for name in NETWORKS if name != "hypergt"])
def test_a_full_batch_step_is_replayed_and_never_waits(model, caplog):
    with pretending() as pretend:
        train(hypergraph("incidence"), model=model, **({"layers": 1} if model in SAMPLED else {}))
    assert is_replayed_without_waiting(pretend), caplog.text


def test_hypergt_redraws_its_projection_without_waiting(caplog):
    assert waits(last_step(hypergraph("incidence"), model="hypergt")) == []
    assert "not replayed" not in caplog.text


def test_hypergt_is_replayed_with_a_fixed_projection(caplog):
    with pretending() as pretend:
        train(hypergraph("node"), model="hypergt", redraw=False)
    assert is_replayed_without_waiting(pretend), caplog.text


@pytest.mark.parametrize("model", SAMPLED)
def test_a_sampled_step_never_waits(model):
    assert waits(last_step(hypergraph("node"), model=model, batch_size=8, steps_per_epoch=1)) == []


@pytest.mark.parametrize("settings", [{"time": "day"}, {"task": "hyperedge-prediction", "batch_size": 0}], ids=str)
def test_other_changing_batches_never_wait(settings):
    data = hypergraph("incidence", has_days="time" in settings)
    assert waits(last_step(data, **{"batch_size": 8, "steps_per_epoch": 1, **settings})) == []


def test_a_recomputing_step_is_not_recorded_and_never_waits():
    with pretending() as pretend:
        train(hypergraph("incidence"), layers=1, recompute="on")
    assert not pretend.graphs
    assert waits(pretend.steps[-1]) == []


def test_averaging_over_shards_waits_once():
    with pretending() as pretend:
        network, loss = torch.nn.Linear(2, 2).to(pretend.device), torch.ones((), device="cuda")
        with pretend.setting(events=[]):
            ALONE.average(network, loss, 3)
            assert len(waits(pretend.events)) == 1


@pytest.mark.usefixtures("unrecorded")
@pytest.mark.parametrize("model", ["alldeepsets", "allset-transformer"])
def test_allset_takes_at_most_200_operations(model):
    assert len(operations(last_step(hypergraph("node"), model=model, precision="bfloat16"))) <= 200


@pytest.mark.usefixtures("unrecorded")
def test_the_default_step_takes_at_most_300_operations():
    """On data like stack-biology: labelled incidences, no features, and segments long enough for Performer."""
    data = hypergraph("incidence", has_features=False)
    step = operations(last_step(data, precision="bfloat16", settings={"exchanger.threshold": 20}))
    assert len([event for event in step if not any("exchangers" in file for file in event.files)]) <= 160
    if not pretend_kernels.HAS_TRITON:
        pytest.skip("The exchangers' launches cannot be counted without Triton.")
    assert any("performer" in file for event in step for file in event.files)
    assert len(step) <= 300


@pytest.mark.parametrize("model", NETWORKS)
def test_mps_trains_on_the_plain_path(model):
    with pretending("mps") as pretend:
        run = train(hypergraph("node"), "mps", model=model, epochs=1, **({"layers": 1} if model in SAMPLED else {}))
    assert np.isfinite(run.history[0]["valid_loss"])
    assert not pretend.graphs


def test_mps_validates_sampled_batches():
    with pretending("mps"):
        run = train(hypergraph("node"), "mps", model="hgnn", batch_size=8)
    assert 0 <= run.history[-1]["valid_macro_f1"] <= 1


def assert_same_course(found, expected):
    for key in ("loss", "valid_loss"):
        assert [row[key] for row in found.history] == pytest.approx([row[key] for row in expected.history], rel=2e-4)


EXACT = {"dropout": 0, "input_dropout": 0, "precision": "float32", "epochs": 4, "validate_every": 1}


@pytest.mark.parametrize("name", TASKS)
def test_every_kind_of_task_is_replayed_and_learns_what_the_cpu_does(name, caplog):
    """With the padded loss, the padded stack of Muon, and labels that are drawn a step ahead."""
    data, settings = task_case(name)
    with pretending() as pretend:
        found = train(data, layers=1, weight_decay=0.01, **EXACT, **settings)
    assert is_replayed_without_waiting(pretend), caplog.text
    assert_same_course(found, train(data, "cpu", layers=1, weight_decay=0.01, **EXACT, **settings))


@pytest.mark.parametrize(
    ("model", "batch_size"), [("allset-transformer", 0), ("allset-transformer", 8), ("hmp", 8), ("conhd", 8)]
)
def test_other_steps_learn_what_the_cpu_does(model, batch_size):
    settings = {**EXACT, "model": model, "batch_size": batch_size, "heads": 4, "epochs": 2, "steps_per_epoch": 2}
    with pretending():
        found = train(hypergraph("node"), **settings)
    assert_same_course(found, train(hypergraph("node"), "cpu", **settings))
