"""Lists, ids, directions and infinities through HIF and XGI's JSON, with XGI itself as the judge."""

import json

import pandas as pd
import pytest
import xgi

import hedgerow

TAGS = [["red", "blue"], ["red"], []]


@pytest.fixture
def exported(tmp_path):
    def exported(source, **options):
        hedgerow.save(hedgerow.load(source, **options), tmp_path / "store.h5")
        hedgerow.save(hedgerow.load(tmp_path / "store.h5"), tmp_path / "out.hif")
        json.loads((tmp_path / "out.hif").read_text(), parse_constant=pytest.fail)
        return xgi.read_hif(tmp_path / "out.hif")

    return exported


def facts(graph):
    members = graph.edges.dimembers if isinstance(graph, xgi.DiHypergraph) else graph.edges.members
    return type(graph), members(dtype=dict), graph.nodes.attrs.asdict(), graph.edges.attrs.asdict()


def decorated():
    graph = xgi.Hypergraph([[1, 2, 3], [3, 4], [1]])
    graph.add_node(9)
    graph.set_node_attributes({1: {"age": 30, "on": True, "far": float("inf")}, 2: {"said": 'a "NaN" Infinity'}})
    graph.set_edge_attributes({edge: {"tags": tags, "weight": edge} for edge, tags in enumerate(TAGS)})
    return graph


@pytest.mark.parametrize(
    "graph", [xgi.Hypergraph([[1, 2, 3], [3, 4]]), xgi.DiHypergraph([([1, 2], [3]), ([3], [3, 4])]), decorated()]
)
def test_xgi_reads_back_its_hif(graph, exported, tmp_path):
    xgi.write_hif(graph, tmp_path / "in.json")
    assert facts(exported(tmp_path / "in.json")) == facts(graph)


def test_xgi_reads_back_its_own_json(exported, write):
    content = xgi.to_hypergraph_dict(decorated())
    assert facts(exported(write("in.json", json.dumps(content)))) == facts(xgi.from_hypergraph_dict(content))


def test_directed_data_stays_directed(exported, write, tmp_path):
    frame = pd.DataFrame({"hyperedge": "e", "node": ["a", "b"], "direction": ["tail", "head"]})
    assert exported(frame).edges.dimembers("e") == ({"a"}, {"b"})
    graph = hedgerow.load(write("in.json", json.dumps({"edge-dict": {"e": [["a"], ["b"]]}})))
    assert list(graph.table("incidence").columns["direction"].texts()) == ["tail", "head"]


@pytest.mark.parametrize("convert", [xgi.to_hif_dict, xgi.to_hypergraph_dict])
def test_a_list_label_is_a_list(convert, write):
    graph = hedgerow.load(write("in.json", json.dumps(convert(decorated()))), hyperedge_label="tags")
    assert list(map(json.loads, graph.table("hyperedge").labels.texts())) == TAGS


def test_a_tables_lists_are_exported_as_lists(exported):
    graph = exported(pd.DataFrame({"node": ["a", "b", "c"], "tags": TAGS}), members="node", label="tags")
    assert graph.edges.attrs("tags").aslist() == TAGS
