"""Whatever happens to a run, nothing is lost, and nothing in it is run."""

import json
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.torch
import torch

import hedgerow

COLUMNS = {"hyperedge": "ticket", "node": "account", "label": "role", "nodes": "accounts.csv"}
SMALL = {"heads": 2, "head_width": 8, "averaging": 0.9, "checkpoint_seconds": 0}


@pytest.fixture
def data(demo):
    return hedgerow.load("roles.csv", **COLUMNS)


def assert_same_results(first, second):
    weights = (safetensors.torch.load_file(f"{folder}/weights.safetensors") for folder in (first, second))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert hedgerow.open_run(first).predict().equals(hedgerow.open_run(second).predict())


def test_killed_at_random_moments_it_resumes_to_identical_weights(data, program, cli):
    hedgerow.save(data, "roles.h5")
    settings = [f"--set={key}={value}" for key, value in SMALL.items()]
    start = ["train", "roles.h5", "--epochs", "80", *settings, "--out"]
    cli(" ".join([*start, "unbroken"]))

    moments, checkpoint = random.Random(0), Path("broken/checkpoint.safetensors")

    def heed_ctrl_c():  # a background job inherits the order to ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def stamp():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None

    for attempt, blow in enumerate([signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL]):
        before = stamp()
        arguments = ["train", "--resume", "broken"] if attempt else [*start, "broken"]
        with subprocess.Popen([program, *arguments], stderr=subprocess.DEVNULL, preexec_fn=heed_ctrl_c) as process:
            while stamp() == before and process.poll() is None:
                time.sleep(0.002)
            time.sleep(moments.uniform(0, 0.08))
            process.send_signal(blow)
        assert not Path("broken/metrics.json").exists()
    assert "--resume" in cli("predict broken", code=2).stderr
    assert "Resuming after epoch" in cli("train --resume broken").stderr
    assert_same_results("unbroken", "broken")
    assert not list(Path("broken").glob(".partial*"))


@pytest.mark.parametrize("full_after", [3, 6], ids=["at a checkpoint", "at the end"])
def test_a_full_disk_loses_only_the_work_since_the_last_checkpoint(data, full_after):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(progress):
        if progress.epoch == full_after:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))

    hedgerow.train(data, out="unbroken", epochs=6, **SMALL)
    try:
        with pytest.raises(hedgerow.HedgerowError, match="Cannot write"):
            hedgerow.train(data, out="broken", epochs=6, on_epoch=fill_disk, **SMALL)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    resumed = []
    hedgerow.resume("broken", on_epoch=lambda progress: resumed.append(progress.epoch))
    assert resumed == list(range(full_after + 1, 7))
    assert_same_results("unbroken", "broken")


def test_a_run_predicts_the_same_after_it_is_moved_and_its_sources_are_gone(data, monkeypatch, tmp_path):
    run = hedgerow.train(data, out="first", epochs=3, **SMALL)
    run.append("next-week-roles.csv")
    expected = run.predict(), run.predict("next-week.csv")
    shutil.move("first", "second")
    Path("roles.csv").unlink(), Path("accounts.csv").unlink()
    monkeypatch.setenv("HEDGEROW_CACHE", str(tmp_path / "another machine"))
    reopened = hedgerow.open_run("second")
    assert reopened.predict().equals(expected[0])
    assert reopened.predict("next-week.csv").equals(expected[1])
    assert (reopened.metrics, reopened.history) == (run.metrics, run.history)


def test_only_force_replaces_a_run_and_only_its_own_files(data):
    before = Path("run/weights.safetensors").read_bytes()
    Path("run/notes.txt").write_text("mine")
    with pytest.raises(hedgerow.HedgerowError, match="--force"):
        hedgerow.train(data, out="run", epochs=1)
    with pytest.raises(hedgerow.HedgerowError, match="no setting"):
        hedgerow.train(data, out="run", force=True, epocs=1)
    assert Path("run/weights.safetensors").read_bytes() == before
    assert hedgerow.train("run/data.h5", out="run", force=True, epochs=1).metrics["epochs"] == 1
    assert hedgerow.open_run("run").data.count("incidence") == data.count("incidence")
    assert Path("run/notes.txt").read_text() == "mine"


def test_a_run_holds_no_pickle(demo):
    assert {path.suffix for path in Path("run").iterdir()} == {".json", ".csv", ".safetensors", ".h5"}


@pytest.mark.parametrize("name", ["run.json", "weights.safetensors", "fitted.safetensors", "data.h5", "metrics.json"])
def test_a_damaged_file_is_named(demo, name):
    path = Path("run", name)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(hedgerow.HedgerowError, match=name):
        hedgerow.open_run("run")


def test_a_run_from_a_newer_version_is_refused(demo):
    path = Path("run/run.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    with pytest.raises(hedgerow.HedgerowError, match="Upgrade"):
        hedgerow.open_run("run")


def test_force_keeps_the_old_run_until_the_new_one_has_finished(data):
    def stop(progress):
        raise KeyboardInterrupt

    old = hedgerow.open_run("run")
    old.append("next-week-roles.csv")
    expected = old.predict("next-week.csv")
    with pytest.raises(hedgerow.DivergedError):
        hedgerow.train(data, out="run", force=True, lr=1e30, optimizer="adam", epochs=5)
    assert hedgerow.resume("run").metrics == old.metrics
    with pytest.raises(KeyboardInterrupt):
        hedgerow.train(data, out="run", force=True, epochs=3, on_epoch=stop, **SMALL)
    assert hedgerow.open_run("run").predict("next-week.csv").equals(expected)
    assert hedgerow.resume("run").metrics["epochs"] == hedgerow.open_run("run").metrics["epochs"] == 3
    assert not [*Path("run").glob(".*"), *Path("run").glob("appended*")]
    with pytest.raises(hedgerow.HedgerowError, match="trained anew"):
        old.append("next-week-roles.csv")


@pytest.mark.parametrize("force", [False, True])
def test_a_folder_is_reserved_before_anything_is_read(data, force):
    def slowly():
        with pytest.raises(hedgerow.HedgerowError, match="Another process is at work"):
            hedgerow.train(data, out="shared", epochs=1, force=force)
        return data

    hedgerow.register("slow", datasets={"slow": slowly})
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(hedgerow.train, "slow", out="shared", epochs=2).result().metrics["epochs"] == 2
    finally:
        hedgerow.unregister("slow")


def test_a_mistake_leaves_no_folder(data):
    with pytest.raises(hedgerow.HedgerowError, match="no setting"):
        hedgerow.train(data, out="new", epocs=1)
    assert not Path("new").exists()


@pytest.mark.parametrize("name", ["appended.h5", "data.h5", "weights.safetensors", "run.json", "history.csv"])
def test_a_run_follows_no_link(demo, name):
    shutil.copy(Path("run", name.replace("appended", "data")), "private")
    Path("run", name).unlink(missing_ok=True)
    Path("run", name).symlink_to("../private")
    with pytest.raises(hedgerow.HedgerowError, match=f"{name} is a link"):
        hedgerow.open_run("run")


@pytest.mark.parametrize(
    ("name", "change", "blamed"),
    [
        ("run.json", lambda _: '{"format_version": 1}', "run.json"),
        ("run.json", lambda _: '{"format_version": 1, "settings": {}}', "run.json"),
        ("run.json", lambda _: "[1]", "run.json"),
        ("run.json", lambda text: text.replace('"layers": 2', '"layers": 3'), "weights.safetensors"),
        ("run.json", lambda text: text.replace('"sizes"', '"sizes", "node-identity"'), "fitted.safetensors"),
        ("history.csv", lambda _: "", "history.csv"),
        ("history.csv", lambda text: text.replace("\n2,", "\ntwo,"), "history.csv"),
        ("metrics.json", lambda _: "{}", "metrics.json"),
    ],
)
def test_files_that_do_not_fit_together_are_named(demo, name, change, blamed):
    path = Path("run", name)
    path.write_text(change(path.read_text()))
    with pytest.raises(hedgerow.HedgerowError, match=f"{blamed} is missing or damaged"):
        hedgerow.open_run("run")


@pytest.mark.parametrize("name", ["data.h5", "appended.h5"])
def test_the_store_of_another_run_is_refused(demo, name):
    hedgerow.save(hedgerow.load("next-week-roles.csv", **COLUMNS), Path("run", name), force=True)
    with pytest.raises(hedgerow.HedgerowError, match=f"{name} is missing or damaged"):
        hedgerow.open_run("run")


def test_the_next_write_removes_what_a_killed_one_left_but_not_what_is_in_use(demo, cli):
    killed = (
        "import hedgerow, os\nwith hedgerow.atomic_write('run/x') as f: f.write_text('rows'); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", killed], check=False)
    (left,) = Path("run").glob(".partial*")
    with hedgerow.atomic_write("run/notes.txt") as notes:
        assert not left.exists()
        cli("append run next-week-roles.csv")
        notes.write_text("mine")
    assert not list(Path("run").glob(".partial*"))


def test_the_slower_of_two_writers_replaces_nothing(tmp_path):
    def write_both():
        with hedgerow.atomic_write(tmp_path / "out") as slower:
            slower.write_text("slower")
            (tmp_path / "out").write_text("quicker")

    with pytest.raises(hedgerow.HedgerowError, match="already exists"):
        write_both()
    assert (tmp_path / "out").read_text() == "quicker"
