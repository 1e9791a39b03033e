"""Several side tables, and ids that a side table spells in its own way."""

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError

PAIRS = pd.DataFrame({"hyperedge": ["e1", "e1", "e2", "e2"], "node": ["a", "b", "b", "c"]})
AGES = pd.DataFrame({"node": ["a", "b"], "age": [30, 41], "country": "NO"})
TEAMS = pd.DataFrame({"Node": ["c", "b"], "team": pd.Categorical(["x", "y"]), "kind": ["p", "q"]})


def test_all_are_joined_and_their_features_recorded(plain):
    weights = pd.DataFrame({"hyperedge": ["e2", "e1"], "weight": [2, 5]})
    graph = hedgerow.load(PAIRS, nodes=[AGES, TEAMS], hyperedges=weights, node_label="kind", ignore="country")
    table = plain(graph.table("node"))
    assert table["ids"] == {"node": ["a", "b", "c"]}
    assert table["columns"] == {"age": [30, 41, None], "team": [None, "y", "x"]}
    assert table["labels"] == [None, "q", "p"]
    assert graph.metadata["side_tables"] == {"node": [["age"], ["team"]], "hyperedge": [["weight"]]}
    assert not hedgerow.load(PAIRS, nodes=[AGES, TEAMS], like=graph).metadata["warnings"]


def test_a_shared_column_must_agree(write, plain):
    graph = hedgerow.load(PAIRS, nodes=[AGES, write("more.csv", "node,Age\nc,7\nb,41.0\n")])
    assert plain(graph.table("node").columns["age"]) == [30, 41, 7]
    with pytest.raises(HedgerowError, match=r"'41' in the DataFrame, row 2, but '42' in .*more.csv, line 3"):
        hedgerow.load(PAIRS, nodes=[AGES, write("more.csv", "node,Age\nc,7\nb,42\n")])


def test_each_keeps_its_own_lines_and_decimal_rules(write):
    with pytest.raises(HedgerowError, match=r"pay\.csv, line 2: '1\.250'.*two ways"):
        hedgerow.load(PAIRS, nodes=[AGES, write("pay.csv", "node;pay\nc;1.250\n")], keep="pay")


@pytest.mark.parametrize(
    ("own", "theirs"), [(["7", "8"], ["7.0", "8.0"]), (["7.0", "8.0"], ["007", "008"]), (["Al", "Bo"], ["AL ", "BO "])]
)
def test_ids_in_another_spelling_are_matched(tmp_path, plain, own, theirs):
    pairs = pd.DataFrame({"hyperedge": "e", "node": own})
    np.savez(tmp_path / "x.npz", ids=theirs, features=[[1], [2]])
    ages, teams = pd.DataFrame({"node": theirs[::-1], "age": [2, 1]}), pd.DataFrame({"node": own, "team": ["x", "y"]})
    graph = hedgerow.load(pairs, nodes=[ages, teams], node_features=tmp_path / "x.npz")
    table = plain(graph.table("node"))
    assert (table["ids"], table["features"]) == ({"node": own[::-1]}, [[2], [1]])
    assert table["columns"] == {"age": [2, 1], "team": ["y", "x"]}
    assert sum(note.startswith("Matched 2 ids") for note in graph.metadata["notes"]) == 2


def test_one_column_of_a_key_may_be_respelled(plain):
    pairs = pd.DataFrame({"year": ["1", "1", "2"], "code": ["a", "b", "a"], "node": "n"})
    sizes = pd.DataFrame({"year": ["2.0", "1.0", "1.0"], "code": ["a", "b", "a"], "size": [3.5, 2, 1]})
    graph = hedgerow.load(pairs, hyperedge=["year", "code"], hyperedges=sizes)
    assert plain(graph.table("hyperedge").columns["size"][graph.index("hyperedge")]) == [1, 2, 3.5]


def test_a_lone_lookalike_stays_apart_with_a_note():
    graph = hedgerow.load(PAIRS, nodes=pd.DataFrame({"node": ["a", "b", "C"]}))
    assert list(graph.ids("node")["node"]) == ["a", "b", "C", "c"]
    assert "Did not match 1 ids" in " ".join(graph.metadata["notes"])
