"""Rules on counts per hyperedge: which are found, and the labellings that keep them."""

import itertools
import logging

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError
from hedgerow._data import chunks
from hedgerow._data.store import Grouping
from hedgerow._tasks.counts.assigning import likeliest
from hedgerow._tasks.counts.confidence import confidences
from hedgerow._tasks.counts.finding import found_rules
from hedgerow._tasks.counts.rules import Bounds, Rule

ONE_OWNER = {"label": "owner", "least": 1, "most": 1, "from_size": 0}


def found(**counts):
    return list(map(str, found_rules(np.column_stack(list(counts.values())).astype(int), list(counts))))


def test_rules_are_found_but_not_what_follows_from_them():
    random = np.random.default_rng(0)
    size, ones = random.integers(1, 8, 600), np.ones(600)
    assert found(first=ones, last=size > 1, middle=(size - 2).clip(0)) == [
        "exactly 1 'first'",
        "exactly 1 'last' (or fewer, with under 2 members)",
    ]
    assert found(starter=11 * ones, substitute=size) == ["exactly 11 'starter'"]
    author = random.random(600) < 0.6
    assert found(author=author, reader=size + 1 - author) == ["at most 1 'author'"]
    assert found(sender=ones + (np.arange(600) < 6), to=size) == ["exactly 1 'sender'"]


@pytest.mark.parametrize("hyperedges", [0, 10, 60, 5000])
def test_labels_drawn_at_random_keep_no_rule(hyperedges):
    random = np.random.default_rng(1)
    for shares in ([0.01, 0.29, 0.7], [0.3, 0.3, 0.4], [0.001, 0.009, 0.99]):
        for sizes in (random.geometric(0.2, hyperedges), np.full(hyperedges, 3)):
            assert found_rules(random.multinomial(sizes, shares), list("abc")) == []


def test_a_rule_needs_many_hyperedges_and_few_exceptions():
    assert found(sender=np.ones(10), to=np.full(10, 4)) == []
    assert found(sender=np.tile([1] * 8 + [0, 2], 50), to=3 + np.arange(500) % 7) == ["at most 2 'sender'"]


@pytest.mark.parametrize(
    "rules",
    [
        [],
        [Rule("a", 1, 1)],
        [Rule("a", 1, 1), Rule("b", 1, 1, from_size=3)],
        [Rule("a", 2), Rule("c", 0, 1)],
        [Rule("a", 0, 1), Rule("b", 1, 2), Rule("c", 0, 1)],
        [Rule("b", 0, 0)],
    ],
)
def test_the_labelling_and_its_probability_are_those_of_trying_all(rules):
    random, classes = np.random.default_rng(2), list("abc")
    sizes = random.integers(1, 6, 40)
    store = hedgerow.Hypergraph(np.arange(40).repeat(sizes), np.arange(sizes.sum()))
    members, bounds = store.grouping("hyperedge"), Bounds.of(rules, classes, sizes)
    shares = random.dirichlet([0.5] * 3, sizes.sum())
    known = np.where(random.random(len(shares)) < 0.2, random.integers(3, size=len(shares)), -1)
    chosen, is_possible = likeliest(store, members, np.log(shares), known, bounds)
    shares[known >= 0] = np.eye(3)[known[known >= 0]]
    confidence = confidences(members, shares, chosen, rules, classes)
    for place, rows in enumerate(np.split(members.order, members.offsets[1:-1])):
        every = np.array(list(itertools.product(range(3), repeat=len(rows))))
        counts = np.eye(3)[every].sum(1)
        is_allowed = ((bounds.least[place] <= counts) & (counts <= bounds.most[place])).all(1)
        chances = shares[rows, every].prod(1) * is_allowed
        assert is_possible[place] == chances.any()
        if chances.any():
            assert chosen[rows].tolist() == every[chances.argmax()].tolist()
            assert confidence[place] == pytest.approx(chances.max() / chances.sum())
        else:
            assert chosen[rows].tolist() == shares[rows].argmax(1).tolist()


def test_ties_go_by_id_and_not_by_row_or_rounding():
    random, winners = np.random.default_rng(3), set()
    bounds = Bounds.of([Rule("a", 1, 1), Rule("b", 1, 1)], list("abc"), np.array([2000]))
    for _ in range(5):
        names = random.permutation(2000).astype(str)
        store = hedgerow.Hypergraph([0] * 2000, range(2000), nodes=hedgerow.Table(2000, ids={"id": names}))
        members = Grouping(np.arange(2000), np.array([0, 2000]))
        chosen, _ = likeliest(store, members, random.normal(0, 1e-6, (2000, 3)), np.full(2000, -1), bounds)
        winners.add((*names[chosen == 0], *names[chosen == 1]))
    assert [len(pair) for pair in winners] == [2]


def tickets(ticket, node, labels=None, hint=None):
    names, hyperedge = np.unique(ticket, return_inverse=True)
    people, member = np.unique(node, return_inverse=True)
    hint = np.zeros(len(node)) if hint is None else hint
    return hedgerow.Hypergraph(
        hyperedge,
        member,
        nodes=hedgerow.Table(len(people), ids={"person": [f"p{v}" for v in people]}),
        hyperedges=hedgerow.Table(len(names), ids={"ticket": names}),
        incidences=hedgerow.Table(len(node), labels=labels, features=hint[:, None]),
    )


@pytest.fixture
def desk():
    """Tickets of five with one owner each, at whom a noisy feature hints."""
    random = np.random.default_rng(4)
    is_owner = np.arange(1000) % 5 == 0
    node = np.concatenate([random.choice(80, 5, replace=False) for _ in range(200)])
    ticket = np.repeat([f"t{number:03}" for number in range(200)], 5)
    return tickets(ticket, node, np.where(is_owner, "owner", "watcher"), 1.5 * is_owner + random.normal(size=1000))


def trained(data, **settings):
    return hedgerow.train(data, model="toy", epochs=10, shares=(0.5, 0.1, 0.4), settings=settings)


def owners(table):
    return (table.prediction == "owner").groupby(table.ticket).sum()


def test_a_run_finds_its_rule_keeps_it_and_scores_whole_hyperedges(desk, caplog):
    with caplog.at_level(logging.INFO, "hedgerow"):
        run = trained(desk)
    assert "exactly 1 'owner'. It holds in 100 of 100" in caplog.text
    assert run.metrics["rules"] == [ONE_OWNER]
    tables = {"plain": run.predict(), "consistent": run.predict(consistent=True)}
    assert (owners(tables["consistent"]) == 1).all()
    assert (tables["consistent"].known == (run.split == 0)).all()
    is_right = {name: table.prediction == desk.incidences.labels.texts() for name, table in tables.items()}
    shares = {name: x[run.split == 2].groupby(tables[name].ticket).all().mean() for name, x in is_right.items()}
    assert run.metrics["wholly_right"]["test"] == pytest.approx({"hyperedges": 80, **shares})
    assert shares["consistent"] > shares["plain"]
    assert run.evaluate(desk).wholly_right == run.scores().wholly_right
    assert run.scores().lines()[-1] == (
        f"wholly right hyperedges {shares['plain']:.4f} plain, {shares['consistent']:.4f} consistent (of 80)"
    )


def test_held_out_labels_shape_neither_rules_nor_their_own_answers(desk):
    run = trained(desk)
    other = trained(desk.replace("incidence", labels=np.where(run.split == 2, "owner", desk.incidences.labels.texts())))
    assert other.metrics["rules"] == [ONE_OWNER]
    pd.testing.assert_frame_equal(other.predict(consistent=True), run.predict(consistent=True))


def test_known_labels_are_kept_and_a_hopeless_hyperedge_is_flagged(desk, caplog):
    run = trained(desk)
    ticket = ["a"] * 3 + ["b"] * 3 + ["c"] * 2 + ["t000"]
    labels = ["owner", None, None, "owner", "owner", None, "guest", None, None]
    new = tickets(ticket, [1, 2, 3, 1, 2, 3, 1, 2, 99], labels, np.array([0, 9, 9, 0, 0, 0, 0, -9, 9.0]))
    table = run.predict(new, consistent=True, all_probabilities=True)
    expected = ["owner", "watcher", "watcher", "owner", "owner", run.predict(new).prediction[5], "guest", "owner"]
    assert table.prediction.tolist() == [*expected, "watcher"]
    assert table.consistent.tolist() == [name != "b" for name in ticket]
    assert table.known.tolist() == table["probability[owner]"].isna().tolist() == [bool(x) for x in labels]
    assert table.hyperedge_probability.tolist() == pytest.approx([1] * 3 + [np.nan] * 3 + [1] * 3, nan_ok=True)
    assert table.probability[[0, 7]].tolist() == [1, table["probability[owner]"][7]]
    assert "1 of 4 hyperedges cannot keep the rules" in caplog.text
    blanks = run.predict(new, consistent=True, all_probabilities=True, unlabelled_only=True)
    pd.testing.assert_frame_equal(blanks, table[~table.known].reset_index(drop=True))
    assert run.predict(consistent=True, unlabelled_only=True).empty


def test_blanks_in_the_training_data_respect_the_held_out_labels_beside_them(desk):
    labels = desk.incidences.labels.texts()
    is_blank = (np.arange(1000) % 5 < 2) & (np.arange(1000) % 15 < 7) & (np.arange(1000) % 15 != 5)
    run = trained(desk.replace("incidence", labels=np.where(is_blank, None, labels)), **{"task.rules": "owner=1"})
    table = run.predict(consistent=True)
    assert (owners(table) == 1).all()
    assert (table.prediction[6::15] == "watcher").all()
    assert (table.hyperedge_probability[6::15] == 1).all()


def test_the_confidence_of_an_overconfident_model_is_calibrated(desk):
    run = trained(desk)
    query, outputs = run.answers("test")
    members = desk.incidences_of("hyperedge", np.unique(desk.hyperedge_index[query.items]))
    outputs = 6 * outputs / run.task.state["temperature"]
    run.task.state |= {"temperature": 3.0}
    run.task.calibrate_whole(hedgerow.Answers(query, outputs), run._data)
    _, confidence = run.task.labelling(run._data, desk, members, outputs, np.zeros(len(outputs), bool))
    assert confidence.mean() == pytest.approx(run.scores().wholly_right["consistent"], abs=0.08)


def test_chunks_give_the_same_table(desk, shuffle, monkeypatch):
    run = trained(shuffle(desk)[0])
    whole = run.predict(consistent=True)
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", 64)
    pieces = list(run.predict_in_chunks(consistent=True))
    assert len(pieces) > 10
    pd.testing.assert_frame_equal(pd.concat(pieces, ignore_index=True), whole, atol=1e-4)


def test_a_run_saved_without_rules_finds_them_when_asked(desk):
    run = trained(desk)
    del run.task.state["rules"]
    assert (owners(run.predict(consistent=True)) == 1).all()


def test_settings_state_and_drop_rules(desk):
    for settings in ({"task.rules": "owner=any"}, {"task.find_rules": False}):
        run = trained(desk, **settings)
        assert (run.metrics["rules"], list(run.scores().wholly_right)) == ([], ["hyperedges", "plain"])
    run = trained(desk, **{"task.rules": "owner>=2, owner<=3"})
    table = run.predict(consistent=True)
    assert owners(table[table.split == "test"]).between(2, 3).all()
    assert (table.consistent == (table.split != "train")).all()


@pytest.mark.parametrize(
    ("rules", "message"),
    [("owner", "Write CLASS=1"), ("onwer=1", "'owner'"), ("owner=1,owner=2", "at least 2 and at most 1")],
)
def test_a_bad_rule_is_refused(desk, rules, message):
    with pytest.raises(HedgerowError, match=message):
        trained(desk, **{"task.rules": rules})


def test_other_tasks_and_top_k_are_refused(planted, desk):
    with pytest.raises(HedgerowError, match="the run's task is node-classification"):
        trained(planted("node")).predict(consistent=True)
    with pytest.raises(HedgerowError, match="in place of --top-k"):
        trained(desk).predict(consistent=True, top_k=2)
