"""What `train` hands to `hedgerow.train`, and what it shows meanwhile. Real training is in the product's tests."""

import logging
from pathlib import Path
from types import SimpleNamespace

import pytest

import hedgerow

EPOCHS = 50


@pytest.fixture
def trainings(monkeypatch):
    calls = []

    def train(store, *, on_epoch, **keywords):
        calls.append(keywords)
        keywords["out"].mkdir(exist_ok=True)
        (keywords["out"] / "run.json").touch()
        logging.getLogger("hedgerow").info("Running on paper.")
        for epoch in range(1, EPOCHS + 1):
            on_epoch(hedgerow.Progress(epoch, EPOCHS, 1 / epoch, "micro_f1", 0.75, 0.75, 1))
        scores = hedgerow.Scores({"micro_f1": 0.75}, 1200, {"micro_f1": (0.7, 0.8)}, {"micro_f1": 0.5})
        metrics = {"valid": scores, "test": {}, "best_epoch": 1, "epochs": EPOCHS}
        return SimpleNamespace(metrics=metrics, scores=metrics.get)

    monkeypatch.setattr(hedgerow, "train", train)
    return calls


def test_settings_are_passed_on_as_typed(cli, trainings):
    cli("train", "toy", "--set", "lr=1e-2", "--set", "exchanger.pooling=a=b", "--seed", "0", "--out", "here")
    [given] = trainings
    assert given["settings"] == {"lr": "1e-2", "exchanger.pooling": "a=b"}
    assert (given["seed"], given["epochs"], given["out"]) == (0, None, Path("here"))


def test_each_run_without_out_gets_a_fresh_folder(cli, trainings):
    results = [cli("train", "toy") for _ in range(2)]
    assert [given["out"] for given in trainings] == [Path("runs/toy-1"), Path("runs/toy-2")]
    assert "Saving the run in runs/toy-2" in results[1].err


def test_a_fresh_folder_is_taken_before_training_starts(cli, monkeypatch):
    folders = []

    def train(store, *, out, **_):
        folders.append(out)
        if len(folders) == 1:
            cli("train", "toy")
        raise hedgerow.HedgerowError("Stop here.")

    monkeypatch.setattr(hedgerow, "train", train)
    cli("train", "toy")
    assert folders == [Path("runs/toy-1"), Path("runs/toy-2")]
    assert not list(Path("runs").iterdir())


def test_progress_off_a_terminal_is_a_few_plain_lines_on_stderr(cli, trainings):
    result = cli("train", "toy")
    lines = [line for line in result.err.splitlines() if line.startswith("epoch")]
    assert lines[-1] == "epoch 50/50  loss 0.0200  valid micro_f1 0.7500"
    assert len(lines) < EPOCHS / 5
    assert "Running on paper." in result.err
    assert result.out.splitlines() == [
        "valid  micro_f1 0.7500 (1,200 items; 95% interval 0.7000 to 0.8000; constant guess 0.5000)",
        "best epoch 1 of 50",
    ]


def test_ctrl_c_says_how_to_resume_only_once_there_is_a_run(cli, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(hedgerow, "train", interrupted)
    assert "--resume" not in cli("train", "toy", "--out", "my run").err
    Path("my run").mkdir()
    Path("my run/run.json").touch()
    result = cli("train", "toy", "--out", "my run")
    assert result.code == 130
    assert "hedgerow train --resume 'my run'" in result.err
