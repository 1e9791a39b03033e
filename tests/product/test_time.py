"""Under a clock, a hyperedge's outputs depend on itself and on strictly earlier hyperedges alone."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

import hedgerow

START = pd.Timestamp("2024-01-01")
KEYS = {"hyperedge": "ticket", "node": "account"}
QUICK = {"epochs": 4, "seed": 0, "precision": "float32"}
LABEL_TASKS = [(level, kind) for level in ("incidence", "hyperedge") for kind in ("classes", "regression", "tags")]


def tickets(seed, count=120, level="incidence", kind="classes", first=0):
    """About two tickets a day, so that times tie. The rows are shuffled."""
    random, rows = np.random.default_rng(seed), []
    for number in range(first, first + count):
        day, queue = START + pd.Timedelta(days=number // 2), random.choice(["web", "mail", "phone"])
        accounts = random.choice(12 + number // 10, random.integers(2, 6), replace=False)
        draws = random.integers(3, size=len(accounts) if level == "incidence" else 1)
        for account, draw in zip(accounts, np.broadcast_to(draws, len(accounts)), strict=True):
            label = {"classes": "abc"[draw], "regression": draw + 0.5, "tags": ["a", "a;b", "b;c"][draw]}[kind]
            rows.append((f"T{number}", f"u{account}", day, queue, label))
    table = pd.DataFrame(rows, columns=["ticket", "account", "day", "queue", "label"])
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def trained(table, level="incidence", kind="classes", load=None, **settings):
    label = {"label" if level == "incidence" else "hyperedge_label": "label"}
    task = {"classes": "auto", "regression": "regression", "tags": "multi-label"}[kind]
    return hedgerow.train(hedgerow.load(table, **KEYS, **label, **load or {}), **{"task": task, **QUICK, **settings})


def numbers(frame, of=None):
    frame = frame if of is None else frame[frame.ticket.isin(of)]
    return frame.set_index([key for key in KEYS.values() if key in frame]).sort_index().select_dtypes("number")


def assert_same(first, second):
    assert len(first) > 0
    pd.testing.assert_frame_equal(first, second, atol=2e-4, rtol=1e-3)


def models_with_a_clock():
    return [name for name in hedgerow.plugins("models") if hedgerow.find("models", name).with_clock is not None]


def futures(new, day, level, kind):
    """The rows up to a day, followed by nothing, by other rows, and by other labels."""
    early, late = new[new.day <= day], new[new.day > day]
    others = tickets(99, 30, level, kind, first=400).assign(day=lambda rows: day + (rows.day - rows.day.min()))
    return [early, pd.concat([early, others]), pd.concat([early, late.assign(label=late.label.iloc[0])])]


@pytest.mark.parametrize(("level", "kind"), LABEL_TASKS)
@pytest.mark.parametrize("model", models_with_a_clock())
def test_later_and_simultaneous_rows_change_no_prediction(model, level, kind):
    seed = LABEL_TASKS.index((level, kind))
    run = trained(tickets(seed, 80, level, kind), level, kind, model=model)
    new = tickets(seed + 10, 30, level, kind, first=80)
    day = np.random.default_rng(seed).choice(np.sort(new.day.unique())[3:-3])
    early = new.ticket[new.day <= day]
    options = {} if kind == "regression" else {"all_probabilities": True}
    expected = numbers(run.predict(new, **options), early), numbers(run.embed(new, level=level), early)
    for other in futures(new, day, level, kind):
        assert_same(numbers(run.predict(other, **options), early), expected[0])
        assert_same(numbers(run.embed(other, level=level), early), expected[1])


@pytest.mark.parametrize("level", ["incidence", "hyperedge"])
@pytest.mark.parametrize("model", models_with_a_clock())
def test_the_test_part_changes_nothing_in_training_or_validation(model, level):
    table = tickets(0, level=level)
    table["part"] = pd.cut((table.day - START).dt.days, [-1, 39, 49, 99], labels=["train", "valid", "test"]).astype(str)
    early = table[table.part != "test"]
    other = pd.concat([tickets(5, 40, level, first=200).assign(part="test"), early])
    runs = [trained(rows, level, load={"split_column": "part"}, model=model) for rows in (table, early, other)]
    for run in runs[1:]:
        assert [epoch["loss"] for epoch in run.history] == pytest.approx([e["loss"] for e in runs[0].history], rel=1e-4)
        assert_same(*(numbers(each.predict(all_probabilities=True), early.ticket) for each in (run, runs[0])))


@pytest.mark.parametrize("model", ["hmp", "hgnn", "mlp"])
def test_later_candidates_and_hyperedges_change_no_hyperedge_prediction(model):
    table = tickets(0, 160).drop(columns=["label", "queue"])
    run = hedgerow.train(hedgerow.load(table, **KEYS), task="hyperedge-prediction", model=model, **QUICK)
    assert run.settings["time"] == "day"
    candidates = tickets(1, 10, first=160).drop(columns=["label", "queue"])
    before = numbers(run.predict(candidates))
    run.append(tickets(2, 30, first=180).drop(columns=["label", "queue"]))
    assert_same(numbers(run.predict(candidates)), before)
    later = candidates.assign(day=START + pd.Timedelta(days=200))
    assert not np.allclose(numbers(run.predict(later)), before, atol=1e-6)


def test_a_row_never_sees_its_own_label_but_later_rows_do():
    run, new = trained(tickets(0)), tickets(1, 30, first=120)
    first = new.ticket[new.day == new.day.min()]
    changed = new.assign(label=new.label.mask(new.ticket.isin(first), "a"))
    before, after = (run.predict(rows, all_probabilities=True) for rows in (new, changed))
    assert_same(numbers(before, first), numbers(after, first))
    assert not np.allclose(numbers(before), numbers(after), atol=1e-4)


def test_a_follow_up_does_not_give_the_owner_away():
    """The owner is one of four at random, so 75% is the ceiling. A day later the owner opens a follow-up."""
    random, rows = np.random.default_rng(0), []
    for n in range(500):
        time, members = START + pd.Timedelta(hours=6 * n), random.choice(6000, 4, replace=False)
        rows += [(f"T{n}", f"u{a}", "watcher" if place else "owner", time, n) for place, a in enumerate(members)]
        rows.append((f"F{n}", f"u{members[0]}", None, time + pd.Timedelta(days=1), n))
    table = pd.DataFrame(rows, columns=["ticket", "account", "label", "created", "n"])
    old, new = (table[keep].drop(columns="n") for keep in (table.n < 400, table.n >= 400))
    run = trained(old, epochs=30, heads=1, split="time:created")
    assert run.metrics["test"]["micro_f1"] <= 0.77
    assert run.evaluate(new)["micro_f1"] <= 0.77
    assert trained(old, epochs=30, heads=1, split="time:created", time="none").metrics["test"]["micro_f1"] > 0.9


def test_the_test_score_is_that_of_predicting_and_appending_period_by_period():
    table = tickets(0, 160)
    table["part"] = pd.cut((table.day - START).dt.days, [-1, 51, 65, 99], labels=["train", "valid", "test"]).astype(str)
    whole, run = (trained(t, load={"split_column": "part"}, refresh="7d") for t in (table, table[table.part != "test"]))
    test = table[table.part == "test"].drop(columns="part")
    answers = []
    for _, week in test.groupby((test.day - test.day.min()).dt.days // 7):
        answers.append(run.predict(week.drop(columns="label"), all_probabilities=True))
        run.append(week)
    assert_same(numbers(pd.concat(answers)), numbers(whole.predict(all_probabilities=True), test.ticket))
    periods = whole.metrics["periods"]["test"]
    assert [period["start"] for period in periods] == ["2024-03-07", "2024-03-14"]
    assert sum(period["items"] for period in periods) == len(test)
    assert "labels arrive every 7 days" in repr(whole.scores("test"))


@pytest.mark.parametrize("level", ["incidence", "hyperedge"])
def test_a_sampled_run_predicts_the_same_layer_by_layer(level, monkeypatch):
    run = trained(tickets(0, 500, level), level, batch_size=16)
    new = tickets(1, 30, level, first=500)
    in_one_batch = numbers(run.predict(new, all_probabilities=True))
    monkeypatch.setattr("hedgerow._fitted.inputs.free_bytes", lambda device: 1)
    assert_same(numbers(run.predict(new, all_probabilities=True)), in_one_batch)


def test_a_sampled_run_learns_from_no_later_label():
    table = tickets(0)
    relabelled = table.assign(label=table.label.mask(table.day > START + pd.Timedelta(days=52), "a"))
    first, second = ([epoch["loss"] for epoch in trained(rows, batch_size=16).history] for rows in (table, relabelled))
    assert first == second


def test_a_saved_run_keeps_its_clock_and_reports_by_period(tmp_path):
    run, new = trained(tickets(0), out=tmp_path / "run"), tickets(1, 10, first=120)
    opened = hedgerow.open_run(tmp_path / "run")
    assert_same(numbers(opened.predict(new)), numbers(run.predict(new)))
    assert len(json.loads((tmp_path / "run" / "metrics.json").read_text())["periods"]["test"]) > 5
    assert "Scores by period" in hedgerow.report(opened, tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "respell",
    [
        lambda days: days.dt.strftime("%Y-%m-%d"),
        lambda days: (days + pd.Timedelta(hours=9)).dt.strftime("%Y-%m-%dT%H:%M:%S+09:00"),
        lambda days: days.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
    ],
    ids=["no time of day", "offset", "time zone"],
)
def test_a_time_is_an_instant_however_it_is_written(respell):
    run, new = trained(tickets(0)), tickets(1, 20, first=120)
    assert_same(numbers(run.predict(new.assign(day=respell(new.day)))), numbers(run.predict(new)))


def test_a_number_can_be_the_clock():
    table = tickets(0).assign(day=lambda rows: 1990 + (rows.day - START).dt.days // 3)
    assert trained(table).settings["time"] == "none"
    run = trained(table, time="day", refresh="2")
    assert [period["start"] for period in run.metrics["periods"]["test"]] == ["2007", "2009"]


def test_a_blank_time_is_the_latest_and_cannot_be_learned_from_or_kept(caplog):
    table = tickets(0)
    table.loc[table.ticket == "T3", "day"] = pd.NaT
    run = trained(table)
    assert "have no 'day', so they are not used" in caplog.text
    assert run.split[run.predict().ticket == "T3"].max() == -1
    new = tickets(1, 1, first=500).assign(day=pd.NaT)
    assert len(run.predict(new.drop(columns="label"))) == len(new)
    with pytest.raises(hedgerow.HedgerowError, match="Give each its time"):
        run.append(new)


def test_a_row_that_arrives_late_takes_its_place_in_time():
    table = tickets(0)
    run, late = trained(table), tickets(1, 2, first=300).assign(day=START + pd.Timedelta(days=55))
    probe = tickets(2, 8, first=400).drop(columns="label")
    before, after = (probe.assign(day=START + pd.Timedelta(days=day)) for day in (55, 56))
    known = [numbers(run.predict(rows, all_probabilities=True)) for rows in (before, after)]
    run.append(late)
    assert_same(numbers(run.predict(before, all_probabilities=True)), known[0])
    assert not np.allclose(numbers(run.predict(after, all_probabilities=True)), known[1], atol=1e-4)


@pytest.mark.parametrize(
    "settings", [{"model": "hypergt"}, {"node_exchanger": "attention"}, {"transforms": "centralities"}], ids=str
)
def test_what_would_see_later_rows_is_refused(settings):
    with pytest.raises(hedgerow.HedgerowError, match="--time none"):
        trained(tickets(0), **settings)
    assert trained(tickets(0), time="none", **settings).settings["split"] == "random"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": "dya"}, "no column 'dya'.*day"),
        ({"time": "queue"}, "holds text"),
        ({"refresh": "soon"}, "such as 2w, 7d"),
        ({"time": "none", "refresh": "7d"}, "needs a clock"),
    ],
)
def test_a_bad_clock_gets_one_clear_error(settings, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        trained(tickets(0), **settings)


def test_the_log_names_the_clock_or_says_what_the_score_means(caplog):
    caplog.set_level(logging.INFO, "hedgerow")
    table = tickets(0)
    trained(table)
    assert "The clock is 'day'" in caplog.text
    accounts = pd.DataFrame({"account": table.account.unique()}).assign(team=lambda rows: rows.index % 2)
    hedgerow.train(hedgerow.load(table.drop(columns="label"), **KEYS, nodes=accounts, node_label="team"), **QUICK)
    assert "Node labels have no clock" in caplog.text


def test_a_number_that_grows_with_time_is_not_taken_for_another_unit(caplog):
    old, new = (rows.assign(week=(rows.day - START).dt.days // 7) for rows in (tickets(0), tickets(1, 10, first=128)))
    run = trained(old)
    run.predict(new)
    assert "Check their unit" not in caplog.text
    run.predict(new.assign(week=7 * new.week))
    assert "Check their unit" in caplog.text
