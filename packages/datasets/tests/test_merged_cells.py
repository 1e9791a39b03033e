import openpyxl
import pytest

import hedgerow


@pytest.fixture
def workbook(tmp_path):
    def workbook(name, rows, *merged):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for area in merged:
            book.active.merge_cells(area)
        book.save(tmp_path / name)
        return tmp_path / name

    return workbook


def test_a_merged_value_holds_for_all_its_cells(workbook, plain):
    rows = [
        ["Title"],
        ["hyperedge", "node", "role", "x", "y"],
        ["e1", "a", "host", 1, 5],
        [None, "b", None, 2, None],
        [None, "c", "guest", 7, None],
        ["e2", "a", None, 3, None],
    ]
    path = workbook("t.xlsx", rows, "A1:E1", "A3:A5", "C3:C4", "E3:E4", "D5:E5")
    nodes = workbook("n.xlsx", [["node", "age"], ["a", 30], ["b"], ["c", 41]], "B2:B3")
    graph = hedgerow.load(path, label="role", nodes=nodes)
    assert plain(dict(graph.ids("incidence"))) == {"hyperedge": ["e1", "e1", "e1", "e2"], "node": list("abca")}
    assert plain(graph.table("incidence").labels) == ["host", "host", "guest", None]
    assert plain(graph.table("incidence").columns) == {"x": [1, 2, 7, 3], "y": [5, 5, 7, None]}
    assert plain(graph.table("node").columns) == {"age": [30, 30, 41]}


def test_tall_headers_tall_rows_and_headings_add_no_membership(workbook, plain):
    rows = [["hyperedge", "node"], [], ["e1", "a"], [], ["Second half"], ["e2", "a"], [None, "b"]]
    graph = hedgerow.load(workbook("t.xlsx", rows, "A1:A2", "B1:B2", "A3:A4", "B3:B4", "A5:B5", "A6:A7"))
    assert plain(dict(graph.ids("incidence"))) == {"hyperedge": ["e1", "e2", "e2"], "node": ["a", "a", "b"]}
