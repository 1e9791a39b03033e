"""A CUDA graph is trusted only after a trial, which leaves no trace. Stand-ins record and replay, well or badly."""

import contextlib
import gc
import logging
import weakref

import pytest
import torch
from pretend_graph import Graph
from pretend_training import hypergraph, pretending, train

import hedgerow
from hedgerow._tasks.classification import Classification
from hedgerow._tasks.masking import Masker
from hedgerow._training.cuda_graph import CudaGraph
from hedgerow._training.replay import ReplayedSteps
from hedgerow._training.trainer import Trainer
from hedgerow_models import MLP

SETTINGS = {
    "model": "mlp",
    "transforms": ("known-labels", "label-counts"),
    "optimizer": "muon",
    "averaging": 0.9,
    "dropout": 0.01,
    "epochs": 5,
}


def trained(graph=Graph, **settings):
    with pretending(graph=graph) as pretend:
        run = train(hypergraph("incidence"), **{**SETTINGS, **settings})
    return run, pretend.graphs


def never_tried(**settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ReplayedSteps, "_replay", property(lambda steps: steps._plain))
        return trained(**settings)[0]


@pytest.fixture(scope="module")
def plain():
    return never_tried()


def assert_same(run, other):
    for key in ("loss", "valid_loss"):
        assert [row[key] for row in run.history] == [row[key] for row in other.history]
    torch.testing.assert_close(run.network.state_dict(), other.network.state_dict(), rtol=0, atol=0)


def complaints(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.fixture
def plugin():
    yield lambda **factories: hedgerow.register("replayed", **factories)
    hedgerow.unregister("replayed")


def model_plugin(change, **attributes):
    """An MLP that passes its states through `change(model, states)` in training."""

    class Changed(MLP):
        def __init__(self, schema, settings):
            super().__init__(schema, settings)
            self.norm = torch.nn.BatchNorm1d(self.width)
            vars(self).update(attributes)

        def forward(self, batch):
            states = super().forward(batch)
            return hedgerow.States(incidence=change(self, states.incidence)) if self.training else states

    preset = {"changed:default": lambda store, level: {}}
    return {"models": {"changed": Changed}, "presets": preset}


def test_a_replayed_run_equals_one_that_never_tried_a_graph(plain, caplog):
    of_host = torch.get_rng_state()
    run, (graph,) = trained()
    assert graph.replays == 3 + 5
    assert not complaints(caplog)
    assert_same(run, plain)
    assert torch.equal(torch.get_rng_state(), of_host)


def test_the_devices_generator_is_left_as_it_was():
    with pretending() as pretend:
        before = pretend.generator.get_state()
        train(hypergraph("incidence"), **SETTINGS)
        assert torch.equal(pretend.generator.get_state(), before)


class FrozenDraws(Graph):
    def call(self, function, args, kwargs):
        if function is torch.ops.aten.native_dropout.default:
            self.pretend.generator.manual_seed(0)
        return super().call(function, args, kwargs)


class DrawsFrozenAtTheFirstReplay(Graph):
    """Its first replay is right."""

    def replay(self):
        if not self.replays:
            self.state = self.pretend.generator.get_state()
        self.pretend.generator.set_state(self.state)
        super().replay()


def with_frozen_input(is_frozen):
    class FrozenInput(Graph):
        """Its first replay is right, and it keeps those values of some of the tensors that it is given."""

        def replay(self):
            with self.pretend.setting(is_hidden=True):
                if not self.replays:
                    self.frozen = [(x, x.clone()) for x in self.given() if is_frozen(x)]
                for x, first in self.frozen:
                    x.copy_(first)
            super().replay()

    return FrozenInput


def without(name):
    class Incomplete(Graph):
        def record(self, function, *rest):
            if name not in str(function):
                super().record(function, *rest)

    return Incomplete


class FrozenRate(Graph):
    def call(self, function, args, kwargs):
        if "lr" in kwargs:
            kwargs = {**kwargs, "lr": vars(self).setdefault("lr", kwargs["lr"].clone())}
        return super().call(function, args, kwargs)


class FailsToRecord(Graph):
    def record(self, function, *rest):
        if "adam" in str(function):
            raise RuntimeError("operation not permitted when stream is capturing\nCompile with something.")


class FailsToReplay(Graph):
    def replay(self):
        super().replay()
        if self.replays == 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")


FAULTS = {
    "frozen draws": (FrozenDraws, "another loss"),
    "draws frozen later": (DrawsFrozenAtTheFirstReplay, "another loss"),
    "frozen rate": (FrozenRate, "on a trial"),
    "frozen mask": (with_frozen_input(lambda x: x.dtype == torch.bool and len(x) == 274), "another loss"),
    "no step count": (without("_foreach_add_"), "on a trial"),
    "no momentum": (without("_foreach_lerp_"), "on a trial"),
    "fails to record": (FailsToRecord, "(operation not permitted when stream is capturing)"),
    "fails to replay": (FailsToReplay, "(CUDA out of memory)"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_graph_is_reported_once_and_changes_nothing(fault, plain, caplog):
    graph, reason = FAULTS[fault]
    run, (made,) = trained(graph)
    (complaint,) = complaints(caplog)
    assert reason in complaint
    assert made.replays <= 3
    assert_same(run, plain)


def test_a_fault_that_no_loss_shows_is_caught(plugin, caplog):
    plugin(**model_plugin(lambda model, x: model.norm(x)))

    class Uncounted(Graph):
        def record(self, function, args, *rest):
            if not (function is torch.ops.aten.add_.Tensor and args[0].dtype == torch.int64):
                super().record(function, args, *rest)

    run, _ = trained(Uncounted, model="changed")
    assert "other buffers" in complaints(caplog)[0]
    assert_same(run, never_tried(model="changed"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda model, x: x / float(x.detach().abs().max()), "synchronizing"),
        (lambda model, x: x * 2 if torch.rand(()) < 1e-6 else x, "random numbers on the host"),
        (lambda model, x: model.norm(x), None),
    ],
    ids=["waits", "branches rarely", "has buffers"],
)
def test_a_plugins_step_is_replayed_only_if_it_can_be(plugin, change, reason, caplog):
    plugin(**model_plugin(change))
    run, (graph,) = trained(model="changed")
    assert [reason in complaint for complaint in complaints(caplog)] == ([True] if reason else [])
    assert graph.replays == (0 if reason else 8)
    assert_same(run, never_tried(model="changed"))


def test_a_graph_keeps_what_it_reads_alive():
    class HoldsNothing(Graph):
        def record(self, *_):
            pass

    with pretending(graph=HoldsNothing) as pretend:
        cache = [torch.ones(3, device="cuda")]
        graph, storage = CudaGraph(lambda: cache[0].sum(), pretend.device), weakref.ref(cache[0].untyped_storage())
        cache.clear()
        assert storage() is not None
        del graph
        assert storage() is None


def test_the_graph_goes_when_training_ends_without_the_garbage_collector(monkeypatch):
    made, build = [], CudaGraph.__init__
    monkeypatch.setattr(
        CudaGraph, "__init__", lambda graph, *rest: made.append(weakref.ref(graph)) or build(graph, *rest)
    )
    gc.disable()
    try:
        trained()
        assert [graph() for graph in made] == [None]
    finally:
        gc.enable()


def test_divergence_is_not_blamed_on_the_graph(plugin, caplog):
    plugin(**model_plugin(lambda model, x: x * torch.nan))
    with pytest.raises(hedgerow.HedgerowError, match="diverged"):
        trained(model="changed")
    assert not complaints(caplog)


def test_a_model_can_decline(plugin, caplog):
    plugin(**model_plugin(lambda model, x: x, can_replay=False))
    assert trained(model="changed")[1] == []
    assert not complaints(caplog)


def test_a_graph_that_would_crowd_out_validation_is_dropped(plain, caplog, monkeypatch):
    with pretending() as pretend:
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2**34 if is_recorded() else 2**36, 2**36))

        def is_recorded():
            return any(graph.calls for graph in pretend.graphs)

        run = train(hypergraph("incidence"), **SETTINGS)
        monkeypatch.undo()
    assert "too little memory" in complaints(caplog)[0]
    assert_same(run, plain)


def test_a_draw_beyond_the_padding_takes_a_plain_step(monkeypatch):
    lengths, draw = [], Masker.draw

    def counted(masker):
        lengths.append(int((hidden := draw(masker)).sum()))
        return hidden

    monkeypatch.setattr(Masker, "draw", counted)
    expected = never_tried(epochs=12, precision="float32")
    monkeypatch.setattr(Masker, "padded_length", lambda masker: max(lengths[:4]))  # those of the trial
    run, (graph,) = trained(epochs=12, precision="float32")
    assert 3 < graph.replays == 3 + sum(length <= max(lengths[:4]) for length in lengths[:12]) < 3 + 12
    assert [row["loss"] for row in run.history] == pytest.approx([row["loss"] for row in expected.history], rel=1e-4)


def test_a_loss_that_compares_items_is_not_padded(plugin, caplog):
    class Spread(Classification):
        def loss(self, outputs, targets):
            return super().loss(outputs - outputs.mean(0), targets)

    plugin(tasks={"spread": lambda: Spread("incidence")})
    settings = {"task": "spread", "dropout": 0, "input_dropout": 0, "precision": "float32"}
    found, expected = trained(**settings)[0], train(hypergraph("incidence"), "cpu", **{**SETTINGS, **settings})
    assert "shapes change" in complaints(caplog)[0]
    assert [row["loss"] for row in found.history] == pytest.approx([row["loss"] for row in expected.history], rel=1e-4)


@pytest.mark.parametrize("later_graph", [Graph, FailsToRecord])
def test_a_resumed_run_repeats(plain, later_graph, monkeypatch):
    saved, fit = [], Trainer.fit

    def stop_at_two(trainer):
        if len(trainer.history) == 2:
            saved.append(trainer.state())
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "fit", lambda trainer, on_epoch, _: fit(trainer, on_epoch, stop_at_two))
    with contextlib.suppress(KeyboardInterrupt):
        trained(checkpoint_seconds=0)

    def resume(trainer, *arguments):
        trainer.restore(saved[0])
        fit(trainer, *arguments)

    monkeypatch.setattr(Trainer, "fit", resume)
    run, (graph,) = trained(later_graph)
    assert graph.replays == (3 + 3 if later_graph is Graph else 0)
    assert_same(run, plain)


def test_casting_the_weights_together_changes_nothing(plain, monkeypatch):
    assert plain.settings["precision"] == "bfloat16"
    monkeypatch.setattr("hedgerow._training.trainer.CastTogether", lambda *_: contextlib.nullcontext())
    assert_same(never_tried(), plain)
