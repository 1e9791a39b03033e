import io
import re

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow._runs.explaining.reasons import Candidates, Change, Reason, within
from hedgerow_cli import main

KEYS = {"hyperedge": "ticket", "node": "account"}
SMALL = {"layers": 1, "blend": "", "epochs": 2}
LOOKS = ["ticket", "account", "prediction", "probability"]


def tickets(seed=0, count=100, first=0):
    """The role follows `channel`, and `noise` says nothing."""
    random = np.random.default_rng(seed)
    ticket = np.repeat(np.arange(first, first + count), 3)
    accounts = np.concatenate([random.choice(30, 3, replace=False) for _ in range(count)])
    channel = random.choice(["mail", "phone", "web"], len(ticket))
    return pd.DataFrame(
        {
            "ticket": [f"T-{number}" for number in ticket],
            "account": [f"a{number}" for number in accounts],
            "channel": channel,
            "noise": random.normal(size=len(ticket)).round(3),
            "role": pd.Series(channel).map({"mail": "owner", "phone": "caller", "web": "watcher"}),
        }
    )


def dated(table):
    return table.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(table.ticket.str[2:].astype(int), "D"))


def trained(table, load=None, **settings):
    """The reader would leave out a column that gives the label away."""
    load = load or {"label": "role", "keep": list(table.columns[2:3])}
    return hedgerow.train(hedgerow.load(table, **KEYS, **load), **SMALL | settings)


def of(table, kind, reason):
    return table[(table["kind"] == kind) & (table["reason"] == reason)]


def chance_of(predictions, explained):
    """From `predict`, the probability of the classes in some rows of `explain`."""
    rows = predictions.set_index(["ticket", "account"])
    return [rows.loc[(row.ticket, row.account), f"probability[{row.prediction}]"] for row in explained.itertuples()]


def assert_starts_as_predicted(table, predictions):
    first = table[table["rank"] == 1].reset_index(drop=True)
    shared = [name for name in LOOKS if name in predictions]
    pd.testing.assert_frame_equal(first[shared], predictions[shared].reset_index(drop=True), atol=1e-4)
    start = table["probability" if "probability" in table else "prediction"]
    np.testing.assert_allclose(table["without"] + table["effect"], start, atol=1e-4)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tickets(), epochs=60, out=tmp_path_factory.mktemp("explaining") / "run")


@pytest.fixture(scope="module")
def new():
    return tickets(1, 1, first=500).drop(columns="role")


def test_a_planted_column_comes_first_and_noise_is_near_zero(run):
    later = tickets(1, 10, first=500)
    table = pd.concat(run.explain(later.drop(columns="role"), hyperedge_id=name) for name in later.ticket.unique())
    right = table.merge(later).query("prediction == role")
    first = right[right["rank"] == 1]
    assert len(first) >= 25
    assert (first["reason"] == "channel").mean() >= 0.9
    assert (first["value"] == first["channel"]).mean() >= 0.9
    assert of(right, "membership column", "noise")["effect"].abs().mean() < 0.03


def test_a_planted_habit_is_traced_to_the_accounts_own_past():
    table = tickets().drop(columns="channel")
    table["role"] = np.where(table.account.str[1:].astype(int) % 2, "odd", "even")
    run = trained(table, epochs=60, transforms="known-labels")
    names = run.predict().query("split == 'test'").ticket.unique()[:6]
    right = pd.concat(run.explain(hyperedge_id=name) for name in names).merge(table).query("prediction == role")
    first = right[right["rank"] == 1]
    assert len(first) >= 15
    assert (first["kind"].isin(["labels", "history"]) & (first["reason"] == first["account"])).mean() >= 0.9


def test_importance_finds_the_planted_column(run):
    table = run.importance().set_index("column")
    assert table.loc["channel", "importance"] > 0.4
    assert abs(table.loc["noise", "importance"]) < 0.05
    np.testing.assert_allclose(table["without"] + table["importance"], run.metrics["valid"]["micro_f1"])
    assert "1 of 2 columns" in run.importance(passes=1).attrs["notes"][0]


@pytest.mark.parametrize("clock", [False, True])
def test_each_effect_is_what_predict_gives_on_data_changed_by_hand(new, clock):
    old, new = (dated(tickets()), dated(new)) if clock else (tickets(), new)
    run = trained(old, blend="linear,trees", epochs=10)
    table = run.explain(new, hyperedge_id="T-500")
    assert_starts_as_predicted(table, run.predict(new))
    assert "day" not in set(table["reason"])

    rows = of(table, "member", new.account[0])
    assert list(rows.account) == list(new.account[1:])
    np.testing.assert_allclose(rows.without, chance_of(run.predict(new[1:], all_probabilities=True), rows), atol=1e-4)

    shares = old.channel[run.split == 0].value_counts(normalize=True)
    rows = of(table, "membership column", "channel")
    each = [chance_of(run.predict(new.assign(channel=value), all_probabilities=True), rows) for value in shares.index]
    np.testing.assert_allclose(rows.without, np.average(each, 0, shares), atol=1e-4)

    noise = np.sort(old.noise[run.split == 0])
    rows, drawn = of(table, "membership column", "noise"), noise[np.array([1, 3, 5, 7]) * len(noise) // 8]
    each = [chance_of(run.predict(new.assign(noise=value), all_probabilities=True), rows) for value in drawn]
    np.testing.assert_allclose(rows.without, np.mean(each, 0), atol=1e-4)


def test_hiding_labels_is_what_predict_gives_without_them(run, new):
    labelled = tickets(2, 3, first=600).assign(account=["x", "a1", "a2"] * 3)
    both = pd.concat([labelled, new.assign(account=["x", "a3", "a4"])], ignore_index=True)
    rows = of(run.explain(both, hyperedge_id="T-500"), "labels", "x")
    hidden = run.predict(both.assign(role=both.role.mask(both.account == "x")), all_probabilities=True)
    assert len(rows) == 3
    np.testing.assert_allclose(rows.without, chance_of(hidden, rows), atol=1e-4)


def test_a_history_gives_way_to_those_of_other_nodes(new):
    old = tickets(count=40).assign(account=["x", "y", "z"] * 40)
    run, new = trained(old, epochs=10, transforms="known-labels"), new.assign(account=["x", "y", "w"])
    rows = of(run.explain(new, hyperedge_id="T-500"), "history", "w")
    as_z = run.predict(new.replace("w", "z"), all_probabilities=True).replace({"account": {"z": "w"}})
    assert len(rows) == 3
    np.testing.assert_allclose(rows.without, chance_of(as_z, rows), atol=1e-4)


def test_labelled_rows_start_as_predicted_and_never_see_their_own_label(run):
    own = run.predict()
    for name in own.groupby("split").ticket.first():
        assert_starts_as_predicted(run.explain(hyperedge_id=name, passes=4), own[own.ticket == name])
    assert_starts_as_predicted(run.explain(node_id="a3", passes=30), own[own.account == "a3"])
    labelled = tickets(1, 1, first=500)
    one, other = (run.explain(rows, hyperedge_id="T-500") for rows in (labelled, labelled.assign(role="owner")))
    pd.testing.assert_frame_equal(one, other)


def test_under_a_clock_own_rows_start_as_predicted_and_later_rows_change_nothing():
    teams = pd.DataFrame({"account": [f"a{n}" for n in range(30)], "team": np.arange(30) % 4})
    teams["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(30), "D")
    run = trained(dated(tickets()), {"label": "role", "relations": {"team": teams}})
    own = run.predict()
    assert_starts_as_predicted(run.explain(hyperedge_id="T-95", passes=8), own[own.ticket == "T-95"])
    new = dated(tickets(1, 5, first=500))
    one, other = (run.explain(rows, hyperedge_id="T-500", passes=18) for rows in (new[:3], new))
    assert {"history", "labels", "member", "relation"} <= set(one.kind)
    one, other = (table.set_index(["account", "kind", "reason"]).effect.sort_index() for table in (one, other))
    pd.testing.assert_series_equal(one, other, atol=1e-4)


def test_what_is_left_out_is_said_and_does_not_depend_on_the_order(run, caplog):
    large = tickets(3, 4).drop_duplicates("account").drop(columns="role").assign(ticket="T-900")
    one, other = (run.explain(rows, hyperedge_id="T-900", passes=19) for rows in (large, large[::-1]))
    assert f"leaves out {len(large) - 2} of {len(large)} members" in caplog.text
    assert one.attrs["notes"][0] in caplog.text
    one, other = (table.set_index(["account", "kind", "reason"]).effect.sort_index() for table in (one, other))
    pd.testing.assert_series_equal(one, other, atol=1e-4)


@pytest.mark.parametrize(
    ("level", "task", "labels"),
    [
        ("node", "node-regression", [1.5, 70.0]),
        ("node", "node-classification", [3, 4]),
        ("hyperedge", "hyperedge-multi-label", ["a;b", "b;c"]),
    ],
)
def test_other_tasks_and_relations(level, task, labels):
    table, key = tickets().drop(columns="role"), KEYS[level]
    side = table[[key]].drop_duplicates().assign(size=lambda rows: np.arange(len(rows)) % 2 + 0.5)
    side["target"] = np.array(labels)[side["size"].astype(int)]
    teams = pd.DataFrame({"account": [f"a{n}" for n in range(30)], "team": np.arange(30) % 4})
    load = {f"{level}s": side, f"{level}_label": "target", "keep": "size", "relations": {"team": teams}}
    run = trained(table, load, task=task)
    own, name = run.predict(), side[key].iloc[0]
    found = run.explain(**{f"{level}_id": name}, passes=30)
    assert_starts_as_predicted(found, own[own[key] == name])
    assert len(of(found, "relation", "team")) == 1
    assert list(of(found, f"{level} column", "size").value) == ["0.5"]
    assert ("hyperedge" in set(found.kind)) == (level == "node")


def test_a_tied_model_keeps_its_members():
    table = tickets().drop(columns="role")
    nodes = pd.DataFrame({"account": [f"a{n}" for n in range(30)], "size": np.arange(30) / 7, "sort": ["x", "y"] * 15})
    data = hedgerow.load(table[["ticket", "account"]], **KEYS, nodes=nodes, node_label="sort")
    found = hedgerow.train(data, model="hypergt", epochs=1).explain(node_id="a1", passes=10)
    assert "node column" in set(found.kind) <= {"node column", "labels"}
    assert "cannot lose a member" in found.attrs["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either --hyperedge-id or --node-id"),
        ({"hyperedge_id": "T-1", "node_id": "a1"}, "either"),
        ({"hyperedge_id": "T-500"}, "run's data has no hyperedge 'T-500'"),
        ({"data": tickets(1, 1, first=500), "hyperedge_id": "T-1"}, "new data has no hyperedge 'T-1'"),
        ({"node_id": "a1", "passes": 0}, "passes must be 1 or more"),
    ],
)
def test_a_bad_request_gets_one_clear_error(run, arguments, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        run.explain(**arguments)


def test_hyperedge_prediction_is_refused():
    data = hedgerow.load(tickets()[["ticket", "account"]], **KEYS)
    run = hedgerow.train(data, task="hyperedge-prediction", model="mlp", epochs=1)
    with pytest.raises(hedgerow.HedgerowError, match="'hyperedge-prediction' cannot be explained"):
        run.explain(hyperedge_id="T-1")


def test_the_command_prints_the_same_table(run, new, tmp_path, capsys):
    new.to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["explain", str(run.path), str(tmp_path / "new.csv"), "--hyperedge-id", "T-500", "--passes", "8"])
    printed, expected = (
        pd.read_csv(io.StringIO(capsys.readouterr().out)),
        run.explain(new, hyperedge_id="T-500", passes=8),
    )
    assert list(printed) == [*LOOKS, "rank", "kind", "reason", "value", "without", "effect"]
    np.testing.assert_allclose(printed.effect, expected.effect, atol=1e-4)


def test_the_bars_are_the_effects(run, new):
    table = run.explain(new, hyperedge_id="T-500")
    panels = hedgerow.figures.explanation(table).axes
    assert panels[0].get_yticklabels()[0].get_text() == "channel (membership column)"
    widths = [axes.patches[0].get_width() for axes in panels]
    np.testing.assert_allclose(widths, 100 * of(table, "membership column", "channel").effect)


def test_names_stay_text_in_the_report(tmp_path):
    table = tickets(count=30).rename(columns={"channel": "<b>$x^$"})
    run = trained(table.assign(account="<i>{" + table.account))
    page = hedgerow.report(run, tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search("<b>|<i>", page)
    sections = dict(re.findall('<section id="(.*?)">(.*?)</section>', page, re.DOTALL))
    assert "&lt;b&gt;$x^$ (membership column)" in sections["importance"]
    assert "known labels of &lt;i&gt;{a" in sections["explanation"]


def test_the_report_on_large_data_says_what_it_leaves_out(run, tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow._lab.reasons._ROWS_IN_ALL_PASSES", 1)
    page = hedgerow.report(run, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "It is left out" in page
    assert page.count("channel (membership column)") == 1


def test_columns_are_tried_before_members_use_up_the_passes():
    def sort(plural, count, cost):
        return Candidates(plural, range(count), lambda thing: [Reason(plural, str(thing), [Change()] * cost)])

    assert within(90, [sort("columns", 13, 4), sort("members", 15, 6)])[1] == ["9 of 15 members"]
    assert within(90, [sort("columns", 99, 4), sort("members", 15, 6)])[1] == ["12 of 15 members", "81 of 99 columns"]
