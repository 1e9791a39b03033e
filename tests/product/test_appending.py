"""Each append is a small file, and the whole history is written only now and then."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from test_time import tickets, trained

import hedgerow
from hedgerow._runs import appended

ASKED = tickets(9, 1, first=300).drop(columns="label")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(appended, "_FEW_INCIDENCES", 0)
    monkeypatch.setattr(appended, "_MOST_ADDITIONS", 3)
    return trained(tickets(0), out="run", blend=())


def ticket(number):
    return tickets(number, 1, first=120 + 2 * number).assign(queue=f"new {number % 3}")


def rows(store):
    ids = store.ids("incidence")
    queues = store.table("incidence").columns["queue"].texts()
    return list(zip(*ids.values(), queues, store.table("incidence").labels.texts(), strict=True))


def additions():
    return sorted(Path("run").glob("appended-*"))


def assert_alike(one, other):
    pd.testing.assert_frame_equal(one.predict(ASKED), other.predict(ASKED), atol=1e-5)


def test_every_reader_sees_every_append(run):
    follower, slow, expected = hedgerow.open_run("run"), hedgerow.open_run("run"), rows(run.data)
    for number in range(8):
        new = ticket(number)
        run.append(new)
        expected += new[["ticket", "account", "queue", "label"]].itertuples(index=False, name=None)
        assert rows(hedgerow.load("run")) == expected
        assert_alike(follower, run)
        assert_alike(hedgerow.open_run("run"), run)
    assert_alike(slow, run)
    assert len(additions()) == 5


def test_an_append_leaves_the_whole_history_unwritten(run):
    run.append(ticket(0))
    whole = Path("run/appended.h5").stat()
    run.append(ticket(1))
    assert Path("run/appended.h5").stat().st_mtime_ns == whole.st_mtime_ns
    assert hedgerow.load(additions()[-1]).count("incidence") == len(ticket(1))


def test_deleting_the_whole_undoes_every_append(run):
    before = run.predict(ASKED)
    run.append(tickets(1, 10, first=120))
    assert not run.predict(ASKED).equals(before)
    Path("run/appended.h5").unlink()
    for opened in (run, hedgerow.open_run("run")):
        pd.testing.assert_frame_equal(opened.predict(ASKED), before, atol=1e-5)
    run.append(ticket(20))
    assert hedgerow.load("run").count("hyperedge") == 121


def test_a_missing_append_is_noticed(run):
    for number in range(2):
        run.append(ticket(number))
    additions()[0].unlink()
    with pytest.raises(hedgerow.HedgerowError, match="does not follow on"):
        hedgerow.open_run("run")


def test_a_run_on_the_history_of_another_takes_appends(run):
    for number in range(4):
        run.append(ticket(number))
    second = hedgerow.train("run", out="second", epochs=1)
    for number in range(4, 8):
        second.append(ticket(number))
        assert hedgerow.load("second").count("hyperedge") == 121 + number


def test_an_append_marks_the_folder_for_readers_of_single_appends(run):
    path = Path("run/run.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 1}))
    hedgerow.open_run("run").append(ticket(0))
    assert json.loads(path.read_text())["format_version"] == 2


def test_all_files_have_the_usual_permissions(run):
    run.append(ticket(0))
    assert {path.stat().st_mode for path in Path("run").glob("[a-z]*")} == {Path("run/run.json").stat().st_mode}


def test_a_run_opens_and_answers_in_inference_mode(run):
    with torch.inference_mode():
        assert_alike(hedgerow.open_run("run"), run)
