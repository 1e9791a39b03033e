"""Each of the default's inputs tells a linear model what no other does."""

import numpy as np
import pytest

import hedgerow
from hedgerow import Categorical, FitContext, Hypergraph, Table


def scores_with_and_without(transform, data, **settings):
    runs = [
        hedgerow.train(data, model="linear", transforms=["sizes", *names], **settings) for names in ([transform], [])
    ]
    return [run.metrics["test"][run.task.selection] for run in runs]


def test_label_counts_know_a_nodes_role_beside_each_partner():
    random = np.random.default_rng(0)
    pairs = np.array([random.choice(12, 2, replace=False) for _ in range(1500)])
    leads = np.triu(random.choice([-1, 1], (12, 12)), 1)
    labels = (leads - leads.T)[pairs, pairs[:, ::-1]].ravel()
    data = Hypergraph(np.arange(1500).repeat(2), pairs.ravel(), incidences=Table(3000, labels=labels))
    with_it, without = scores_with_and_without("label-counts", data)
    assert with_it > 0.99
    assert without < 0.75


def test_label_counts_know_how_a_party_voted_in_this_roll_call():
    random = np.random.default_rng(0)
    call, member = np.divmod(np.arange(60 * 40), 40)
    party = np.arange(40) % 2
    votes = random.integers(2, size=(60, 2))[call, party[member]]
    nodes = Table(40, columns={"party": Categorical.of(party)})
    data = Hypergraph(call, member, nodes=nodes, incidences=Table(len(call), labels=votes))
    with_it, without = scores_with_and_without("label-counts", data, split_within=1)
    assert with_it > 0.99
    assert without < 0.65


def ratings():
    random = np.random.default_rng(0)
    user, film = np.divmod(random.choice(100 * 80, 5000, replace=False), 80)
    tastes = (random.normal(size=(100, 2))[user] * random.normal(size=(80, 2))[film]).sum(1)
    return film, user, (tastes + 0.1 * random.normal(size=5000)).round(2)


def test_label_factors_find_tastes_that_biases_cannot():
    film, user, rating = ratings()
    data = Hypergraph(film, user, incidences=Table(5000, labels=rating))
    with_it, without = scores_with_and_without("label-factors", data, task="regression", split_within=1)
    assert with_it > 0.9
    assert without < 0.1


def test_label_factors_do_not_depend_on_the_order_or_the_numbering():
    import torch

    film, user, rating = ratings()

    def features(film, user, rating):
        transform = hedgerow.find("transforms", "label-factors")()
        transform.state = {"is_divided": True}
        labels, shown = torch.tensor(rating)[:, None], torch.ones(5000, 1)
        look_up = transform.lookups(Hypergraph(film, user), "incidence", lambda rows: (labels[rows], shown[rows]))
        return look_up["incidence"](np.arange(5000)).numpy()

    reversed_ = features(79 - film[::-1], 99 - user[::-1], rating[::-1].copy())
    np.testing.assert_allclose(reversed_[::-1], features(film, user, rating), atol=1e-4)


def groups(count=30, size=20):
    random = np.random.default_rng(0)
    members = [size * (number % count) + random.choice(size, 3, replace=False) for number in range(40 * count)]
    return np.arange(len(members)).repeat(3), np.concatenate(members), np.arange(count * size) // size


def test_spectral_features_place_many_groups_from_few_labels_and_new_nodes_among_them():
    hyperedge, node, group = groups()
    ids = {"node": [f"n{i}" for i in range(len(group))]}
    data = Hypergraph(hyperedge, node, nodes=Table(len(group), ids=ids, labels=group))
    run = hedgerow.train(data, model="linear", transforms=["spectral"], split="stratified", shares=(0.15, 0.1, 0.75))
    assert run.metrics["test"]["micro_f1"] > 0.95
    new = Hypergraph([0, 0, 0], [0, 1, 2], nodes=Table(3, ids={"node": ["new", "n140", "n141"]}))
    assert run.predict(new)["prediction"][0] == "7"


def spectral(hyperedge, node):
    data = Hypergraph(hyperedge, node, nodes=Table(600, ids={"id": np.arange(600).astype(str)}))
    transform = hedgerow.find("transforms", "spectral")()
    transform.fit(data, FitContext("node", np.zeros(600, np.int8), 0))
    return transform.features(data)["node"]


def test_spectral_features_ignore_the_order_of_rows_and_are_zeros_without_structure():
    hyperedge, node, _ = groups()
    np.testing.assert_allclose(
        spectral(hyperedge.max() - hyperedge[::-1], node[::-1]), spectral(hyperedge, node), atol=1e-3
    )
    assert not spectral(hyperedge, np.random.default_rng(0).permutation(node)).any()


@pytest.mark.parametrize("level", ["node", "hyperedge"])
def test_memberships_tell_who_belongs_to_what(level):
    random = np.random.default_rng(0)
    chosen = np.array([random.choice(20, 4, replace=False) for _ in range(500)])
    data = Hypergraph(np.arange(500).repeat(4), chosen.ravel(), hyperedges=Table(500, labels=(chosen < 3).any(1)))
    with_it, without = scores_with_and_without("memberships", data if level == "hyperedge" else data.dual())
    assert with_it > 0.95
    assert without < 0.75
