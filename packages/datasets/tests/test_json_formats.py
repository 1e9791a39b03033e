import json

import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError

RICH = {
    "network-type": "directed",
    "metadata": {"made by": {"a": [1, None]}},
    "nodes": [
        {"node": 1, "weight": 2, "attrs": {"weight": "heavy", "node": "x", "tags": ["a"], "on": True, "age": "12"}},
        {"node": "b", "attrs": {"age": "about 9", "on": None}},
    ],
    "edges": [{"edge": "e", "weight": 2}, {"edge": 7, "weight": 5}],
    "incidences": [
        {"edge": "e", "node": 1, "direction": "head", "attrs": {"role": "x"}},
        {"edge": "e", "node": "b", "direction": "tail", "attrs": {"role": "y"}},
    ],
}


def exported(store, tmp_path):
    hedgerow.save(store, tmp_path / "store.h5", force=True)
    hedgerow.save(hedgerow.load(tmp_path / "store.h5"), tmp_path / "out.hif", force=True)
    return json.loads((tmp_path / "out.hif").read_bytes())


def test_hif_round_trips_exactly(write, tmp_path):
    assert exported(hedgerow.load(write("in.json", json.dumps(RICH)), label="role"), tmp_path) == RICH


def test_hif_weights_and_directions_are_features(write, plain):
    graph = hedgerow.load(write("in.json", json.dumps(RICH)), label="role")
    assert plain(graph.table("hyperedge").columns) == {"weight": [2, 5]}
    assert plain(graph.table("incidence").columns) == {"direction": ["head", "tail"]}
    assert plain(graph.table("incidence").labels) == ["x", "y"]


def test_hif_keeps_keys_of_several_columns_apart(tmp_path):
    graph = hedgerow.load(pd.DataFrame({"a": ["1", "1,1"], "b": ["1,1", "1"], "node": "n"}), hyperedge=["a", "b"])
    assert [json.loads(edge["edge"]) for edge in exported(graph, tmp_path)["edges"]] == [["1", "1,1"], ["1,1", "1"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: this is not JSON"),
        (json.dumps(RICH, indent=1)[:-40], "cut short"),
        ("[]", "not valid HIF"),
        (
            '{"incidences": [{"edge": 1, "node": 1}, {"edge": 1, "node": 2}, {"edge": 1, "node": 2.5}]}',
            "incidences/2/node",
        ),
        ('{"incidences": [{"edge": 1, "node": 1, "weight": NaN}]}', "incidences/0/weight"),
        ('{"incidences": [{"edge": 1, "node": ""}]}', "id is blank"),
        ('{"incidences": [{"edge": 1, "node": "\\ud800"}]}', "surrogate"),
        ('{"incidences": [], "metadata": {"a": ' + "[" * 200 + "]" * 200 + "}}", "nested over 100"),
        ("[" * 100_000, "nested over 100"),
        ('{"edge-dict": {"e": 5}}', "not XGI JSON"),
    ],
    ids=lambda value: value[:25],
)
def test_refusals(write, content, message):
    with pytest.raises(HedgerowError, match=message):
        hedgerow.load(write("in.json", content))


def test_xgi(write, plain):
    content = {"node-data": {"z": {"kind": "x"}}, "edge-data": {"f": {"w": 1}}, "edge-dict": {"e": [1, "b"], "f": []}}
    graph = hedgerow.load(write("in.json", json.dumps(content)), node_label="kind")
    assert plain(dict(graph.ids("incidence"))) == {"hyperedge": ["e", "e"], "node": ["1", "b"]}
    assert plain(graph.table("node").labels) == ["x", None, None]
    assert plain(graph.table("hyperedge").columns) == {"w": [None, 1]}


def test_the_standards_compliant_files_round_trip(real_data, tmp_path):
    folder = real_data("formats") / "hif"
    paths = sorted(folder.glob("HIF-compliant/*.json"))
    assert len(paths) == 15
    for path in [*paths, *folder.glob("data/*.json")]:
        original, written = json.loads(path.read_bytes()), exported(hedgerow.load(path), tmp_path)
        for key, value in original.items():
            if key in ("nodes", "edges"):
                distinct = list({json.dumps(record): record for record in value}.values())
                assert written[key][: len(distinct)] == distinct, path
            else:
                assert written[key] == value, path


def test_the_standards_other_files_are_refused(real_data):
    paths = list(real_data("formats").glob("hif/HIF-non-compliant/*.json"))
    assert len(paths) == 16
    for path in paths:
        with pytest.raises(HedgerowError, match=r"not valid HIF: at .*(required|not allowed|is not (of type|one of))"):
            hedgerow.load(path)
