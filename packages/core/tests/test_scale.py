import errno
import logging
import shutil
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import hedgerow
from hedgerow import HedgerowError
from hedgerow._data import chunks
from hedgerow._fitted import inputs, outputs
from hedgerow._nn import hardware
from hedgerow._training.group import ALONE
from hedgerow._training.sampled import SampledBatches

LABELS = {"model": "toy", "transforms": "sizes,known-labels"}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGEROW_SCRATCH", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.fixture
def in_parts(monkeypatch):
    """Make a run go layer by layer, in many parts and chunks."""

    def change(run):
        monkeypatch.setattr(inputs, "_LEAST_ROWS", 50)
        monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", 64)
        run._fitted = run._fitted.with_training(memory_gb=1e-6)
        assert len(inputs.Inputs(run._fitted, run.data, torch.device("cpu")).layerwise.stretches["node"]) > 5

    return change


def weights(run):
    return torch.cat([weight.flatten() for weight in run.network.parameters()])


@pytest.mark.parametrize("level", hedgerow.LEVELS)
def test_sampled_training_learns_from_the_structure_alone(planted, level):
    run = hedgerow.train(planted(level, signal=0), **LABELS, batch_size=16, fanout=3, epochs=15)
    assert run.metrics["test"]["micro_f1"] > 0.85
    assert run.settings["fanout"] == (3,) * (3 if level == "hyperedge" else 2)


@pytest.mark.parametrize("level", hedgerow.LEVELS)
def test_a_seed_never_sees_its_own_label(planted, level):
    """Flipping the labels that a step asks for changes none of its inputs."""
    data = planted(level)
    run = hedgerow.train(data, **LABELS, batch_size=8, epochs=1)

    def first_step(store):
        given, seen = inputs.Inputs(run._fitted, store, torch.device("cpu")), []
        example = SampledBatches(given, run._fitted.data(store, run.split), ALONE).draw(1, 0)
        with run.network.model.register_forward_pre_hook(lambda _, batches: seen.extend(batches)):
            example.run(run.network)
        return seen[0], example.targets

    batch, targets = first_step(data)
    labels = data.table(level).labels.texts()
    asked = batch.items[level][: batch.seeds]
    labels[asked] = np.where(labels[asked] == "north", "south", "north")
    flipped, flipped_targets = first_step(data.replace(level, labels=labels))
    assert torch.equal(flipped_targets, 1 - targets)
    assert all(torch.equal(batch.features[at], flipped.features[at]) for at in batch.features)
    all_flipped, _ = first_step(data.replace(level, labels=np.where(labels == "north", "south", "north")))
    assert not torch.equal(batch.features["incidence"], all_flipped.features["incidence"])


def test_held_out_labels_change_no_weight_of_a_sampled_run(planted):
    data = planted("incidence")
    run = hedgerow.train(data, **LABELS, batch_size=16, epochs=3)
    labels = np.where(run.split == 2, "north", data.incidences.labels.texts())
    other = hedgerow.train(data.replace("incidence", labels=labels), **LABELS, batch_size=16, epochs=3, workers=1)
    assert torch.equal(weights(run), weights(other))


@pytest.mark.parametrize("level", hedgerow.LEVELS)
def test_layer_by_layer_equals_the_full_batch(planted, in_parts, scratch, level):
    data, new = planted(level), planted(level, hyperedges=20, seed=1)
    labels = data.table(level).labels.texts()
    labels[::7] = None
    run = hedgerow.train(data.replace(level, labels=labels), **LABELS, epochs=3)

    def tables():
        return run.predict(all_probabilities=True), run.predict(unlabelled_only=True), run.predict(new), run.embed()

    whole = tables()
    in_parts(run)
    assert len(list(run.predict_in_chunks())) > 1
    for expected, actual in zip(whole, tables(), strict=True):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-4, atol=1e-5)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("level", hedgerow.LEVELS)
@pytest.mark.parametrize(("rows_that_fit", "is_narrowed"), [(None, True), (300, True), (2, False)])
def test_a_few_new_rows_need_only_their_neighbourhoods(
    planted, monkeypatch, toy_plugin, in_parts, level, rows_that_fit, is_narrowed
):
    run = hedgerow.train(planted(level), **LABELS, epochs=3)
    new = planted(level, hyperedges=1, seed=1)
    new = hedgerow.Hypergraph([0, 0], [0, 1], nodes=new.nodes.take(np.arange(2)), hyperedges=new.hyperedges)
    whole, sizes, encoded = run.predict(new, all_probabilities=True), [], toy_plugin.encoded
    monkeypatch.setattr(outputs, "_LEAST_TO_NARROW", 0)
    monkeypatch.setattr(outputs, "_FEW", 0.1)
    if rows_that_fit:
        in_parts(run)
        monkeypatch.setattr(inputs, "_LEAST_ROWS", rows_that_fit)
    monkeypatch.setattr(toy_plugin, "encoded", lambda *given: sizes.append(given[1].counts) or encoded(*given))
    pd.testing.assert_frame_equal(run.predict(new, all_probabilities=True), whole, rtol=1e-4, atol=1e-5)
    assert (0 < sum(counts["incidence"] for counts in sizes) < 300) == is_narrowed


@pytest.mark.parametrize(
    ("memory_gb", "said"),
    [(1, "the full batch."), (0.00124, "the full batch, recomputing"), (0.0002, "sampled batches of")],
)
def test_the_plan_follows_the_memory_and_is_said(planted, caplog, memory_gb, said):
    with caplog.at_level(logging.INFO, "hedgerow"):
        run = hedgerow.train(planted("node"), model="toy", epochs=1, memory_gb=memory_gb)
    assert f"Training on {said}" in caplog.text
    assert run.network.model.recompute == ("recomputing" in said)
    assert bool(run.settings["batch_size"]) == ("sampled" in said)


def test_a_tied_model_refuses_new_items_layer_by_layer_too(planted, in_parts):
    run = hedgerow.train(planted("node"), model="toy", epochs=1)
    in_parts(run)
    run.network.model.tied = True
    with pytest.raises(HedgerowError, match="tied to the hypergraph"):
        run.predict(planted("node", hyperedges=5, seed=1))


def test_batch_size_overrides_the_plan(planted):
    assert hedgerow.train(planted("node"), model="toy", epochs=1, memory_gb=1e-4, batch_size=0).settings["fanout"] == ()


def test_what_cannot_be_sampled_says_so(planted, toy_plugin, monkeypatch, caplog):
    class Counting(hedgerow.StepTransform):
        def features(self, batch, level, labels, shown):
            return {level: labels}

    hedgerow.register("counting", transforms={"counting": Counting})
    try:
        with pytest.raises(HedgerowError, match="'counting' has no `lookups`"):
            hedgerow.train(planted("node"), model="toy", transforms="counting", batch_size=8)
    finally:
        hedgerow.unregister("counting")
    with pytest.raises(HedgerowError, match="asks about the whole structure"):
        hedgerow.train(planted("node"), model="toy", task="hyperedge-prediction", batch_size=8)
    monkeypatch.setattr(toy_plugin, "hops", None)
    with pytest.raises(HedgerowError, match="'toy' needs the whole hypergraph at once"):
        hedgerow.train(planted("node"), model="toy", batch_size=8)
    hedgerow.train(planted("node"), model="toy", epochs=1, memory_gb=1e-4)
    assert "It cannot be sampled" in caplog.text


def test_inherited_steps_do_not_stand_for_a_new_forward(planted, toy_plugin):
    class Twice(toy_plugin):
        def forward(self, batch):
            return hedgerow.States(incidence=2 * super().forward(batch).incidence)

    hedgerow.register("twice", models={"twice": Twice})
    try:
        with pytest.raises(HedgerowError, match="inherits its `steps`"):
            hedgerow.train(planted("node"), model="twice", batch_size=8)
    finally:
        hedgerow.unregister("twice")


def test_running_out_of_memory_is_explained(planted, toy_plugin, monkeypatch):
    monkeypatch.setattr(toy_plugin, "encoded", lambda self, batch: torch.empty(2**50))
    with pytest.raises(hedgerow.OutOfMemoryError, match="smaller --batch-size"):
        hedgerow.train(planted("node"), model="toy")


def test_a_container_limit_counts(tmp_path, monkeypatch):
    job = tmp_path / "batch" / "job"
    job.mkdir(parents=True)
    for folder, limit in ((job, "max"), (job.parent, "5000")):
        (folder / "memory.max").write_text(f"{limit}\n")
        (folder / "memory.stat").write_text("anon 1000\nfile 3000\n")
    (tmp_path / "own").write_text("0::/batch/job\n")
    monkeypatch.setattr(hardware, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(hardware, "_OWN_GROUP", tmp_path / "own")
    assert hardware.free_bytes(torch.device("cpu")) == 4000


def test_gradients_are_averaged_by_weight_and_unused_ones_stay_unset():
    module = torch.nn.Linear(1, 1)
    module.weight.grad = torch.tensor([[6.0]])
    assert ALONE.average(module, torch.tensor(9.0), 3) == 3
    assert (module.weight.grad.item(), module.bias.grad) == (2, None)


def test_scratch_is_checked_first(monkeypatch, scratch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**30))
    with pytest.raises(HedgerowError, match=r"Sorting needs about 3.0 GB .* 1.0 GB free.*HEDGEROW_SCRATCH"):
        hedgerow.scratch_array((3, 2**30), np.uint8, "Sorting")
    with pytest.raises(HedgerowError, match="Sorting needs"), hedgerow.scratch_folder(2**31, "Sorting"):
        pass
    assert not list(scratch.iterdir())


def test_only_its_own_errors_are_blamed_on_scratch():
    with pytest.raises(HedgerowError, match="HEDGEROW_SCRATCH"), hedgerow.scratch_folder(0, "Sorting"):
        raise OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(BrokenPipeError), hedgerow.scratch_folder(0, "Sorting"):
        raise OSError(errno.EPIPE, "Broken pipe")


def test_scratch_goes_after_an_error_and_after_a_kill_but_not_while_in_use(scratch):
    dying = "import hedgerow, os\nwith hedgerow.scratch_folder(0, 'A') as f: (f / 'a').touch(); os._exit(1)"
    subprocess.run([sys.executable, "-c", dying], check=False)
    (abandoned,) = scratch.iterdir()
    with suppress(KeyError), hedgerow.scratch_folder(0, "B") as used, hedgerow.scratch_folder(0, "C"):
        assert used.exists()
        assert not abandoned.exists()
        raise KeyError
    assert not list(scratch.iterdir())


def test_a_small_lack_of_space_is_given_in_its_own_unit(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=2048)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(hedgerow.HedgerowError, match=r"about 3\.0 MB .* 2\.0 kB free"):
        hedgerow.check_free_space(tmp_path, 3 * 2**20, "Writing")
