"""What the readers record of types and indexes, and the tables that core makes of it."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow._data.frames import frame_of, has_own_index, typed_labels

DAYS = pd.to_datetime(["2024-01-02", "2024-07-08 09:10:11.5", "2024-01-02"], format="ISO8601")
COLUMNS = {
    "int": pd.Series([7, 2**60 + 1, 7]),
    "uint8": pd.Series([7, 8, 7], dtype="uint8"),
    "nullable": pd.Series([7, -8, 7], dtype="Int32"),
    "bool": pd.Series([True, False, True]),
    "boolean": pd.Series([True, False, True], dtype="boolean"),
    "float": pd.Series([7.0, 0.1, 7.0]),
    "float32": pd.Series([7.0, 0.1, 7.0], dtype="float32"),
    "times": pd.Series(DAYS),
    "zoned": pd.Series(DAYS.tz_localize("Europe/Oslo")),
    "spans": pd.Series(DAYS - DAYS[1]),
    "dates": pd.Series(DAYS.date),
    "decimals": pd.Series(map(decimal.Decimal, ["1.5", "2.5", "1.5"])),
    "categories": pd.Series(pd.Categorical(["low", "high", "low"], ["low", "unused", "high"], ordered=True)),
    "text": pd.Series(["007", "7", "007"]),
}
ONLY_IN_PANDAS = {
    "categories of numbers": pd.Series(pd.Categorical([5, 3, 5])),
    "mixed": pd.Series([1, "a", 1]),
    "periods": pd.Series(DAYS.to_period("M")),
    "arrow": pd.Series([7, 8, 7], dtype="int32[pyarrow]"),
}
INDEXES = {
    "default": pd.RangeIndex(4),
    "shuffled": pd.Index([30, 10, 40, 20], name="line"),
    "repeated": pd.Index([1, 1, 0, 0]),
    "text": pd.Index(list("wzyx")),
    "dates": pd.Index([datetime.datetime(2024, 1, day) for day in (4, 2, 3, 1)]),
    "two levels": pd.MultiIndex.from_arrays([["p", "p", "q", "q"], [2, 1, 2, 1]]),
}
PAIRS = pd.DataFrame({"hyperedge": [1, 1, 2, 2], "node": [5, 6, 6, 7]})


@pytest.fixture
def stored(tmp_path):
    def stored(source, **options):
        hedgerow.save(hedgerow.load(source, **options), tmp_path / "store.h5", force=True)
        return hedgerow.load(tmp_path / "store.h5")

    return stored


def results(store, level):
    items = np.arange(store.count(level))
    labels = store.table(level).labels
    return frame_of(store, level, items, {} if labels is None else {"y": typed_labels(store, level, labels.texts())})


@pytest.mark.parametrize("name", [*COLUMNS, *ONLY_IN_PANDAS])
def test_ids_and_labels_keep_their_types(stored, tmp_path, name):
    column = (COLUMNS | ONLY_IN_PANDAS)[name]
    frame = pd.DataFrame({"hyperedge": [1, 1, 2], "node": column, "y": column})
    found = results(stored(frame, label="y"), "incidence")
    pd.testing.assert_frame_equal(found, frame)
    for ending in ("csv", "parquet"):
        hedgerow.save(found, tmp_path / f"results.{ending}")
    if name in COLUMNS:
        pd.testing.assert_frame_equal(results(stored(tmp_path / "results.parquet", label="y"), "incidence"), frame)


def test_csv_stays_text(stored, tmp_path):
    PAIRS.assign(y=[0, 1, 1, 0]).to_csv(tmp_path / "t.csv", index=False)
    store = stored(tmp_path / "t.csv", label="y")
    assert not has_own_index(store, "incidence")
    assert frame_of(store, "incidence", np.array([3]), {}).to_dict("index") == {0: {"hyperedge": "2", "node": "7"}}
    assert list(typed_labels(store, "incidence", np.array(["1"], object))) == ["1"]


def test_labels_that_do_not_convert_stay_as_they_are(stored):
    store = stored(PAIRS.assign(y=[0, 1, 1, 0]), label="y")
    for labels in (np.array(["1", "0;1"], object), np.array([0.5])):
        assert typed_labels(store, "incidence", labels) is labels


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_the_index_survives_dropped_and_chosen_rows(stored, index):
    frame = PAIRS.assign(node=[5, None, 6, 7]).set_axis(index)
    store = stored(frame)
    assert has_own_index(store, "incidence")
    pd.testing.assert_frame_equal(results(store, "incidence"), frame.dropna())
    pd.testing.assert_frame_equal(frame_of(store, "incidence", np.array([2]), {}), frame.iloc[[3]])


def test_keys_in_the_index_can_be_assigned_and_merged(stored):
    frame = PAIRS.set_index(["hyperedge", "node"])
    found = results(stored(frame), "incidence")
    assert list(frame.assign(copy=found.node)["copy"]) == list(PAIRS.node)
    assert len(PAIRS.merge(found, on=["hyperedge", "node"])) == 4


@pytest.mark.parametrize("index", [[1, 0], ["u", "v"], DAYS[:2], "node"], ids=str)
def test_the_labelled_side_table_gives_its_index(stored, index):
    nodes = pd.DataFrame({"node": [7, 5], "y": [True, False]})
    nodes = nodes.set_index(index) if isinstance(index, str) else nodes.set_axis(index)
    found = results(stored(PAIRS, nodes=[pd.DataFrame({"node": [6, 5]}), nodes], node_label="y"), "node")
    assert list(nodes.assign(copy=found.node)["copy"]) == [7, 5]
    assert list(nodes.assign(copy=found.y)["copy"]) == [True, False]


def test_member_lists_give_their_index(stored):
    frame = pd.DataFrame({"hyperedge": [8, 9], "node": [[5, 6], []]}, index=["u", "v"])
    for options in ({}, {"hyperedges": pd.DataFrame({"hyperedge": [9, 8]})}):
        store = stored(frame, members="node", hyperedge="hyperedge", **options)
        assert results(store, "hyperedge").hyperedge.to_dict() == {"u": 8, "v": 9}
        assert list(results(store, "node").node) == [5, 6]
    assert results(stored(frame[["node"]], members="node"), "hyperedge").hyperedge.to_dict() == {"u": 0, "v": 1}


def test_sets_and_arrays(stored):
    assert results(stored({3: {5}, 4: [5, 6]}), "incidence").to_numpy().tolist() == [[3, 5], [4, 5], [4, 6]]
    assert results(stored([{5}, {"a"}]), "incidence").to_numpy().tolist() == [[0, 5], [1, "a"]]
    found = results(stored(np.array([[0, 1], [0, 0]]), node_label=np.array([True, False])), "node")
    pd.testing.assert_frame_equal(found, pd.DataFrame({"node": [0, 1], "y": [True, False]}))


def test_the_index_shows_nowhere_else(stored, tmp_path):
    store = stored(PAIRS.set_axis(list("wzyx")))
    assert store.table("incidence").attributes
    hedgerow.save(store, tmp_path / "out.csv")
    hedgerow.save(store, tmp_path / "out.hif")
    new = hedgerow.load(PAIRS.set_axis(list("wzyx")), like=hedgerow.load(PAIRS))
    shown = [(tmp_path / "out.csv").read_text(), (tmp_path / "out.hif").read_text(), hedgerow.describe(new)]
    assert "index" not in str(shown)
