import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hedgerow
from hedgerow import HedgerowError, Hypergraph, Table
from hedgerow._tasks.hyperedge_prediction import walks
from hedgerow._tasks.hyperedge_prediction.common_neighbours import common_neighbours
from hedgerow._tasks.hyperedge_prediction.member_sets import sets_of
from hedgerow._tasks.hyperedge_prediction.negatives import NegativeSampler
from hedgerow._tasks.hyperedge_prediction.network import CandidateNetwork
from hedgerow._tasks.hyperedge_prediction.overlap import overlap_features
from hedgerow._tasks.metrics import ranking_scores

TASK = {"task": "hyperedge-prediction", "model": "toy"}
SAMPLERS = "uniform", "sized", "motif", "clique"


def hypergraph(sets, split=None):
    """As a table would be read: its nodes are those that it lists, in order of appearance."""
    members = [f"n{member}" for members in sets for member in members]
    row = {name: row for row, name in enumerate(dict.fromkeys(members))}
    return Hypergraph(
        np.repeat(np.arange(len(sets)), list(map(len, sets))),
        [row[name] for name in members],
        nodes=Table(len(row), ids={"person": list(row)}),
        hyperedges=Table(len(sets), ids={"team": [f"t{e}" for e in range(len(sets))]}, split=split),
    )


def as_sets(matrix):
    return [frozenset(np.flatnonzero(row)) for row in matrix.toarray()]


def weights(run):
    return torch.cat([weight.flatten() for weight in run.network.state_dict().values()])


@pytest.fixture
def teams():
    """Sets of 3 to 5 within groups of 10."""
    random = np.random.default_rng(0)
    return [(e % 12 * 10 + random.choice(10, 3 + e % 3, replace=False)).tolist() for e in range(200)]


@pytest.fixture
def run(teams):
    return hedgerow.train(hypergraph(teams), **TASK, epochs=20)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8), st.lists(st.integers(0, 4), min_size=1, max_size=8))
def test_ranking_scores_equal_their_definitions(real, drawn):
    auroc = np.mean([(a > b) + (a == b) / 2 for a in real for b in drawn])
    precision = np.mean([sum(x >= a for x in real) / sum(x >= a for x in real + drawn) for a in real])
    scores = ranking_scores(torch.tensor(real + drawn).float(), torch.arange(len(real + drawn)) < len(real))
    assert scores == pytest.approx({"auroc": auroc, "average_precision": precision})


@pytest.mark.parametrize("method", SAMPLERS)
def test_negatives_keep_their_definitions_and_are_never_known(teams, method):
    known = sets_of(hypergraph([*teams, *itertools.combinations(range(200, 205), 2), [300, 301, 302]]))
    in_view, random = np.arange(known.shape[1]) % 3 > 0, np.random.default_rng(0)
    sampler = NegativeSampler(known, random.integers(2**63, size=known.shape[1], dtype=np.uint64))
    rows, negatives = sampler.draw(known, [method], in_view, random)
    real = as_sets(known)
    edges = {frozenset(pair) for members in real for pair in itertools.combinations(members, 2)}
    assert len(rows) > 190
    assert not set(real) & set(as_sets(negatives))
    for row, drawn in zip(rows, as_sets(negatives), strict=True):
        assert 2 <= len(drawn) <= 5 if method == "uniform" else len(drawn) == len(real[row])
        if method == "sized":
            assert in_view[list(drawn)].sum() == in_view[list(real[row])].sum()
        if method == "motif":
            links = [[a == b or {a, b} in edges for a in drawn] for b in drawn]
            assert np.linalg.matrix_power(links, len(drawn)).all()
        if method == "clique":
            assert len(drawn - real[row]) == 1
            assert all({a, b} in edges for a, b in itertools.combinations(drawn, 2))


@pytest.mark.parametrize("sparse", [False, True])
def test_overlap_features_equal_a_loop(teams, sparse):
    sets = sets_of(hypergraph([*teams[:40], [0, 0, 1, 11, 999], [2]]))
    x = np.random.default_rng(0).normal(size=(sets.shape[1], 3)).astype(np.float32)
    structure, expected = as_sets(sets[:30]), []

    def pair(a, b):
        shared, product = sum({a, b} <= s for s in structure), degree(a) * degree(b)
        cosine = x[a] @ x[b] / np.linalg.norm(x[a]) / np.linalg.norm(x[b])
        lift = (shared + 0.5) / (product / 30 + 0.5)
        return shared > 0, np.log1p(shared), shared and shared / product**0.5, np.log(lift), cosine

    def degree(a):
        return sum(a in s for s in structure)

    for members in as_sets(sets[30:]):
        for a in sorted(members):
            means = np.mean([pair(a, b) for b in members - {a}] or [[0] * 5], 0)
            expected.append([*means, np.log1p(degree(a)) / 2, degree(a) == 0])
    features = overlap_features(sets[30:], sets[:30], type(sets)(x) if sparse else x)
    np.testing.assert_allclose(features, expected, atol=1e-5)


@pytest.fixture
def sparse_groups():
    """Sets of 3 within 6 groups of 100, where most pairs never meet. A tenth of the members are strangers."""
    random = np.random.default_rng(0)
    members = np.arange(1_200)[:, None] % 6 * 100 + random.integers(100, size=(1_200, 3))
    return np.where(random.random(members.shape) < 0.1, random.integers(600, size=members.shape), members).tolist()


def test_walk_features_equal_powers_of_the_transition_matrix(monkeypatch):
    """With a probe for each node, nothing is left to chance."""
    monkeypatch.setattr(walks, "_probes", lambda structure: np.eye(structure.shape[1], dtype=np.float32))
    known = [*([e, e + 1, 3 * e % 21] for e in range(20)), [30, 31], [31, 32]]
    sets = sets_of(hypergraph([*known, [0, 5, 11], [1, 2, 30, 32], [3, 4, "new"], [7]]))
    structure, candidates = sets[: len(known)], sets[len(known) :]
    h = structure.toarray().astype(float)
    degree = h.sum(0).clip(min=1)
    step = (h / degree).T @ (h / h.sum(1, keepdims=True))
    is_linked = np.linalg.matrix_power(step, 30) > 0
    for column, length in enumerate((1, 3)):
        ends = np.linalg.matrix_power(step, length) - h.sum(0) @ np.linalg.matrix_power(step, length) / h.sum()
        ends /= np.sqrt(degree)
        unit = ends / np.linalg.norm(ends, axis=1, keepdims=True)
        cosines = unit @ unit.T * is_linked
        expected = [np.mean([cosines[a, b] for b in s - {a}] or [0]) for s in as_sets(candidates) for a in sorted(s)]
        np.testing.assert_allclose(walks.walk_features(candidates, structure, (1, 3))[:, column], expected, atol=1e-3)


def test_walk_features_ignore_the_order_of_rows_and_nodes_without_hyperedges(sparse_groups):
    sets, random = sets_of(hypergraph(sparse_groups)), np.random.default_rng(0)
    other = sets.copy()
    other.resize(1_200, sets.shape[1] + 5)
    other = other[:, random.permutation(other.shape[1])]
    features = (
        np.add.reduceat(walks.walk_features(x[800:], x[rows], walks.WALK_LENGTHS), x[800:].indptr[:-1])
        for x, rows in ((sets, np.arange(800)), (other, random.permutation(800)))
    )
    np.testing.assert_allclose(*features, atol=1e-3)


def test_walks_never_agree_across_components_of_one_shape():
    sets = sets_of(hypergraph([[0, 1], [2, 3], [4, 5, 6], [0, 2], [4, 5]]))
    np.testing.assert_allclose(walks.walk_features(sets[3:], sets[:3], (4,))[:, 0], [0, 0, 1, 1], atol=1e-3)


def test_walks_find_groups_whose_members_have_not_met(sparse_groups):
    run = hedgerow.train(hypergraph(sparse_groups), **TASK, epochs=40)
    query = run.answers("test").query
    by_neighbours = run.task.metrics(run.task.references(query)["common neighbours"][0], query.targets)
    assert by_neighbours["auroc"] + 0.08 < run.metrics["test"]["auroc"] < 0.97


def test_common_neighbours_equal_a_loop(teams):
    sets = sets_of(hypergraph([*teams[:40], [0, 1, 11, 999], [2]]))
    structure, expected = as_sets(sets[:30]), []
    for members in as_sets(sets[30:]):
        around = [nodes for a in members if (nodes := set().union(*(s for s in structure if a in s)))]
        pairs = [(len(a & b), len(a & b) / np.sqrt(len(a) * len(b))) for a, b in itertools.combinations(around, 2)]
        means = np.mean(pairs or [[0, 0]], axis=0)
        expected.append([*means, *-means])
    np.testing.assert_allclose(common_neighbours(sets[30:], sets[:30]).T, expected, atol=1e-5)


def test_too_many_pairs_are_refused(run):
    with pytest.raises(HedgerowError, match=r"task\.overlap=false"):
        run.predict(hypergraph([range(8_000)]))


def test_learns_which_sets_are_real(run):
    assert min(run.metrics["test"].values()) > 0.95
    frame = run.predict(hypergraph([[0, 1, 2, 3], [0, 11, 22, 33]]))
    assert frame[["team", "prediction"]].to_numpy().tolist() == [["t0", True], ["t1", False]]


@pytest.mark.parametrize(("nodes", "copies"), [(300, 1), (6_000, 1), (3_000, 3)], ids=["dense", "sparse", "copies"])
def test_stays_at_chance_on_a_random_hypergraph(nodes, copies):
    """The standard error is 0.015 or less. When sparse, many nodes are known from a held-out hyperedge alone."""
    random = np.random.default_rng(0)
    sets = [random.choice(nodes, 2 + e % 4, replace=False) for e in range(2_000)]
    data = hypergraph(sets * copies, split=np.r_[np.digitize(np.arange(2_000), [1_000, 1_200]).tolist() * copies])
    run = hedgerow.train(data, **TASK, epochs=20, validate_every=5)
    assert run.metrics["test"]["auroc"] == pytest.approx(0.5, abs=0.04)
    assert np.mean([row["loss"] for row in run.history[-5:]]) > 0.68


def test_no_scored_set_is_in_the_structure_that_scores_it(teams, monkeypatch):
    calls, score = [], CandidateNetwork.score

    def checked(network, batch, sets, by_node, features):
        def listed(groups, nodes):
            return {frozenset(nodes.index[groups.index == g].tolist()) for g in range(groups.count)}

        structure = listed(batch.real("hyperedge"), batch.real("node"))
        calls.append(structure & listed(sets, by_node))
        return score(network, batch, sets, by_node, features)

    monkeypatch.setattr(CandidateNetwork, "score", checked)
    data = hypergraph([*teams[:50], *([*members[::-1], members[0]] for members in teams[:50])])
    run = hedgerow.train(data, **TASK, epochs=3)
    assert set(run.predict()["split"]) == {"train", "valid", "test", "unused"}
    run.predict(data)
    run.evaluate(hypergraph(teams))
    assert len(calls) > 15
    assert not any(calls)


@pytest.mark.parametrize("part", [1, 2])
def test_a_held_out_hyperedge_changes_no_weight(teams, part):
    """Validation may steer the choice of an epoch, so there it is given no choice."""
    split = np.array([2, 1, 0, 0] * 50)
    settings = {
        "transforms": "sizes,node-identity",
        "task.negatives": SAMPLERS,
        "validate_every": 4 if part == 1 else 1,
    }
    changed = [[e, 500 + e, 7] if split[e] == part else members for e, members in enumerate(teams)]
    changed[2 - part] = teams[2]
    run, other = (hedgerow.train(hypergraph(s, split), **TASK, epochs=4, settings=settings) for s in (teams, changed))
    assert torch.equal(weights(run), weights(other))
    assert (run.metrics["valid"] == other.metrics["valid"]) == (part == 2)


def test_row_order_and_labels_change_nothing(planted, shuffle):
    data = planted("node")
    settings = {**TASK, "epochs": 3, "settings": {"task.negatives": SAMPLERS}}
    run, other = (hedgerow.train(x, **settings) for x in (data, shuffle(data.replace("node", labels=None))[0]))
    assert torch.equal(weights(run), weights(other))
    assert run.metrics["test"] == other.metrics["test"]


def test_a_score_depends_on_the_set_alone(run, teams):
    candidates = [[0, 1, 2, 3], [0, 1, 2, 50], teams[0], teams[1], [0, "new"], ["new", "newer"], [4]]
    together = run.predict(hypergraph(candidates))["probability"]
    alone = [run.predict(hypergraph([[*members[::-1], members[0]]]))["probability"][0] for members in candidates]
    assert together.tolist() == pytest.approx(alone, rel=1e-4)
    assert together.nunique() == len(candidates)


def test_appended_hyperedges_inform_later_scores(run, teams):
    history, new = (
        hypergraph([[1_000 + member for member in members] for members in teams[part]])
        for part in (slice(150), slice(150, None))
    )
    assert run.evaluate(new)["auroc"] == pytest.approx(0.5)
    assert run.append(history.replace("hyperedge", ids={}))["hyperedges"] == 150
    assert run.evaluate(new)["auroc"] > 0.9


def test_held_out_sets_are_the_test_hyperedges_and_as_many_others(run):
    def named(store, rows):
        return {frozenset(store.nodes.ids["person"][list(members)]) for members in as_sets(sets_of(store)[rows])}

    sets = run.held_out("test")
    is_real = sets.hyperedges.labels.texts() == "real"
    assert is_real.mean() == 0.5
    assert named(sets, np.flatnonzero(is_real)) == named(run.data, np.flatnonzero(run.split == 2))


@pytest.mark.parametrize(
    ("sets", "settings", "cause"),
    [
        ([[0], [1], [2], [0, 1]], {}, "at least two different training hyperedges"),
        (list(itertools.combinations(range(4), 2)), {"shares": (1, 0, 0)}, "finds no set"),
        ([[0, 1], [1, 2]], {"transforms": "known-labels"}, "reads no labels"),
        ([[0, 1], [1, 2]], {"task.negatives": "hard"}, "uniform.*sized.*motif.*clique"),
    ],
)
def test_what_cannot_be_trained_names_the_cause(sets, settings, cause):
    with pytest.raises(HedgerowError, match=cause):
        hedgerow.train(hypergraph(sets), **TASK, settings=settings)
