import numpy as np
import pytest

import hedgerow
from hedgerow import Categorical, HedgerowError, Hypergraph, Table


@pytest.fixture
def dated(planted):
    days = np.arange(150) // 10
    attributes = {
        "day": np.datetime64("2020-01-01") + days,
        "year": 2000.0 + days,
        "site": Categorical.of([f"site {e % 20}" for e in range(150)]),
    }
    return planted("incidence").replace("hyperedge", attributes=attributes)


def by_hyperedge(split):
    rows = split.reshape(-1, 4)
    assert (rows == rows[:, :1]).all(), "a hyperedge was torn apart"
    return rows[:, 0]


@pytest.mark.parametrize("method", ["random", "stratified", "time:day", "group:site"])
def test_shuffling_rows_does_not_change_a_split(dated, shuffle, method):
    shuffled, order = shuffle(dated)
    split = hedgerow.split(dated, "incidence", method, seed=3)
    assert np.bincount(by_hyperedge(split)) / 150 == pytest.approx([0.7, 0.15, 0.15], abs=0.06)
    assert (hedgerow.split(shuffled, "incidence", method, seed=3) == split[order["incidence"]]).all()


def test_random_split_has_the_published_sizes_and_follows_the_seed():
    data = Hypergraph([0], [0], nodes=Table(283, labels=[*"ab" * 141, None]))
    first, second = (hedgerow.split(data, "node", shares=(0.5, 0.25, 0.25), seed=seed) for seed in (0, 1))
    assert np.bincount(first + 1).tolist() == [1, 141, 70, 71]
    assert 0.25 < (first == second).mean() < 0.5


def test_stratified_split_puts_a_rare_class_in_every_part():
    data = Hypergraph([0], [0], nodes=Table(103, labels=["rare"] * 3 + ["common"] * 100))
    assert sorted(hedgerow.split(data, "node", "stratified")[:3]) == [0, 1, 2]


def test_time_split_keeps_days_whole_and_in_order(dated):
    days = by_hyperedge(hedgerow.split(dated, "incidence", "time:day")).reshape(15, 10)
    assert (days == days[:, :1]).all()
    assert (np.diff(days[:, 0]) >= 0).all()


def test_group_split_keeps_groups_whole(dated):
    parts = by_hyperedge(hedgerow.split(dated, "incidence", "group:site"))
    assert all(len(set(parts[site::20])) == 1 for site in range(20))


def test_split_by_a_columns_values(dated):
    split = hedgerow.split(dated, "incidence", "column:year", valid_values=("2012",), test_values=("2013", "2014"))
    assert by_hyperedge(split).tolist() == [0] * 120 + [1] * 10 + [2] * 20


def test_a_given_split_without_validation_gets_one_from_training(dated):
    given = np.where(np.arange(150) < 100, 0, 2)
    parts = by_hyperedge(hedgerow.split(dated.replace("hyperedge", split=given), "incidence", "given"))
    assert set(parts[:100]) == {0, 1}
    assert set(parts[100:]) == {2}


@pytest.mark.parametrize(("count", "parts"), [(1, [0]), (2, [0, 1]), (3, [0, 1, 2]), (4, [0, 0, 1, 2])])
def test_tiny_data_fills_the_parts_in_order(count, parts):
    assert sorted(hedgerow.split(Hypergraph([0], [0], nodes=Table(count, labels=["x"] * count)), "node")) == parts


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("time:dya", "Did you mean 'day'"),
        ("time:site", "holds text"),
        ("column:year", "never holds 'test'"),
        ("given", "no split of its own"),
        ("fair", "no split called"),
    ],
)
def test_bad_splits_name_the_cause(dated, method, cause):
    with pytest.raises(HedgerowError, match=cause):
        hedgerow.split(dated, "incidence", method)


def test_a_split_that_tears_a_hyperedge_apart_is_refused(dated):
    with pytest.raises(HedgerowError, match="hyperedge 't0-0' differ"):
        hedgerow.split(dated.replace("incidence", split=np.arange(600) % 3), "incidence", "given")


def test_hyperedges_without_ids_are_split_by_their_members(planted, shuffle):
    data = planted("hyperedge").replace("hyperedge", ids={})
    shuffled, order = shuffle(data)
    assert (hedgerow.split(shuffled, "hyperedge") == hedgerow.split(data, "hyperedge")[order["hyperedge"]]).all()


def test_amounts_are_not_taken_for_strata(planted):
    with pytest.raises(hedgerow.HedgerowError, match="most labels occur once"):
        hedgerow.split(planted("node").replace("node", labels=np.arange(120) / 7), "node", "stratified")
