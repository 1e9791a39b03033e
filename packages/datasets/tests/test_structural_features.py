import itertools
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hedgerow
from hedgerow import FitContext, HedgerowError, Hypergraph, Table
from hedgerow_datasets import centralities, to_scipy, within_order

hyperedge_lists = st.lists(st.lists(st.integers(0, 9), max_size=5), min_size=1, max_size=12)


def build(groups, nodes=10):
    hyperedges = [e for e, members in enumerate(groups) for _ in members]
    return Hypergraph(hyperedges, list(itertools.chain(*groups)), nodes=Table(nodes), hyperedges=Table(len(groups)))


def fitted(name, store, seed=0, **settings):
    transform = hedgerow.find("transforms", name)(**settings)
    transform.fit(store, FitContext("node", np.zeros(store.count("node"), np.int8), seed))
    restored = hedgerow.find("transforms", name)(**settings)
    restored.state = transform.state
    return restored


def power_iteration(step):
    x = np.full(10, 0.1)
    for _ in range(100):
        previous, x = x, step(x)
        if np.abs(x - previous).sum() < 1e-5:
            break
    return x


def coreness(groups):
    result = np.zeros(10)
    for k in itertools.count(1):
        standing = groups
        while standing != (left := [g for g in standing if all(sum(h.count(v) for h in standing) >= k for v in g)]):
            standing = left
        if not any(standing):
            return result
        result[list(itertools.chain(*standing))] = k


@given(hyperedge_lists, st.sampled_from(["weighted", "unweighted"]))
def test_centralities_follow_their_definitions(groups, kind):
    incidence = to_scipy(build(groups)).toarray()
    weights = incidence @ incidence.T * (1 - np.eye(10))
    adjacency = np.eye(10) + (weights if kind == "weighted" else weights > 0)
    moves = np.array([row / row.sum() if row.any() else np.full(10, 0.1) for row in weights])
    expected = [
        incidence.sum(axis=1),
        power_iteration(lambda x: adjacency @ x / np.linalg.norm(adjacency @ x)),
        power_iteration(lambda x: 0.85 * x @ moves + 0.015),
        coreness(groups),
    ]
    np.testing.assert_allclose(centralities(build(groups), kind).T, expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["stack-biology", "email-eu"])
def test_centralities_agree_with_the_published_files(real_data, name):
    store = hedgerow.load(real_data(name))
    for values, file in zip(
        centralities(store, "unweighted").T, ["degree", "eigenvec", "pagerank", "kcore"], strict=True
    ):
        published = dict(np.loadtxt(real_data(name) / f"{file}_nodecentrality_0.txt", skiprows=1))
        np.testing.assert_allclose(values, [published[int(node)] for node in store.ids("node")["node"]], rtol=1e-9)


def test_only_the_unweighted_eigenvector_lists_pairs():
    huge = build([range(100_000)], 100_000)
    assert (hedgerow.find("transforms", "within-order")().features(huge)["incidence"] == np.float32(1e-5)).all()
    with pytest.raises(HedgerowError, match="Set eigenvector to 'weighted'"):
        centralities(huge, "unweighted")


def test_large_results_are_cached_by_content(cache, monkeypatch):
    monkeypatch.setattr("hedgerow_datasets._cache._INCIDENCES_WORTH_CACHING", 0)
    results = [centralities(build(groups)) for groups in ([[0, 1]], [[0, 1]], [[0, 2]])]
    assert len(list((cache / "features").iterdir())) == 2
    assert [result[2, 0] for result in results] == [0, 0, 1]


def test_a_cache_that_cannot_be_written_is_only_a_warning(cache, monkeypatch, caplog):
    monkeypatch.setattr("hedgerow_datasets._cache._INCIDENCES_WORTH_CACHING", 0)
    cache.touch()
    assert centralities(build([[0, 1]]))[0, 0] == 1
    assert "HEDGEROW_CACHE" in caplog.text


def test_a_cache_without_room_is_only_a_warning(cache, monkeypatch, caplog):
    monkeypatch.setattr("hedgerow_datasets._cache._INCIDENCES_WORTH_CACHING", 0)
    usage = shutil.disk_usage(".")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert centralities(build([[0, 1]]))[0, 0] == 1
    assert "Caching centralities needs" in caplog.text
    assert not cache.exists()


def test_ranks_are_cached_narrow_and_a_broken_entry_is_replaced(cache, monkeypatch):
    monkeypatch.setattr("hedgerow_datasets._cache._INCIDENCES_WORTH_CACHING", 0)
    graph, transform = build([[0, 1, 2], [1, 2], [2]]), hedgerow.find("transforms", "within-order")()
    expected = transform.features(graph)["incidence"]
    (entry,) = (cache / "features").glob("within-order-*")
    entry.write_bytes(entry.read_bytes()[:-1])
    np.testing.assert_array_equal(transform.features(graph)["incidence"], expected)
    assert np.load(entry).dtype == np.uint8
    monkeypatch.setattr("hedgerow_datasets._transforms.within_order.centralities", None)
    np.testing.assert_array_equal(transform.features(graph)["incidence"], expected)


@pytest.mark.parametrize("name", ["sizes", "centralities", "within-order"])
def test_lookups_in_a_chunked_store_give_the_features_in_memory(tmp_path, monkeypatch, name):
    random = np.random.default_rng(0)
    graph = build([random.integers(0, 60, size).tolist() for size in [*random.integers(0, 5, 80), 300, 0]], 64)
    transform = hedgerow.find("transforms", name)()
    ((level, expected),) = transform.features(graph).items()
    hedgerow.save(graph, tmp_path / "store.h5")
    monkeypatch.setattr("hedgerow._data.chunks.ROWS_PER_CHUNK", 7)
    look_up = transform.lookups(hedgerow.load(tmp_path / "store.h5"))[level]
    for rows in (random.permutation(len(expected)).astype(np.int32), np.array([3, 3]), np.arange(0)):
        np.testing.assert_array_equal(look_up(rows), expected[rows], strict=True)


@pytest.mark.parametrize("nodes", [0, 3])
@pytest.mark.parametrize("name", ["sizes", "centralities", "within-order"])
def test_a_hypergraph_without_incidences_has_features(name, nodes):
    graph = build([[]], nodes)
    ((level, features),) = hedgerow.find("transforms", name)().features(graph).items()
    assert features.shape == (graph.count(level), 4)


def test_narrow_indices_do_not_overflow():
    class Narrow(Hypergraph):
        def index(self, side):
            return super().index(side).astype(np.int32)

        def grouping(self, side):
            return hedgerow.Grouping(*(part.astype(np.int32) for part in super().grouping(side)))

    pairs = np.random.default_rng(0).integers(0, 70_000, (2, 150_000))
    transform = hedgerow.find("transforms", "within-order")()
    np.testing.assert_array_equal(*(transform.features(kind(*pairs))["incidence"] for kind in (Narrow, Hypergraph)))


def test_within_order_gives_dense_ranks_and_ties_rounding():
    values = np.array([5, 2, 5 + 1e-14, 9])
    ranks = within_order(build([[0, 1, 2, 3], [], [3], [2, 0]], 4), values)
    assert ranks.tolist() == [0.5, 0.25, 0.5, 0.75, 1, 0.5, 0.5]


@given(hyperedge_lists, st.integers(0, 100))
def test_order_blind(groups, seed):
    random, graph = np.random.default_rng(seed), build(groups)
    nodes, hyperedges, rows = (random.permutation(graph.count(level)) for level in hedgerow.LEVELS)
    shuffled = Hypergraph(
        hyperedges[graph.index("hyperedge")[rows]],
        nodes[graph.index("node")[rows]],
        nodes=graph.nodes,
        hyperedges=graph.hyperedges,
    )
    by_node, by_incidence = fitted("centralities", graph), fitted("within-order", graph)
    np.testing.assert_allclose(by_node.features(shuffled)["node"][nodes], by_node.features(graph)["node"], rtol=1e-6)
    np.testing.assert_array_equal(
        by_incidence.features(shuffled)["incidence"], by_incidence.features(graph)["incidence"][rows]
    )


def test_label_noise_follows_the_seed_and_the_id():
    ids = np.arange(400).astype(str)
    graph = Hypergraph([], [], nodes=Table(400, ids={"node": ids}, labels=np.arange(400) % 2))
    features = fitted("label-noise", graph, sigma=0.5).features(graph)["node"]
    noise = features - np.eye(100)[np.arange(400) % 2]
    assert abs(noise[:, :2].mean()) < 0.06
    assert noise.std() == pytest.approx(0.5, abs=0.01)
    assert np.abs(np.corrcoef(noise.T) - np.eye(100)).max() < 0.25
    backwards = Hypergraph([], [], nodes=Table(400, ids={"node": ids[::-1]}))
    np.testing.assert_array_equal(fitted("label-noise", graph, sigma=0.5).features(backwards)["node"], features[::-1])
    assert not np.allclose(fitted("label-noise", graph, seed=1, sigma=0.5).features(graph)["node"], features)


class TestRandomWalk:
    @pytest.fixture(autouse=True)
    def _needs_the_extra(self):
        pytest.importorskip("gensim")

    def test_steps_follow_the_second_order_law(self):
        from hedgerow_datasets._transforms._walks import random_walks

        groups = [[0, 1, 2], [1, 3], [0, 3], [1, 4], [0, 1], [1], [5]]
        walks = random_walks(build(groups, 7), 30_000, 3, seed=0)
        degree = np.bincount(list(itertools.chain(*groups)))
        weights = np.array([sum(1 / len(g) for g in groups if {1, x} <= set(g)) * (x != 1) for x in range(5)])
        weights /= np.sqrt(degree[:5])
        first, later = walks[walks[:, 0] == 1, 1], walks[(walks[:, :2] == [0, 1]).all(axis=1), 2]
        for steps, law in [(first, weights), (later, weights * [0.5, 0, 0.5, 1, 4])]:
            np.testing.assert_allclose(np.bincount(steps, minlength=5) / len(steps), law / law.sum(), atol=0.015)
        lonely = walks[walks[:, 0] >= 5]
        assert (lonely == lonely[:, :1]).all()

    def test_vectors_are_repeatable_and_serve_unseen_nodes(self, monkeypatch, tmp_path):
        groups = [[f"{side}{i}", f"{side}{(i + 1) % 8}", f"{side}0"] for side in "ab" for i in range(8)]
        graph = hedgerow.load(groups)
        transform = fitted("random-walk", graph)
        vectors = transform.features(graph)["node"]
        assert vectors.shape == (16, 44)
        np.testing.assert_allclose(vectors.std(axis=0), 1, rtol=1e-4)
        similarity = vectors @ vectors.T
        assert similarity[:8, :8].mean() > 0 > similarity[:8, 8:].mean()
        monkeypatch.setenv("HEDGEROW_CACHE", str(tmp_path / "another"))
        np.testing.assert_array_equal(fitted("random-walk", graph, seed=5).features(graph)["node"], vectors)
        new = transform.features(hedgerow.load([["new", "a1", "a0"], ["alone"]]))["node"]
        np.testing.assert_allclose(new, [vectors[:2].mean(axis=0), vectors[1], vectors[0], np.zeros(44)], atol=1e-6)
