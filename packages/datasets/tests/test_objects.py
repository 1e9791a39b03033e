import copy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import hedgerow
from hedgerow import HedgerowError
from hedgerow_datasets import to_hyperedge_index, to_scipy, to_sets


def test_sets_both_ways():
    sets = [{"a"}, {"b"}, {"a", "b"}, set()]
    graph = hedgerow.load(sets)
    assert [graph.count(level) for level in hedgerow.LEVELS] == [2, 4, 4]
    assert to_sets(graph) == sets


def test_a_dict_with_side_tables_is_not_changed(plain):
    groups = {"e1": [2, 1, 2], "e2": (1,)}
    before = copy.deepcopy(groups)
    labels = pd.DataFrame({"hyperedge": ["e2", "e1"], "y": ["p", "q"]})
    graph = hedgerow.load(groups, hyperedges=labels, hyperedge_label="y")
    assert plain(dict(graph.ids("incidence"))) == {"hyperedge": ["e1"] * 3 + ["e2"], "node": ["2", "1", "2", "1"]}
    assert plain(graph.table("hyperedge").labels[graph.index("hyperedge")]) == ["q", "q", "q", "p"]
    assert groups == before


def test_scipy_both_ways(plain):
    dense = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0]])
    graph = hedgerow.load(sparse.coo_array(dense), node_label=["x", "y", None], node_features=np.eye(3))
    np.testing.assert_array_equal(to_scipy(graph).toarray(), dense)
    assert plain(graph.table("node").labels) == ["x", "y", None]
    assert plain(hedgerow.load(sparse.csr_matrix(dense * 2.5)).table("incidence").columns) == {"weight": [2.5] * 3}


def test_hyperedge_index_both_ways(plain):
    index = torch.tensor([[0, 1, 1], [0, 0, 1]])
    graph = hedgerow.load(index, node_features=torch.ones(3, 2, requires_grad=True))
    assert graph.count("node") == 3
    assert torch.equal(to_hyperedge_index(graph), index)
    index[0, 0] = 2
    assert graph.index("node")[0] == 0
    data = SimpleNamespace(hyperedge_index=index, x=torch.eye(4), y=torch.tensor([1, 0, 1, 1]))
    assert plain(hedgerow.load(data).table("node").labels) == ["1", "0", "1", "1"]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([{"a"}, "ab"], {}, "is a str"),
        ([], {}, "no hyperedges"),
        (np.eye(3), {}, "two rows of whole numbers"),
        (np.array([[0], [-1]]), {}, "from 0 up"),
        (sparse.eye_array(2), {"node_features": [[1], [np.inf]]}, "row 2"),
        (sparse.eye_array(2), {"node_label": ["x"]}, "1 rows"),
    ],
)
def test_mistakes_are_named(source, options, message):
    with pytest.raises(HedgerowError, match=message):
        hedgerow.load(source, **options)
