"""Other relations are seen by the model, while labels, splits and predictions stay those of the main table."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

import hedgerow

START = pd.Timestamp("2024-01-01")
KEYS = {"hyperedge": "ticket", "node": "account"}
QUICK = {"epochs": 3, "seed": 0, "precision": "float32"}


def tickets(seed, count=80, first=0, accounts=20):
    random, rows = np.random.default_rng(seed), []
    for number in range(first, first + count):
        for account in random.choice(accounts, random.integers(2, 5), replace=False):
            rows.append((number, account, START + pd.Timedelta(days=number // 2), random.choice(["a", "b"])))
    return pd.DataFrame(rows, columns=["ticket", "account", "day", "role"])


def teams(accounts=24):
    """Its ids are tickets' too, and its last four accounts are in no ticket."""
    return pd.DataFrame({"team": np.arange(accounts) % 5, "account": np.arange(accounts)})


def joins(seed, days, count=60):
    """A dated relation, whose hyperedges gain members over time."""
    random = np.random.default_rng(seed)
    when = START + pd.to_timedelta(random.integers(*days, count), "D")
    return pd.DataFrame(
        {"room": random.integers(6, size=count), "account": random.integers(20, size=count), "day": when}
    )


def trained(table, relations, load=None, **settings):
    data = hedgerow.load(table, **KEYS, relations=relations, **load or {"label": "role"})
    return hedgerow.train(data, **{**QUICK, **settings})


def numbers(frame, of=None):
    frame = frame if of is None else frame[frame.ticket.isin(of)]
    keys = [key for key in KEYS.values() if key in frame]
    return frame.set_index(keys).sort_index().select_dtypes("number")


def assert_same(first, second):
    assert len(first) > 0
    pd.testing.assert_frame_equal(first, second, atol=2e-4, rtol=1e-3)


def memberships(store, key):
    relations = hedgerow.Relations(store)
    rows = relations.holds(key, "incidence")
    (nodes,) = store.ids("node").values()
    names = relations.names.texts()[store.index("hyperedge")[rows]]
    return sorted(zip(names, nodes[store.index("node")[rows]], relations.times("day")[rows], strict=True))


@pytest.fixture(scope="module")
def timeless():
    return trained(tickets(0), {"team": teams()}, time="none")


@pytest.fixture(scope="module")
def dated():
    return trained(tickets(0), {"team": teams(), "room": joins(0, (0, 40))}, refresh="4d")


def test_a_relation_adds_hyperedges_of_its_own_type_and_nodes_as_context():
    table = tickets(0)
    store = hedgerow.load(table, **KEYS, label="role", relations={"team": teams().assign(note="x")})
    relations = hedgerow.Relations(store)
    assert list(store.ids("hyperedge")["ticket"][79:82]) == ["79", "team=0", "team=1"]
    assert list(relations.types.texts()) == [None] * 80 + ["team"] * 5
    assert list(store.ids("node")["account"][~relations.is_main("node")]) == ["20", "21", "22", "23"]
    assert "The relation 'team' does not use 'note'." in store.metadata["notes"]
    facts = hedgerow.describe(store)
    assert facts["relations"] == {"team": {"nodes": 24, "hyperedges": 5, "incidences": 24}}
    assert facts["labels"]["incidence"]["unlabelled"] == 0
    assert facts["columns"] == {"incidence": ["day"]}


def test_node_ids_are_matched_as_in_a_side_table():
    store = hedgerow.load(tickets(0), **KEYS, relations={"team": teams(20).astype(str).add(".0")})
    assert store.count("node") == 20


@pytest.mark.parametrize(
    ("relations", "message"),
    [
        ({"team": teams().assign(account="x")}, "No node of the DataFrame of the relation 'team'"),
        ({"taem": teams()}, "no column 'taem'.*team"),
        ({"team": teams().drop(columns="account")}, "no column 'account'"),
        ({"team": teams()[:0]}, "No row of"),
        ({"account": teams()}, "names the node column"),
        ({"team": teams(), "Team": teams()}, "same key"),
        ({"team": "absent.csv"}, "absent.csv"),
        (["teams.csv"], "must map"),
    ],
)
def test_a_bad_relation_gets_one_clear_error(relations, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        hedgerow.load(tickets(0), **KEYS, relations=relations)


@pytest.mark.parametrize("blanks", [0, 0.3])
def test_the_split_is_the_same_without_the_relation(blanks):
    table = tickets(0).drop(columns="day")
    table["role"] = table.role.mask(np.random.default_rng(0).random(len(table)) < blanks)
    plain, related = (hedgerow.load(table, **KEYS, label="role", relations=r) for r in (None, {"team": teams(400)}))
    assert np.array_equal(hedgerow.split(related, "incidence")[: len(table)], hedgerow.split(plain, "incidence"))


def test_results_have_the_main_tables_rows_index_and_types():
    table, new = (rows.set_axis(rows.index[::-1] * 3) for rows in (tickets(0), tickets(1, 5, first=80)))
    run = trained(table, {"team": teams()}, time="none")
    for rows, found in ((table, run.predict()), (new, run.predict(new, relations={"team": teams(30)}))):
        pd.testing.assert_frame_equal(found[["ticket", "account"]], rows[["ticket", "account"]])
    assert sorted(run.embed(level="node").account) == list(range(20))
    assert list(run.embed(new, level="hyperedge", relations={"team": teams(30)}).ticket) == list(range(80, 85))


def test_a_node_label_that_only_the_relation_reveals_is_learned(tmp_path):
    accounts = teams(200).assign(kind=lambda rows: rows.team % 2)
    table, load = tickets(0, 300, accounts=200)[["ticket", "account"]], {"node_label": "kind"}
    load["nodes"] = accounts.drop(columns="team")
    assert trained(table, None, load, epochs=30).metrics["test"]["micro_f1"] < 0.8
    run = trained(table, {"team": teams(210)}, load, epochs=80, out=tmp_path / "run")
    assert run.metrics["test"]["micro_f1"] > 0.95
    run, new = hedgerow.open_run(tmp_path / "run"), pd.DataFrame({"ticket": 900, "account": [300, 301]})
    found = run.predict(new, relations={"team": pd.DataFrame({"team": [2, 3, 3], "account": [300, 301, 5]})})
    assert found[["account", "prediction"]].to_numpy().tolist() == [[300, 0], [301, 1]]
    assert len(run.predict()) == 200
    hedgerow.report(run, tmp_path / "report.html")


def test_under_a_clock_teammates_labels_tell_on_accounts_that_are_new():
    table = pd.DataFrame({"ticket": np.arange(600) // 2, "account": np.random.default_rng(0).permutation(600)})
    table = table.assign(day=START + pd.to_timedelta(table.ticket, "D"), role=table.account % 5 % 2)
    run = trained(table, {"team": teams(600)}, epochs=20)
    assert run.settings["time"] == "day"
    assert run.metrics["test"]["micro_f1"] > 0.95


def test_under_a_clock_a_row_sees_the_company_that_its_node_has_kept():
    """The label is a column of the node's partner, which only an exchange within the node can bring."""
    random = np.random.default_rng(0)
    level = random.integers(2, size=400)
    table = pd.DataFrame({"ticket": np.arange(400), "account": np.arange(400), "role": level})
    table["day"] = START + pd.to_timedelta(table.ticket + 60, "D")
    pairs = pd.DataFrame({"pair": np.tile(np.arange(400), 2), "account": np.arange(800)})
    pairs["day"] = START + pd.to_timedelta(pairs.pair, "D")
    nodes = pd.DataFrame({"account": np.arange(800), "level": np.append(np.zeros(400), 2 * level - 1)})
    run = trained(table, {"pair": pairs}, {"label": "role", "nodes": nodes}, epochs=40)
    assert run.metrics["test"]["micro_f1"] > 0.9


@pytest.mark.parametrize("name", ["timeless", "dated"])
def test_the_order_of_rows_and_the_names_of_hyperedges_change_nothing(name, request):
    run, new = request.getfixturevalue(name), tickets(1, 10, first=80).drop(columns="role")
    relations = {"team": teams(30).assign(team=lambda rows: rows.team + 10)}
    relations |= {"room": joins(1, (38, 45))} if name == "dated" else {}
    expected = numbers(run.predict(new, relations=relations))
    relations = {key: rows.sample(frac=1, random_state=0) for key, rows in reversed(relations.items())}
    relations["team"] = relations["team"].assign(team=lambda rows: 99 - rows.team)
    assert_same(numbers(run.predict(new[::-1], relations=relations)), expected)
    assert not np.allclose(numbers(run.predict(new)), expected, atol=1e-5)


def test_test_labels_change_nothing_and_rows_asked_alone_are_the_same(timeless):
    table, whole = tickets(0), timeless.predict()
    table["role"] = table.role.mask(whole.split == "test", "a")
    assert_same(numbers(trained(table, {"team": teams()}, time="none").predict()), numbers(whole))
    assert_same(numbers(timeless.predict_items(np.array([3, 50]))), numbers(whole.iloc[[3, 50]]))
    with pytest.raises(hedgerow.HedgerowError, match="are a relation's"):
        timeless.predict_items(np.array([len(table)]))


def test_later_and_simultaneous_rows_of_a_relation_change_no_prediction(dated):
    new, rooms, day = tickets(1, 30, first=80), joins(1, (40, 55)), START + pd.Timedelta(days=48)
    early = new.ticket[new.day <= day]
    futures = rooms, rooms[rooms.day < day], pd.concat([rooms, joins(2, (48, 60))]), rooms[:0]
    found = [numbers(dated.predict(new, relations={"room": rows}), early) for rows in futures]
    assert_same(found[1], found[0])
    assert_same(found[2], found[0])
    assert_same(numbers(dated.predict(new[new.day <= day], relations={"room": rooms})), found[0])
    assert not np.allclose(found[3], found[0], atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"batch_size": 16}, {"task": "hyperedge-prediction"}], ids=str)
def test_later_rows_of_a_relation_change_nothing_in_training(settings):
    rooms = joins(0, (0, 27))
    runs = [trained(tickets(0), {"room": r}, **settings) for r in (rooms, pd.concat([rooms, joins(1, (30, 40))]))]
    assert [epoch["loss"] for epoch in runs[0].history] == pytest.approx([e["loss"] for e in runs[1].history], rel=1e-4)


def test_the_test_score_is_that_of_predicting_and_appending_period_by_period():
    table, rooms = tickets(0, 120), joins(0, (0, 60), 150)
    table["part"] = pd.cut((table.day - START).dt.days, [-1, 35, 45, 99], labels=["train", "valid", "test"]).astype(str)
    test, load = table[table.part == "test"].drop(columns="part"), {"label": "role", "split_column": "part"}
    whole = trained(table, {"room": rooms}, load, refresh="7d")
    run = trained(table[table.part != "test"], {"room": rooms[rooms.day < test.day.min()]}, load, refresh="7d")
    answers = []
    for _, week in test.groupby((test.day - test.day.min()).dt.days // 7):
        relations = {"room": rooms[rooms.day <= week.day.max()]}
        answers.append(run.predict(week.drop(columns="role"), relations=relations))
        run.append(week, relations=relations)
    assert_same(numbers(pd.concat(answers)), numbers(whole.predict(), test.ticket))


def test_the_log_says_how_each_relation_stands_to_the_clock(caplog):
    caplog.set_level(logging.INFO, "hedgerow")
    rooms = joins(0, (0, 40))
    trained(tickets(0), {"team": teams(400), "room": rooms.assign(day=rooms.day.mask(rooms.index < 2))}, epochs=1)
    assert "'team' has no column 'day', so it is taken as known from the start" in caplog.text
    assert "'room' is dated by 'day'" in caplog.text
    assert "2 rows of the relation 'room' have no 'day'" in caplog.text


@pytest.mark.parametrize("time", ["none", "day"])
def test_appending_extends_a_relation_and_its_table_again_adds_nothing(time, tmp_path):
    relations = {"team": teams(), "room": joins(0, (0, 40))}
    trained(tickets(0), relations, time=time, epochs=1, out=tmp_path / "run")
    new, relations["team"] = tickets(1, 1, first=80), teams(40).astype(str).add(".0")
    added = hedgerow.open_run(tmp_path / "run").append(new, relations=relations)
    assert added == {"nodes": 16, "hyperedges": 1, "incidences": len(new) + 16, "labels": len(new)}
    assert not any(hedgerow.open_run(tmp_path / "run").append(new, relations=relations).values())


def test_new_data_must_bring_the_relations_that_the_run_needs(dated, caplog):
    new = pd.DataFrame({"ticket": 900, "account": [1, 50, 51], "day": START + pd.Timedelta(days=50)})
    with pytest.raises(hedgerow.HedgerowError, match=r"no relation 'desk'\. Its relations are 'room', 'team'"):
        dated.predict(new, relations={"desk": teams().rename(columns={"team": "desk"})})
    with pytest.raises(hedgerow.HedgerowError, match="'room' is dated by 'day', which its new table lacks"):
        dated.predict(new, relations={"room": joins(1, (0, 9)).drop(columns="day")})
    with pytest.raises(hedgerow.HedgerowError, match=r"lacks for its 2 new nodes.*--relation team=TABLE"):
        dated.predict(new, ignore="room")
    assert len(dated.predict(new, ignore=["team", "room"])) == 3
    dated.predict(new, relations={"team": teams(51)}, ignore="room")
    assert "1 new nodes are not in the relation 'team', unlike all known ones" in caplog.text


def test_a_relation_in_new_data_leaves_known_nodes_their_features():
    table = tickets(0).drop(columns="day")
    features = np.random.default_rng(0).random((20, 3))
    run = trained(table, {"team": teams()}, {"label": "role", "node_features": features}, epochs=1)
    new, own = pd.DataFrame({"ticket": 900, "account": [0, 1]}), {"node_features": features[:2]}
    assert_same(numbers(run.predict(new, relations={"team": teams()}, **own)), numbers(run.predict(new, **own)))


def test_member_lists_without_a_key_take_relations():
    lists = tickets(0).groupby("ticket").agg(account=("account", list), role=("role", "first")).reset_index(drop=True)
    data = hedgerow.load(lists[:70], members="account", label="role", relations={"team": teams()})
    run = hedgerow.train(data, **QUICK)
    assert list(run.predict(lists[70:], relations={"team": teams()}).index) == list(range(70, 80))
    for new in (lists[70:75], lists[75:]):
        assert run.append(new, relations={"team": teams()})["hyperedges"] == 5


@pytest.mark.parametrize("time", ["none", "day"])
def test_hyperedge_prediction_asks_about_main_hyperedges_alone(time):
    table, settings = tickets(0, accounts=20).drop(columns="role"), {"task": "hyperedge-prediction", "time": time}
    plain, run = (trained(table, relations, {"label": None}, **settings) for relations in (None, {"team": teams()}))
    assert list(run.predict().split) == list(plain.predict().split)
    sets = [each.held_out().ids("incidence") for each in (plain, run)]
    assert all(np.array_equal(sets[0][key], sets[1][key]) for key in sets[0])
    new, more = tickets(1, 8, first=80).drop(columns="role"), {"team": teams().assign(team=9)}
    before, after = run.predict(new), run.predict(new, relations=more)
    assert list(after.ticket) == list(range(80, 88))
    assert not np.allclose(before.probability, after.probability, atol=1e-6)
    assert "(16 items" in repr(run.evaluate(new, relations=more))


@pytest.mark.parametrize("name", ["data.h5", "data.hif"])
def test_a_store_and_hif_keep_the_relations(name, dated, tmp_path):
    hedgerow.save(dated.data, tmp_path / name)
    again = hedgerow.load(tmp_path / name)
    for key in ("team", "room"):
        assert memberships(again, key) == memberships(dated.data, key)
    main = hedgerow.Relations(again).main_part()
    assert [main.count(level) for level in hedgerow.LEVELS] == [20, 80, len(tickets(0))]


def test_a_table_holds_the_main_rows_alone_and_says_so(timeless, tmp_path, caplog):
    hedgerow.save(timeless.data, tmp_path / "data.csv")
    written = pd.read_csv(tmp_path / "data.csv")
    assert list(written) == ["ticket", "account", "role", "day"]
    assert len(written) == len(tickets(0))
    assert "does not hold the relation 'team'" in caplog.text


def test_the_command_takes_relations(cli, tmp_path):
    tickets(0).to_csv(tmp_path / "roles.csv", index=False)
    teams().to_csv(tmp_path / "teams.csv", index=False)
    found = cli(
        f"info {tmp_path}/roles.csv --hyperedge ticket --node account --relation team={tmp_path}/teams.csv --json"
    )
    assert json.loads(found.stdout)["relations"]["team"]["hyperedges"] == 5
