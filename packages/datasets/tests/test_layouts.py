"""The research layouts, on small files."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import hedgerow
from hedgerow import HedgerowError

LAYOUTS = {
    "whatsnet": {
        "hypergraph.txt": "'k/1'\t9\t4\t9\n'k/2'\t4\n'k/3'\t7\n",
        "hypergraph_pos.txt": "'k/1'\t0\t1\t2\n'k/2'\t0\n'k/3'\t0\n",
        "valid_hindex_0.txt": "k/3\n",
        "test_hindex_0.txt": "k/1\n",
    },
    "cornell": {
        "hyperedges-x.txt": "1,2,1\r\n2\r\n",
        "node-labels-x.txt": "2\n1\n1\n",
        "label-names-x.txt": "1 red\n2 blue\n",
    },
    "content-edges": {"x.edges": "0\t2\n1\t2\n1\t3", "x.content": "1\t0.5\t4.0\n2\t0\t0\n0\t1.5\t3.0\n"},
    "simplices": {"x-nverts.txt": "2\n1\n", "x-simplices.txt": "8\n3\n8\n", "x-times.txt": "10\n15\n"},
    "cat-edge": {
        "hyperedges.txt": "1\t2\n2\t1\n",
        "hyperedge-labels.txt": "1\n2\n",
        "hyperedge-label-identities.txt": "x\ny\n",
        "node-labels.txt": "salt\npepper\négg\n",
    },
    "yelp": {
        "yelp_restaurant_incidence_H.csv": "node,he,val\n1,1,1\n2,1,1\n2,2,1\n",
        "yelp_restaurant_latlong.csv": "latitude,longitude\n1.5,2\n3,4\n",
        "yelp_restaurant_locations.csv": "state,city_int,state_int\nAZ,2,1\nAZ,1,1\n",
        "yelp_restaurant_name.csv": "name\nThe Café\nCafe pizza pizza\n",
        "yelp_restaurant_business_stars.csv": "business_stars\n10\n2\n",
    },
}


@pytest.fixture
def load(write, plain):
    def load(layout, **changes):
        paths = [write(f"{layout}/{name}", text) for name, text in (LAYOUTS.get(layout, {}) | changes).items()]
        return plain(hedgerow.load(paths[0].parent))

    return load


def test_whatsnet_keeps_repeats_and_splits_by_hyperedge(load):
    graph = load("whatsnet")
    assert graph["node"]["ids"] == {"node": ["4", "7", "9"]}
    assert graph["node_index"] == [2, 0, 2, 0, 1]
    assert graph["incidence"]["labels"] == ["0", "1", "2", "0", "0"]
    assert graph["incidence"]["split"] == [2, 2, 2, 0, 1]


def test_cornell_merges_repeats_and_keeps_isolated_nodes(load):
    graph = load("cornell")
    assert (graph["hyperedge_index"], graph["node_index"]) == ([0, 0, 1], [0, 1, 1])
    assert graph["node"]["labels"] == ["blue", "red", "red"]


def test_content_joins_by_id_and_drops_filler(load):
    nodes = load("content-edges")["node"]
    assert (nodes["features"], nodes["labels"]) == ([[1.5], [0.5]], ["3", "4"])


def test_simplices(load):
    graph = load("simplices")
    assert (graph["hyperedge_index"], graph["node_index"]) == ([0, 0, 1], [1, 0, 1])
    assert graph["hyperedge"]["attributes"] == {"time": [10, 15]}


def test_cat_edge_keeps_identical_hyperedges(load):
    graph = load("cat-edge")
    assert graph["hyperedge"]["labels"] == ["x", "y"]
    assert graph["node"]["attributes"] == {"name": ["salt", "pepper", "égg"]}


def test_yelp(load):
    pytest.importorskip("sklearn")
    graph = load("yelp")
    assert graph["node"]["features"] == [[1.5, 2, 1, 0, 1, 1, 0], [3, 4, 1, 1, 0, 1, 2]]
    assert graph["node"]["labels"] == ["10", "2"]
    assert graph["node_index"] == [0, 1, 1]


def pickles(**changes):
    features = sparse.csr_matrix([[0, 1], [2, 0], [0, 0]], dtype=np.float32)
    contents = {"hypergraph": {"Ann": {np.int32(1)}, 5: [0, 1]}, "features": features, "labels": [1, 0, 1]} | changes
    return {f"{name}.pickle": pickle.dumps(content, 4) for name, content in contents.items()}


def test_hypergcn(load):
    graph = load("hypergcn", **pickles())
    assert graph["hyperedge"]["ids"] == {"hyperedge": ["Ann", "5"]}
    assert graph["node_index"] == [1, 0, 1]
    assert graph["node"]["features"] == [[0, 1], [2, 0], [0, 0]]


def test_a_pickle_cannot_run_code(load, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(HedgerowError, match=r"open, which is not plain data"):
        load("hypergcn", **pickles(labels=Touch()))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("layout", "changes", "message"),
    [
        ("whatsnet", {"hypergraph_pos.txt": "'k/1'\t0\t1\t2\n"}, "1 entries, but hypergraph.txt calls for 3"),
        ("whatsnet", {"hypergraph_pos.txt": "'k/1'\t0\t1\n'k/2'\t0\n'k/3'\t0"}, "line 1: the labels do not match"),
        ("whatsnet", {"test_hindex_0.txt": "k/9"}, "line 1: hyperedge 'k/9' is not in"),
        ("whatsnet", {"test_hindex_0.txt": "k/3"}, "also for validation"),
        ("cornell", {"hyperedges-x.txt": "1\n4"}, "line 2: node 4 is not between 1 and 3"),
        ("cornell", {"hyperedges-x.txt": "1\n<html>"}, "line 2: '<html>' is not a whole number"),
        ("cornell", {"node-labels-x.txt": ""}, "is empty"),
        ("content-edges", {"x.content": "0\tnan\t1\n1\t1\t1"}, "finite numbers"),
        ("content-edges", {"x.content": "0\t1\t1\n1\t1"}, "not a table of numbers"),
        ("simplices", {"x-simplices.txt": "8\n"}, "cut short"),
        ("hypergcn", pickles(hypergraph={0: [3]}), "names node 3"),
        ("hypergcn", pickles() | {"labels.pickle": b"\x80\x04"}, "not a HyperGCN pickle"),
    ],
)
def test_broken_layouts_get_one_message(load, layout, changes, message):
    with pytest.raises(HedgerowError, match=message):
        load(layout, **changes)


def test_hmetis_weights_are_features(write, plain):
    graph = plain(hedgerow.load(write("x.hgr", "% a comment\n2 3 11\n2 1 2 \n% more\n5 2\n7\n8\n9\n")))
    assert (graph["hyperedge_index"], graph["node_index"]) == ([0, 0, 1], [0, 1, 1])
    assert graph["hyperedge"]["columns"] == {"weight": [2, 5]}
    assert graph["node"]["columns"] == {"weight": [7, 8, 9]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 3\n1 2\n", "calls for 2 more lines"),
        ("%\n1 3\n0 1", "line 3: node 0"),
        ("1 3 7\n1", "the header must be"),
        ("% only this", "the header must be"),
        ("1 99999999999\n1", "in no hyperedge"),
    ],
)
def test_broken_hmetis(write, text, message):
    with pytest.raises(HedgerowError, match=message):
        hedgerow.load(write("x.hgr", text))
