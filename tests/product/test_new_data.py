"""Whatever differs between new data and a run's history, the answer is right or the user is told."""

import logging

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError

COLUMNS = {"hyperedge": "ticket", "node": "user", "label": "role"}
QUICK = {"epochs": 3, "heads": 1, "head_width": 8}
USERS = pd.DataFrame({"user": [str(n) for n in range(30)], "team": list("ab") * 15})


def week(seed, first=0, count=40):
    """Tickets of four users, whose role follows from their number."""
    random = np.random.default_rng(seed)
    users = np.concatenate([random.choice(30, 4, replace=False) for _ in range(count)])
    tickets = np.arange(first, first + count).repeat(4)
    columns = {"ticket": [f"T{n}" for n in tickets], "user": users.astype(str), "role": [f"r{n % 3}" for n in users]}
    return pd.DataFrame(
        {**columns, "desk": random.integers(1, 4, len(users)).astype(str), "hours": random.random(len(users))}
    )


def queues(rows):
    tickets = rows["ticket"].unique()
    return pd.DataFrame({"ticket": tickets, "queue": np.resize(["web", "phone"], len(tickets))})


@pytest.fixture
def run():
    return hedgerow.train(hedgerow.load(week(0), categorical="desk", **COLUMNS), **QUICK)


def probabilities(run, *data, **options):
    return run.predict(*data, all_probabilities=True, **options).filter(like="probability[").to_numpy()


@pytest.mark.parametrize("door", ["predict", "evaluate", "append", "embed"])
def test_ids_that_start_again_stop_every_command(run, door):
    with pytest.raises(HedgerowError, match=r"mostly other members.*--known-hyperedges new.*extend"):
        getattr(run, door)(week(1))
    assert set(run.append(week(0)).values()) == {0}


def test_ids_that_start_again_can_be_taken_as_new_or_as_the_same(run):
    again, renamed = (week(1, first).drop(columns="role") for first in (0, 100))
    assert probabilities(run, again, known_hyperedges="new") == pytest.approx(probabilities(run, renamed), abs=1e-6)
    assert run.predict(again, known_hyperedges="new")["ticket"].tolist() == again["ticket"].tolist()
    whole_week = {"nodes": 0, "hyperedges": 40, "incidences": 160, "labels": 160}
    assert run.append(week(1), known_hyperedges="new") == whole_week
    assert set(run.append(week(1), known_hyperedges="new").values()) == {0}
    assert set(run.append(week(1)).values()) == {0}
    assert run.append(week(2), known_hyperedges="new") == whole_week
    assert run.append(week(3), known_hyperedges="extend")["hyperedges"] == 0


def test_the_command_offers_the_choice(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hedgerow.train(hedgerow.load(week(0), **COLUMNS), out="run", **QUICK)
    week(1).to_csv("next.csv", index=False)
    assert "--known-hyperedges" in cli("append run next.csv", code=2).stderr
    said = cli("predict run next.csv --known-hyperedges new").stderr
    assert "nodes 30 known, 0 new; hyperedges 0 known, 40 new; categories 0 known, 0 new" in said


def test_a_known_hyperedge_can_gain_members(run):
    one = week(0)[:1].assign(user="newcomer")
    assert run.append(one)["incidences"] == 1
    grown = pd.concat([week(0)[4:8], week(0)[4:8].assign(user=list("abcd")), week(0)[4:5].assign(user="e")])
    assert run.append(grown) == {"nodes": 5, "hyperedges": 0, "incidences": 5, "labels": 5}


def test_ids_that_start_again_among_the_same_members_do_not_rewrite_the_history(run):
    other_labels = week(0).assign(role=week(1)["role"])
    with pytest.raises(HedgerowError, match="would replace labels"):
        run.append(other_labels)
    assert run.append(other_labels, known_hyperedges="new")["hyperedges"] == 40


@pytest.mark.parametrize("spell", ["{}.0".format, "{} ".format, "{:0>4}".format])
@pytest.mark.parametrize("column", ["user", "desk"])
def test_another_spelling_keeps_the_history(run, caplog, spell, column):
    new = week(1, 100).drop(columns="role")
    respelled = new.assign(**{column: new[column].map(spell)})
    assert probabilities(run, respelled) == pytest.approx(probabilities(run, new), abs=1e-6)
    assert run.predict(respelled)["user"].tolist() == respelled["user"].tolist()
    assert "another spelling" in caplog.text or spell("") == " "
    assert run.append(respelled)["nodes"] == 0


def test_labels_and_hyperedge_ids_in_another_case_are_the_known_ones(run):
    new = week(1, 100)
    assert run.evaluate(new.assign(role=new["role"].str.upper())) == run.evaluate(new)
    assert run.evaluate(week(0).assign(ticket=week(0)["ticket"].str.lower())) == pytest.approx(run.metrics["test"])


def test_candidates_in_another_spelling_keep_their_history():
    run = hedgerow.train(hedgerow.load(week(0), **COLUMNS), task="hyperedge-prediction", **QUICK)
    new = week(1)[["ticket", "user"]]
    assert run.predict(new.assign(user=new["user"] + ".0")).equals(run.predict(new))
    with pytest.raises(HedgerowError, match="trained or validated on all"):
        run.evaluate(week(0).assign(user=week(0)["user"] + ".0")[run.split.repeat(4) == 0])


def test_it_says_what_it_joined(run, caplog):
    caplog.set_level(logging.INFO)
    run.predict(pd.DataFrame({"ticket": "N", "user": ["1", "2", "x"], "desk": ["1", "9", "1"], "hours": 0.5}))
    assert "nodes 2 known, 1 new; hyperedges 0 known, 1 new; categories 1 known, 1 new" in caplog.text


@pytest.mark.parametrize(
    ("change", "remark"),
    [
        ({"user": lambda rows: "u" + rows["user"]}, "knows none of the data's nodes"),
        ({"desk": "north"}, "knows no value of 'desk'"),
        ({"hours": lambda rows: 60 * rows["hours"]}, "Check their unit"),
        ({"role": "boss"}, "cannot predict 1 of the data's classes"),
    ],
)
def test_data_unlike_the_history_is_named(run, caplog, change, remark):
    run.predict(week(1, 100))
    assert not caplog.text
    run.predict(week(1, 100).assign(**change))
    assert remark in caplog.text


@pytest.mark.parametrize("door", ["predict", "evaluate", "append", "embed"])
def test_a_forgotten_side_table_stops_every_command(door):
    run = hedgerow.train(hedgerow.load(week(0), hyperedges=queues(week(0)), nodes=USERS, **COLUMNS), **QUICK)
    ask, new = getattr(run, door), week(1, 100)
    with pytest.raises(HedgerowError, match=r"'queue'.*40 new hyperedges.*--hyperedges.*--ignore 'queue'"):
        ask(new)
    with pytest.raises(HedgerowError, match="40 new hyperedges"):
        ask(new, hyperedges=queues(week(0)))
    with pytest.raises(HedgerowError, match=r"'team'.*--nodes"):
        ask(new.assign(user="u" + new["user"]), hyperedges=queues(new))
    assert len(ask(new, ignore="queue"))


def test_an_ignored_column_is_blank_whatever_it_holds(run):
    new = week(1, 100)
    expected = probabilities(run, new.drop(columns="hours"), ignore="hours")
    assert (probabilities(run, new.assign(hours="many"), ignore="hours") == expected).all()
    assert (probabilities(run, hedgerow.load(new, like=run.data), ignore="hours") == expected).all()
    assert (probabilities(run, new) != expected).any()


def baskets(seed, count=200):
    random = np.random.default_rng(seed)
    items = [";".join(map(str, random.choice(60, 3, replace=False))) for _ in range(count)]
    return pd.DataFrame({"items": items, "kind": random.choice(["x", "y"], count)})


@pytest.fixture
def keyless():
    return hedgerow.train(hedgerow.load(baskets(0), members="items", member_separator=";", label="kind"), **QUICK)


def test_trained_rows_without_a_key_are_left_out_in_any_order(keyless):
    shuffled = baskets(0).sample(frac=1, random_state=0)
    assert keyless.evaluate(shuffled) == pytest.approx(keyless.evaluate(baskets(0)))
    assert keyless.evaluate(shuffled).count == 30
    assert keyless.evaluate(pd.concat([baskets(0), baskets(1, 50)]).sample(frac=1, random_state=0)).count == 80
    assert keyless.evaluate(shuffled[:60]).count == (keyless.split[shuffled.index[:60]] == 2).sum()
    assert keyless.append(shuffled)["hyperedges"] == 0


def test_lists_that_recur_by_chance_are_new():
    def few_kinds(seed):
        return baskets(seed).assign(
            items=[f"a{a};b{b}" for a, b in np.random.default_rng(seed).integers(12, size=(200, 2))]
        )

    run = hedgerow.train(hedgerow.load(few_kinds(0), members="items", member_separator=";", label="kind"), **QUICK)
    assert run.evaluate(few_kinds(1)).count == 200
    assert run.append(few_kinds(1))["hyperedges"] == 200


def test_numbered_nodes_are_known_whatever_the_order_of_the_index():
    random = np.random.default_rng(0)
    index = np.stack([np.arange(300) % 100, random.integers(40, size=300)])
    given = {"node_features": random.normal(size=(100, 4)), "node_label": random.choice(["x", "y"], 100)}
    run = hedgerow.train(hedgerow.load(index, **given), **QUICK)
    assert run.evaluate(index[:, ::-1], **given) == pytest.approx(run.metrics["test"])


@pytest.mark.parametrize("labelled", [False, True])
def test_shuffling_new_rows_changes_no_prediction(run, keyless, labelled):
    for trained, new in ((run, week(1, 100)), (keyless, baskets(1, 40))):
        new = new if labelled else new.drop(columns=["role", "kind"], errors="ignore")
        order = np.random.default_rng(0).permutation(len(new))
        assert probabilities(trained, new.iloc[order]) == pytest.approx(probabilities(trained, new)[order], abs=1e-5)


def test_renaming_all_ids_changes_no_prediction_for_new_rows(run):
    def renamed(rows):
        return rows.assign(ticket=rows["ticket"].str[::-1], user="u" + rows["user"].str[::-1])[::-1]

    twin = hedgerow.train(
        hedgerow.load(
            renamed(week(0)).assign(split=np.array(hedgerow.SPLITS)[run.split][::-1]),
            categorical="desk",
            split_column="split",
            **COLUMNS,
        ),
        **QUICK,
    )
    twin.network.load_state_dict(run.network.state_dict())
    twin._fitted.blend.restore(run._fitted.blend.state())
    new = week(1, 100).drop(columns="role")
    odds = [np.log(x[:, 1:] / x[:, :1]) for x in (probabilities(run, new), probabilities(twin, renamed(new))[::-1])]
    uncalibrated = [x / np.abs(x).mean() for x in odds]
    assert uncalibrated[0] == pytest.approx(uncalibrated[1], abs=1e-3)


def test_a_labelled_row_is_answered_alike_whichever_of_its_hyperedge_are_given(run):
    rows = week(0)[:4]
    assert probabilities(run, rows[:1]) == pytest.approx(probabilities(run, rows)[:1], abs=1e-6)


def test_replaced_labels_are_counted_by_predict_too(run, caplog):
    run.predict(week(0)[:4].assign(role=["r0", "r1", "r2", "r0"]))
    differing = (week(0)["role"][:4] != ["r0", "r1", "r2", "r0"]).sum()
    assert f"Replaced {differing} labels" in caplog.text


def test_the_report_draws_the_predictions_of_predict(run):
    expected = run.predict()[:4]
    texts = [text.get_text() for text in hedgerow.figures.neighbourhood(run, "T0").axes[0].texts]
    assert all(f"{row.prediction} ({row.probability:.0%})" in texts for row in expected.itertuples())
    some = run.predict_items(np.flatnonzero(run.split == 0)[:3])
    assert some["probability"].tolist() == run.predict()["probability"][some.index].tolist()


def test_verbatim_writes_ids_that_a_program_can_join(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hedgerow.train(hedgerow.load(week(0), **COLUMNS), out="run", **QUICK)
    week(1, 100)[:1].assign(user="=A1").to_csv("next.csv", index=False)
    assert ",'=A1," in cli("predict run next.csv").stdout
    assert ",=A1," in cli("predict run next.csv --verbatim").stdout


def test_a_run_as_data_is_its_whole_history_and_all_its_labels_are_used(tmp_path):
    first = week(0)
    parts = np.where(pd.factorize(first["ticket"])[0] % 4, "train", "test")
    data = hedgerow.load(first.assign(part=parts), categorical="desk", split_column="part", **COLUMNS)
    run = hedgerow.train(data, out=tmp_path / "run", **QUICK)
    assert hedgerow.train(tmp_path / "run", **QUICK).split.tolist() == run.split.tolist()
    later = week(1, 100)
    run.append(later.assign(role=later["role"].replace("r0", "newcomer")))
    again = hedgerow.train(tmp_path / "run", **QUICK)
    assert len(again.split) == len(first) + len(later)
    assert (again.split >= 0).all()
    assert "newcomer" in again.task.state["classes"]
