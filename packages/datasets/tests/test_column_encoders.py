import json

import numpy as np
import pytest
from scipy import sparse

import hedgerow
from hedgerow import Categorical, FitContext, HedgerowError, Hypergraph, Table


def nodes(**columns):
    return Hypergraph([], [], nodes=Table(len(next(iter(columns.values()))), columns=columns))


def encoder(store, split=None, **settings):
    transform = hedgerow.find("transforms", "columns")(**settings)
    transform.fit(store, FitContext("node", np.array(split or [0] * store.count("node"), np.int8), 0))
    transform.state = json.loads(json.dumps(transform.state, allow_nan=False))
    return lambda data: transform.features(data)["node"]


def test_numbers_are_scaled_and_blanks_flagged():
    data = nodes(x=np.array([1, 2, 3, np.nan]))
    edge = np.arcsinh(1.349)
    np.testing.assert_allclose(encoder(data)(data), [[-edge, 0], [0, 0], [edge, 0], [0, 1]], rtol=1e-6)


@pytest.mark.parametrize("values", [[5, 5, 5], [np.nan] * 3, [0, 0, 0, 0, 0, 1], [1, 2, 3, 4, 1e300]])
def test_awkward_numbers_give_finite_features(values):
    data = nodes(x=np.array(values, float))
    assert np.abs(encoder(data)(data)).max() < 1000


def test_rare_unseen_and_blank_categories_have_places():
    encode = encoder(nodes(x=Categorical.of(list("bbcca"))), max_categories=2)
    assert encode(nodes(x=Categorical.of(["c", "b", "a", "new", None]))).argmax(axis=1).tolist() == [1, 0, 2, 2, 3]


def test_dates_get_the_cycles_that_training_covered():
    days = np.datetime64("2024-01-01", "us") + np.arange(15) * np.timedelta64(1, "D")
    features = encoder(nodes(x=days))(nodes(x=days))
    assert features.shape == (15, 3)
    assert (np.diff(features[:, 0]) > 0).all()
    np.testing.assert_allclose(features[0, 1:], features[7, 1:], atol=1e-6)


def test_held_out_rows_do_not_shape_the_encoders():
    def data(number, text):
        return nodes(x=np.array([1, 2, 4, number]), y=Categorical.of(["a", "b", "a", text]))

    first, second = (encoder(data(*last), [0, -1, 0, 2])(data(*last)) for last in [(3.0, "a"), (np.nan, "z")])
    np.testing.assert_array_equal(first[:3], second[:3])


def test_wide_encodings_are_sparse_and_keep_their_width():
    texts, numbers = Categorical.of([f"{i:02}" for i in range(90)]), np.arange(90.0)
    encode = encoder(nodes(y=texts, x=numbers))
    features = encode(nodes(x=numbers, y=texts))
    assert sparse.issparse(features)
    np.testing.assert_array_equal(features.toarray()[:, 1:91], np.eye(90))
    assert encode(nodes(other=np.zeros(2))).shape == (2, features.shape[1])
    with pytest.raises(HedgerowError, match="'y' held categories"):
        encode(nodes(y=numbers))


@pytest.mark.parametrize("max_categories", [3, 100])
def test_chunks_and_lookups_change_nothing(monkeypatch, max_categories):
    random = np.random.default_rng(0)
    data = nodes(
        number=np.append(random.normal(size=199), np.nan),
        date=np.datetime64("2024-01-01", "us") + np.arange(200) * np.timedelta64(1, "D"),
        text=Categorical.of([*random.integers(0, 150, 199), None]),
    )
    split = [*random.integers(-1, 3, 199), 0]
    expected = sparse.csr_array(encoder(data, split, max_categories=max_categories)(data)).toarray()
    monkeypatch.setattr("hedgerow._data.chunks.ROWS_PER_CHUNK", 7)
    transform = hedgerow.find("transforms", "columns")(max_categories)
    transform.fit(data, FitContext("node", np.array(split, np.int8), 0))
    for rows in (random.permutation(200), np.array([199, 199]), np.arange(0)):
        found = sparse.csr_array(transform.lookups(data)["node"](rows)).toarray()
        np.testing.assert_array_equal(found, expected[rows], strict=True)


def test_categories_beyond_the_commonest_hundred_have_places_that_cost_an_index():
    names = [f"c{i}" for i in range(500) for _ in range(3)] + ["once", "twice", "twice"]
    encode = encoder(nodes(x=Categorical.of(names)))
    features = encode(nodes(x=Categorical.of(names)))
    assert (features.shape, features.nnz) == ((1503, 502), 1503)
    assert len(set(features.indices[:1500])) == 500
    assert features.indices[1500:].tolist() == [500] * 3


def test_tags_are_sets():
    def tags(*cells):
        return nodes(x=Categorical.of([None if cell is None else json.dumps(cell) for cell in cells], "tags"))

    half = 0.5**0.5
    features = encoder(tags(["a", "b"], ["b"]))(tags(["a", "b"], ["a"], ["b", "new"], [], None))
    expected = [[half, half, 0, 0], [1, 0, 0, 0], [0, half, half, 0], [0, 0, 0, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(features, expected, rtol=1e-6)


def test_vectors_are_numbers():
    vectors = np.array([[1, 30], [2, 10], [4, 20], [np.nan, np.nan]], np.float32)
    apart = nodes(a=vectors[:, 0].astype(float), b=vectors[:, 1].astype(float))
    encode = encoder(nodes(x=vectors))
    np.testing.assert_allclose(encode(nodes(x=vectors)), encoder(apart)(apart)[:, [0, 2, 3]], rtol=1e-6)
    assert encode(nodes(other=np.zeros(1))).tolist() == [[0, 0, 1]]
    with pytest.raises(HedgerowError, match="held vectors"):
        encode(nodes(x=vectors[:, :1]))
