"""The rules under "The default preset" in docs/training.md."""

import numpy as np
import pytest
import scipy.sparse

import hedgerow

EVERY_LEVEL = pytest.mark.parametrize("level", hedgerow.LEVELS)
REGULARISERS = "input_dropout", "dropout", "averaging", "patience"


def pairs(count):
    """`count` hyperedges of two nodes each."""
    return hedgerow.Hypergraph(np.arange(2 * count) // 2, np.arange(2 * count))


def preset(data, level):
    return hedgerow.find("presets", "hmp:default")(data, level)


def regularisers(data, level):
    settings = preset(data, level)
    return tuple(settings.get(name, 0) for name in REGULARISERS)


def with_node_labels(features, labelled):
    count = features.shape[0]
    labels = np.where(np.arange(count) < labelled, "a", None)
    return pairs(count // 2).replace("node", features=features, labels=labels)


@pytest.mark.parametrize(("level", "layers"), [("incidence", 2), ("node", 3), ("hyperedge", 2)])
def test_a_run_gets_the_model_and_the_optimiser(level, layers):
    data = pairs(20)
    data = data.replace(level, labels=np.arange(data.count(level)) % 2)
    assert preset(data, level)["epochs"] == 150
    expected = {"model": "hmp", "heads": 4, "head_width": 16, "feed_forward": True, "layers": layers}
    expected |= {
        "optimizer": "muon",
        "lr": 0.015,
        "schedule": "cosine",
        "validate_every": 10,
        "blend": ("linear", "trees"),
    }
    settings = hedgerow.train(data, epochs=1, transforms=("sizes",)).settings
    assert {name: settings[name] for name in expected} == expected


@EVERY_LEVEL
@pytest.mark.parametrize(
    ("installed", "expected"),
    [({}, ("sizes", "known-labels")), ({"within-order": None}, ("sizes", "within-order", "known-labels"))],
)
def test_structure_and_known_labels_are_inputs(monkeypatch, level, installed, expected):
    monkeypatch.setattr(hedgerow, "plugins", lambda kind: {"random-walk": None, **installed})
    data = pairs(2).replace("node", features=np.ones((4, 1)))
    assert preset(data, level)["transforms"] == expected


@EVERY_LEVEL
@pytest.mark.parametrize("nodes", [{}, {"features": np.ones((4, 31))}, {"columns": {"age": np.ones(4)}}])
def test_more_dropout_only_for_hyperedge_labels_without_node_features(level, nodes):
    data = pairs(2).replace("node", **nodes)
    is_bare = level == "hyperedge" and not nodes
    assert regularisers(data, level) == ((0.2, 0.15, 0, 0) if is_bare else (0, 0.05, 0, 0))


@pytest.mark.parametrize(
    ("labels_a_column", "sparse", "dense"),
    [
        (400, (0, 0.05), 0.3),
        (300, (0, 0.05), 0.3),
        (30, (0.4, 0.25), 0.45),
        (3, (0.8, 0.45), 0.85),
        (1, (0.8, 0.45), 0.85),
    ],
)
def test_dropout_rises_as_labels_become_few(labels_a_column, sparse, dense):
    features, labelled = np.eye(400 * 32, 32), labels_a_column * 32
    assert regularisers(with_node_labels(scipy.sparse.csr_array(features), labelled), "node") == (*sparse, 0, 0)
    assert regularisers(with_node_labels(features, labelled), "node") == (0.15, dense, 0.9, 40)


def test_the_feature_matrices_of_all_levels_count_together():
    data = with_node_labels(np.ones((96, 16)), 96).replace("hyperedge", features=np.ones((48, 16)))
    assert regularisers(data, "node") == (0.15, 0.85, 0.9, 40)


def test_a_text_counts_as_a_sparse_matrix():
    data = pairs(30_000).replace("node", columns={"title": hedgerow.Categorical.blanks(60_000, "text")})
    assert regularisers(data, "node") == (0.4, 0.25, 0, 0)


@pytest.mark.parametrize(
    ("level", "has_matrix", "added"),
    [
        ("incidence", False, ("label-counts", "label-factors")),
        ("hyperedge", True, ("label-counts", "memberships", "spectral")),
        ("node", False, ("label-counts", "memberships", "spectral")),
        ("node", True, ("label-counts", "spectral")),
    ],
)
def test_further_inputs_follow_the_level(monkeypatch, level, has_matrix, added):
    monkeypatch.setattr(hedgerow, "plugins", lambda kind: {"label-counts", "label-factors", "memberships", "spectral"})
    settings = preset(pairs(2).replace("node", features=np.ones((4, 1)) if has_matrix else None), level)
    assert settings["transforms"] == ("sizes", "known-labels", *added)
    assert "spectral" not in settings["with_clock"]["transforms"]


@pytest.mark.parametrize(
    ("labels", "epochs", "share"), [(60_000, 150, 0.04), (240_000, 300, 0.01), (10**6, 450, 0.0044)]
)
def test_more_labels_get_more_and_smaller_steps(labels, epochs, share):
    settings = preset(pairs(labels // 2), "incidence")
    assert (settings["epochs"], settings["batch_share"], settings["fanout"]) == (epochs, share, (2, -1))


@pytest.mark.parametrize(("count", "batch_size"), [(2000, 0), (10_000, 280)])
def test_a_cpu_samples_unless_the_data_is_tiny(count, batch_size):
    data = pairs(count).replace("incidence", labels=np.arange(2 * count) % 2)
    assert hedgerow.train(data, epochs=1, blend=(), device="cpu").settings["batch_size"] == batch_size


def test_other_columns_of_a_table_do_not_count():
    data = pairs(2).replace("node", columns={f"column {number}": np.ones(4) for number in range(40)})
    assert regularisers(data, "node") == (0, 0.05, 0, 0)


@pytest.fixture
def hundred_columns():
    class HundredColumns(hedgerow.Transform):
        node_width = 100

    hedgerow.register("hundred", transforms={"hundred": HundredColumns})
    yield "hundred"
    hedgerow.unregister("hundred")


def test_the_features_that_a_datasets_transforms_make_count_as_dense_columns(hundred_columns):
    metadata = {"transforms": [hundred_columns, "sizes", "not installed"]}
    data = hedgerow.Hypergraph(np.zeros(3_000, int), np.arange(3_000), metadata=metadata)
    assert regularisers(data, "node") == (0.15, 0.45, 0.9, 40)
    assert hedgerow.find("presets", "hgnn:default")(data, "node")["transforms"] == ()


@EVERY_LEVEL
@pytest.mark.parametrize("name", ["cora", "stack-biology", "hyperchains"])
def test_a_datasets_name_changes_nothing(level, name):
    named = hedgerow.Hypergraph([0, 0, 1, 1], [0, 1, 2, 3], metadata={"name": name})
    assert preset(named, level) == preset(pairs(2), level)
