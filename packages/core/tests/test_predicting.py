import numpy as np
import pytest

import hedgerow
from hedgerow import Categorical, HedgerowError, Hypergraph, NewData, Table


def join(history, new, known_hyperedges=None):
    return NewData(new, (), known_hyperedges).joined_to(history)[1:]


def table(*rows, **columns):
    """Rows of (team, person, label)."""
    teams, people, labels = zip(*rows, strict=True)
    (team_ids, hyperedge), (person_ids, node) = (np.unique(ids, return_inverse=True) for ids in (teams, people))
    return Hypergraph(
        hyperedge,
        node,
        hyperedges=Table(len(team_ids), ids={"team": team_ids.tolist()}),
        nodes=Table(len(person_ids), ids={"person": person_ids.tolist()}),
        incidences=Table(len(rows), labels=labels, columns=columns),
    )


@pytest.fixture
def run(planted):
    data = planted("incidence", signal=0).replace("node", features=None)
    return hedgerow.train(data, model="toy", transforms=("sizes", "known-labels"))


def test_join_matches_known_rows_and_adds_the_rest():
    old = table(("e1", "a", "x"), ("e1", "b", "y"), hours=np.array([1.0, 2.0]), tag=Categorical.of(["p", "q"]))
    rows = ("e2", "a", None), ("e1", "b", None), ("e1", "b", "z"), ("e1", "c", "x"), ("e1", "a", "w")
    joined, place = join(old, table(*rows, hours=np.array([3, np.nan, 4, 5, 6])))
    assert place["incidence"].tolist() == [2, 1, 3, 4, 0]
    assert joined.ids("incidence")["team"].tolist() == ["e1", "e1", "e2", "e1", "e1"]
    assert joined.ids("incidence")["person"].tolist() == ["a", "b", "a", "b", "c"]
    assert joined.incidences.labels.texts().tolist() == ["w", "y", None, "z", "x"]
    assert joined.incidences.columns["hours"].tolist() == [6, 2, 3, 4, 5]
    assert joined.incidences.columns["tag"].texts().tolist() == ["p", "q", None, None, None]


def test_items_without_ids_are_never_taken_for_old_ones():
    joined, _ = join(Hypergraph([0, 0], [0, 1]), Hypergraph([0], [0]))
    assert (joined.hyperedge_index.tolist(), joined.node_index.tolist()) == ([0, 0, 1], [0, 1, 2])
    assert len(set(joined.ids("node")["node"])) == 3


def test_predictions_of_the_training_data_give_its_test_score(run):
    frame = run.predict()
    assert list(frame) == ["team", "person", "prediction", "probability", "split"]
    right = frame["prediction"] == run.data.incidences.labels.texts()
    assert right[frame["split"] == "test"].mean() == run.metrics["test"]["micro_f1"]


def test_known_nodes_keep_their_history_and_unseen_ones_work(run):
    frame = run.predict(table(("new", "p1", None), ("other", "p2", None), ("new", "stranger", None)))
    assert frame["person"].tolist() == ["p1", "p2", "stranger"]
    assert frame["prediction"].tolist() == ["south", "north", "south"]
    assert "split" not in frame


def test_appended_labels_inform_later_predictions(run):
    week = table(*[(f"w{i}", person, "south") for i in range(4) for person in "abcd"])
    question = table(*[("next", person, None) for person in "abcd"])
    before = run.predict(question, all_probabilities=True)["probability[south]"]
    assert run.append(week) == {"nodes": 4, "hyperedges": 4, "incidences": 16, "labels": 16}
    assert set(run.append(week).values()) == {0}
    assert run.predict(question, all_probabilities=True)["probability[south]"].min() > max(0.9, before.max())


def test_top_k_and_unlabelled_only(run):
    frame = run.predict(table(("new", "p1", "south"), ("new", "p3", None)), top_k=5, unlabelled_only=True)
    (row,) = frame.to_dict("records")
    assert (row["person"], row["prediction"], row["prediction_2"]) == ("p3", "south", "north")
    assert row["probability"] + row["probability_2"] == pytest.approx(1)


def test_evaluate_hides_the_labels_that_it_scores(run):
    strangers = [
        (f"w{i}{kind}", kind + person, kind) for i in range(5) for person in "abcd" for kind in ("north", "south")
    ]
    assert run.evaluate(table(*strangers))["micro_f1"] == 0.5
    assert run.evaluate(table(("a", "p1", "south"), ("b", "p2", "north")))["micro_f1"] == 1
    with pytest.raises(HedgerowError, match="no incidence labels"):
        run.evaluate(table(("a", "p1", None)))


@pytest.mark.parametrize(("level", "ids"), [("node", ["person"]), ("hyperedge", ["team"]), (None, ["team", "person"])])
def test_embeds_at_any_level(run, level, ids):
    frame = run.embed(level=level)
    assert list(frame) == [*ids, *(f"embedding_{i}" for i in range(16)), *["split"] * (level != "node")]
    assert len(frame) == run.data.count(level or "incidence")


def test_new_nodes_need_the_features_that_the_run_was_trained_on(planted):
    run = hedgerow.train(planted("incidence"), model="toy", epochs=1)
    assert len(run.predict(table(("new", "p1", None)))) == 1
    with pytest.raises(HedgerowError, match="--node-features"):
        run.predict(table(("new", "stranger", None)))


def test_a_tied_model_refuses_new_items(run):
    run.network.model.tied = True
    with pytest.raises(HedgerowError, match="tied to the hypergraph"):
        run.predict(table(("new", "p1", None)))


def test_evaluate_leaves_out_what_the_run_learned_from(planted, caplog):
    data = planted("node").replace("node", labels=np.random.default_rng(0).choice(["x", "y"], 120))
    run = hedgerow.train(data, model="toy")
    assert run.evaluate(data) == run.metrics["test"]
    assert "Left out 102 labelled nodes" in caplog.text
    with pytest.raises(HedgerowError, match="trained or validated on all"):
        run.evaluate(data.replace("node", labels=np.where(run.split == 2, None, "x")))


def test_a_table_without_keys_is_recognised_when_it_comes_again(planted):
    def weeks(*seeds):
        nodes = np.concatenate([planted("node", hyperedges=20, seed=seed).node_index for seed in seeds])
        return Hypergraph(np.arange(len(nodes)) // 4, nodes, nodes=planted("node").nodes)

    def rows(history, new):
        return join(history, new)[1]["hyperedge"].tolist()

    history, _ = join(weeks(1), weeks(2))
    assert rows(history, weeks(2)) == list(range(20, 40))
    assert rows(history, weeks(1, 2, 3)) == list(range(60))
    assert rows(history, weeks(3)) == list(range(40, 60))
    one_basket_again = Hypergraph([0] * 4, history.node_index[:4], nodes=history.nodes)
    assert rows(history, one_basket_again) == [40]


def test_replaced_labels_and_strange_classes_are_reported(run, caplog):
    run.append(table(("new", "a", "south"), ("new", "b", "south")))
    assert not caplog.text
    assert run.append(table(("new", "a", "SOUTH"), ("new", "b", "south")))["labels"] == 0
    assert "Replaced 1 labels" in caplog.text
    assert "such as 'SOUTH'" in caplog.text


def test_unlabelled_only_knows_the_historys_labels(run):
    run.append(table(("new", "a", "south")))
    assert run.predict(table(("new", "a", None), ("new", "b", None)), unlabelled_only=True)["person"].tolist() == ["b"]


def test_outputs_that_overflow_are_no_prediction(planted):
    data = planted("node")
    run = hedgerow.train(data, model="toy", epochs=1)
    run.network.head.weight.data *= 1e10
    with pytest.raises(HedgerowError, match="not finite"):
        run.predict(data.replace("node", features=np.full((120, 2), 3e38)))


def test_a_warning_of_another_unit_names_the_whole_range_of_a_long_history(caplog):
    def hours(values):
        return Hypergraph(
            np.arange(len(values)), np.zeros(len(values), int), incidences=Table(len(values), columns={"hours": values})
        )

    old = np.ones(40_000)
    old[1:3] = 0, 9
    join(hours(old), hours(np.full(10, 600.0)), "new")
    assert "has seen 0 to 9" in caplog.text
