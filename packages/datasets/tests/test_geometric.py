"""PyTorch Geometric's own objects."""

import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.data.hypergraph_data import HyperGraphData

import hedgerow

INDEX = torch.tensor([[0, 1, 1, 2, 3], [0, 0, 1, 1, 1]])
NODES = torch.arange(5)
FIELDS = {"x": torch.eye(5), "y": NODES % 2, "train_mask": NODES < 2, "val_mask": NODES == 2, "test_mask": NODES == 3}


def notes(store):
    return " ".join(store.metadata["notes"])


@pytest.mark.parametrize("data", [Data(hyperedge_index=INDEX, **FIELDS), HyperGraphData(edge_index=INDEX, **FIELDS)])
def test_masks_are_the_split(data, plain):
    graph = hedgerow.load(data)
    assert plain(graph.table("node").split) == [0, 0, 1, 2, -1]
    assert "Not used" not in notes(graph)


def test_overlapping_masks_are_refused():
    with pytest.raises(hedgerow.HedgerowError, match="'test_mask' and another mask both hold node 0"):
        hedgerow.load(Data(hyperedge_index=INDEX, **FIELDS | {"test_mask": NODES >= 0}))


def test_everything_is_used_or_named(plain):
    data = HyperGraphData(
        x=torch.eye(5).to_sparse(),
        edge_index=INDEX,
        edge_attr=torch.tensor([[1.0], [2.0]]),
        edge_weight=torch.tensor([2, 5]),
        y=NODES[:, None],
        train_mask=torch.stack([NODES < 2, NODES > 2], 1),
        pos=torch.zeros(5, 3),
    )
    graph = hedgerow.load(data)
    nodes, hyperedges = plain(graph.table("node")), plain(graph.table("hyperedge"))
    assert nodes["features"] == torch.eye(5).tolist()
    assert (nodes["labels"], nodes["split"]) == (list("01234"), [0, 0, -1, -1, -1])
    assert (hyperedges["features"], hyperedges["columns"]) == ([[1], [2]], {"weight": [2, 5]})
    assert "'train_mask' holds 2 splits" in notes(graph)
    assert graph.metadata["warnings"] == ["Not used, since it fits no feature, label or split: 'pos' of shape (5, 3)."]


def test_an_ordinary_graphs_arrays_are_not_the_hyperedges():
    graph = hedgerow.load(Data(hyperedge_index=INDEX, edge_index=INDEX[:, :2], edge_attr=torch.eye(2), y=torch.eye(4)))
    assert graph.table("hyperedge").features is None
    assert all(f"'{name}' of shape" in notes(graph) for name in ("edge_index", "edge_attr", "y"))


def test_offset_hyperedges_keep_their_numbers_and_add_no_empty_ones(plain):
    shifted = INDEX + torch.tensor([[0], [4]])
    graph = hedgerow.load(shifted, hyperedge_label=["p", "q"])
    assert plain(graph.index("hyperedge")) == [0, 0, 1, 1, 1]
    assert plain(dict(graph.ids("hyperedge"))) == {"hyperedge": ["4", "5"]}
    declared = hedgerow.load(shifted, hyperedge_label=list("abcdpq"))
    assert declared.count("hyperedge") == 6
    assert "4 hyperedges have a number but no members" in notes(declared)


def test_bfloat16_converts(plain):
    x = torch.tensor([[0.5], [1], [2], [3]], dtype=torch.bfloat16)
    table = pd.DataFrame({"hyperedge": INDEX[1], "node": INDEX[0]})
    for graph in (hedgerow.load(Data(hyperedge_index=INDEX, x=x)), hedgerow.load(table, node_features=x)):
        assert plain(graph.table("node").features) == x.tolist()
