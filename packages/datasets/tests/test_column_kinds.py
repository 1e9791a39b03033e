"""What a column is read as, what its odd cells become, and how text, tags and vectors are kept."""

import datetime
import json
import random
import uuid
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError

ROWS = 60
WORDS = ["amber", "bridge", "candle", "delta", "engine", "forest", "garden", "harbour", "island", "jungle", "kettle"]


def words(row, count, between=" "):
    return between.join(random.Random(row).choices(WORDS, k=count))


def letters(row, alphabet, count):
    return "".join(random.Random(row).choices(alphabet, k=count))


def frame(cells, name="x", **others):
    cells = [cells(row) for row in range(ROWS)] if callable(cells) else cells
    rows = np.arange(len(cells))
    return pd.DataFrame({"hyperedge": rows // 3, "node": rows % 7, name: pd.Series(cells, dtype=object), **others})


def column(cells, name="x", **options):
    return hedgerow.load(frame(cells, name), **options).table("incidence").columns.get(name)


def notes(store):
    return " ".join(store.metadata["notes"])


KINDS = {
    "titles": (lambda row: words(row, 6), "text"),
    "repeated sentences": (lambda row: words(row % 4, 7), "text"),
    "names": (lambda row: words(row, 3, ""), "text"),
    "paths": (lambda row: f"src/{WORDS[row % 11]}/part_{row}.py", "text"),
    "Chinese names": (lambda row: letters(row, "山水火木金土日月人口天地", 3), "text"),
    "repeated Japanese sentences": (lambda row: letters(row % 4, "のはをにが山水火木金", 15), "text"),
    "Thai": (lambda row: letters(row, "กขคงจฉชซดตถทนบาิี", 9), "text"),
    "titles with a site": (lambda row: f"{words(row, 3)} | {['Post', 'Daily News'][row % 2]}", "text"),
    "titles with semicolons": (lambda row: f"{words(row, 4)}; {words(row + 99, 4)}", "text"),
    "titles in brackets": (lambda row: f"[{words(row, 6)}, {words(row + 99, 3)}]", "text"),
    "short repeats": (lambda row: words(row % 5, 2), "categories"),
    "surnames first": (lambda row: words(row % 9, 2, ", "), "categories"),
    "versions": (lambda row: f"1.{row % 4}.{row % 3}", "categories"),
    "two currencies": (lambda row: f"{'$€'[row % 2]}{row % 4}", "categories"),
    "keywords": (lambda row: "; ".join(words(9 * row + n, 2) for n in range(1 + row % 4)), "tags"),
    "genres": (lambda row: words(row, 1 + row % 3, ", "), "tags"),
    "lists of ids": (lambda row: random.Random(row).sample(range(40), 3), "tags"),
    "lists of counts": (lambda row: [row % 2, row % 3, 0], "vectors"),
    "UUIDs": (lambda row: str(uuid.UUID(int=random.Random(row).getrandbits(128))), None),
    "hashes": (lambda row: letters(row, "0123456789abcdef", 7), None),
    "booking codes": (lambda row: letters(row, "ABCDEFGHJKLMNPQRSTUVWXYZ", 6), None),
    "counters": (lambda row: f"T-{37 * row}", None),
    "numbered links": (lambda row: f"https://example.org/items/view/{row}", None),
    "records": (lambda row: {"a": row % 3}, None),
    "ragged numbers": (lambda row: [0.5] * (1 + row % 3), None),
}


@pytest.mark.parametrize(("cells", "kind"), KINDS.values(), ids=KINDS)
def test_kinds_in_any_order_of_rows(cells, kind):
    for table in (frame(cells), frame(cells).sample(frac=1, random_state=0)):
        found = hedgerow.load(table).table("incidence").columns.get("x")
        assert (None if found is None else hedgerow.kind_of(found)) == kind


def test_a_short_title_on_each_row_of_its_hyperedge_is_text():
    assert column(lambda row: words(row // 3, 3, "-")).kind == "text"


def test_options_name_the_kind():
    assert column(lambda row: f"T-{row}", text="X").kind == "text"
    assert column(["a|b", "c|a"], categorical="x").categories.tolist() == ["a|b", "c|a"]
    with pytest.raises(HedgerowError, match="Both --categorical and --text"):
        column(["a"], text="x", categorical="x")


@pytest.mark.parametrize(
    "cells",
    [
        [["b", "é", "b"], ["b"], None],
        ["é|b", "b", ""],
        ["é ; b;", "b", "n/a"],
        ["['é', 'b']", "['b']", None],
        ['["\\u00e9", "b"]', '["b", null]', None],
        ["['é' 'b']", "['b']", None],
        ["[é, b]", "[b]", None],
        ["{é,b}", "{b}", None],
        ['c("é", "b")', "b", "NA"],
    ],
)
def test_tags_are_sorted_sets(plain, cells):
    assert plain(column(cells)) == ['["b", "é"]', '["b"]', None]


@pytest.mark.parametrize("spell", [list, np.array, str, lambda cell: str(np.array(cell)), "{0[0]} {0[1]}".format])
def test_vectors(spell):
    found = column([spell([0.5, -1.0]), None, spell([2.25, 3.0])])
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, [[0.5, -1], [np.nan, np.nan], [2.25, 3]])


@pytest.mark.parametrize("odd", ["oops", "[1.5]", "[1.5, nan]", "[1.5, 1e99]"])
def test_an_odd_vector_is_blank_throughout(odd):
    graph = hedgerow.load(frame([odd, *(f"[{row}.5, 1]" for row in range(9))]))
    assert np.isnan(graph.table("incidence").columns["x"]).sum(1).tolist() == [2] + [0] * 9
    assert "row 1" in notes(graph)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$3.00", "$1,200.50", "-$2", "($4.50)", "7"], [3, 1200.5, -2, -4.5, 7]),
        (["3,50 €", "1.200,00 €", "2,00- €"], [3.5, 1200, -2]),
        (["USD 3", "USD 4.5"], [3, 4.5]),
        (["₹12,34,567.50", "₹5"], [1234567.5, 5]),
        (["5%", "12.5 %", "-50%", "1%", "5"], [0.05, 0.125, -0.5, 0.01, None]),
        (["90 min", "91 min", "92 min", "93 min", "2 h"], [90, 91, 92, 93, None]),
        (["(12)", "3-", "\uff11\uff0e\uff15"], [-12, -3, 1.5]),
        (["1 day", "2 days"], [1, 2]),
        ([1.5, np.inf, 2.5], [1.5, None, 2.5]),
    ],
)
def test_money_percentages_and_units(plain, cells, numbers):
    assert plain(column(cells)) == numbers


def test_dates_may_mix_formats(plain):
    cells = [
        "2021-09-13",
        "13-Sep-21",
        "September 13, 2021",
        "Mon, Sept. 13th, 2021",
        "13/09/2021",
        "02/01/2022",
        "soon",
    ]
    graph = hedgerow.load(frame(cells))
    expected = [datetime.datetime(2021, 9, 13)] * 5 + [datetime.datetime(2022, 1, 2), None]
    assert plain(graph.table("incidence").columns["x"]) == expected
    assert "mixes the date formats" in notes(graph)


def test_a_column_in_both_orders_is_not_guessed():
    assert column(["13/01/2024", "01/13/2024", "01/02/2024"]) is None
    assert column(["13/01/2024", "01/14/2024"]).astype("datetime64[D]").astype(str).tolist() == [
        "2024-01-13",
        "2024-01-14",
    ]


def test_every_ambiguous_column_is_reported_at_once(plain):
    table, nodes = frame(["1,234", "5"], day=["01/02/2024", "03/04/2024"]), pd.DataFrame({"node": [0], "pay": "2,500"})
    graph = hedgerow.load(table, nodes=nodes)
    assert notes(graph).count("can be read in two ways. Pass --d") == 3
    assert plain(graph.table("incidence").attributes["x"]) == ["1,234", "5"]
    with pytest.raises(HedgerowError, match=r"(?s)'x'.*--decimal.*'day'.*--date-format.*'pay'"):
        hedgerow.load(table, nodes=nodes, keep=["x", "day", "pay"])


def test_many_odd_cells_make_categories():
    graph = hedgerow.load(frame(["1", "2", "3+"] * 5))
    assert graph.table("incidence").columns["x"].categories.tolist() == ["1", "2", "3+"]
    assert "not read as numbers" in notes(graph)


@pytest.mark.parametrize("name", ["supplierID", "zip", "store_code", "Postal Code", "userid", "customer_no"])
def test_codes_are_categories(plain, name):
    assert plain(column([7.0, 12.0, None, 7.0], name)) == ["7", "12", None, "7"]
    assert plain(column([7, 12, 7], name, keep=name)) == [7, 12, 7]


@pytest.mark.parametrize("name", ["paid", "GRID", "lines_of_code", "line_no"])
def test_other_whole_numbers_stay_numbers(plain, name):
    assert plain(column([7, 12, 7], name)) == [7, 12, 7]


LABELS = [["billing", "not billing", "login"][row % 3] for row in range(ROWS)]


@pytest.mark.parametrize(
    ("cells", "is_leak"),
    [
        (lambda row: f"This was filed under {LABELS[row].upper()}: {words(row, 4)}", True),
        (lambda row: words(row % 3, 6), True),
        (lambda row: [LABELS[row], words(row, 2)], True),
        (lambda row: [words(row, 2), *(["login"] if LABELS[row] == "login" else [])], True),
        (lambda row: np.eye(3)[row % 3], True),
        (lambda row: f"{WORDS[row % 3]} {letters(row, 'xyz', 5)} and so on", False),
        (lambda row: f"Is it billing, not billing or login? {words(row, 4)}", False),
        (lambda row: np.array([row % 3, row / 7]), False),
    ],
)
def test_leaks(cells, is_leak):
    graph = hedgerow.load(frame(cells, y=LABELS), label="y")
    assert ("x" in graph.table("incidence").attributes) == is_leak
    assert ("the label 'y'" in notes(graph)) == is_leak


def test_new_data_has_the_runs_kinds(plain):
    old = frame(lambda row: words(row, 6), tags=["a;b", "c"] * 30, vector=[[0.5, 1], [2, 3]] * 30, zip=[1, 2] * 30)
    new = frame(["12"], tags="d", vector="[1, 2]", zip=3)
    columns = hedgerow.load(new, like=hedgerow.load(old)).table("incidence").columns
    assert plain(columns) == {"x": ["12"], "tags": ['["d"]'], "vector": [[1, 2]], "zip": ["3"]}
    assert columns["x"].kind == "text"


def test_a_run_with_categories_keeps_them(plain):
    old = hedgerow.load(frame(["a|b", "c|a"]), categorical="x")
    assert plain(column(["b|a", "c|a"], like=old)) == ["b|a", "c|a"]


@pytest.mark.parametrize(
    ("old", "other"), [(["$3", "$4.50"], "€3"), (["3", "4.5"], "3 h"), ([[0.5, 1], [1, 2]], [0.5, 1, 2])]
)
def test_new_data_stops_only_if_most_of_a_feature_is_odd(old, other):
    trained = hedgerow.load(frame(old))
    new = hedgerow.load(frame([other, old[0]]), like=trained)
    assert hedgerow.is_blank(new.table("incidence").columns["x"]).tolist() == [True, False]
    assert "row 1" in new.metadata["warnings"][0]
    with pytest.raises(HedgerowError, match=r"row 1.*nor can 5 more.*--ignore 'x'"):
        hedgerow.load(frame([other] * 6), like=trained)


def test_long_texts_are_tidied_and_sorted(plain):
    cells = [f" {words(row % 50, 8)} e\u0301" for row in range(ROWS)] + [None, " "]
    expected = [f"{words(row % 50, 8)} é" for row in range(ROWS)]
    assert plain(column(cells)) == [*expected, None, None]
    assert column(cells).categories.tolist() == sorted(set(expected))


CELLS = {
    "title": ["The kettle, which sang", None, 'A "bridge" over the delta'],
    "tags": [["b", "it's, é"], [], None],
    "vector": [np.array([0.1, 1e-9]), None, np.array([2.0, 3.0])],
}


def assert_has_cells(table, plain):
    assert [hedgerow.kind_of(table.columns[name]) for name in CELLS] == ["text", "tags", "vectors"]
    assert plain(table.columns["title"]) == CELLS["title"]
    assert plain(table.columns["tags"]) == ['["b", "it\'s, é"]', "[]", None]
    np.testing.assert_array_equal(table.columns["vector"], np.float32([[0.1, 1e-9], [np.nan] * 2, [2, 3]]))


@pytest.mark.parametrize("name", ["out.h5", "out.csv", "out.parquet", "out.hif"])
def test_export_reads_back_the_same(tmp_path, plain, name):
    hedgerow.save(hedgerow.load(pd.DataFrame({"hyperedge": "e", "node": list("abc"), **CELLS})), tmp_path / name)
    assert_has_cells(hedgerow.load(tmp_path / name).table("incidence"), plain)
    if name == "out.hif":
        attributes = json.loads((tmp_path / name).read_text("utf-8"))["incidences"][0]["attrs"]
        assert (attributes["tags"], attributes["vector"]) == (["b", "it's, é"], [0.1, 1e-9])


def test_a_node_that_the_side_table_lacks_has_blanks(plain):
    nodes = pd.DataFrame({"node": list("abc"), **CELLS})
    table = hedgerow.load(pd.DataFrame({"hyperedge": "e", "node": list("abcd")}), nodes=nodes).table("node")
    assert_has_cells(table.take(np.arange(3)), plain)
    assert all(hedgerow.is_blank(column)[3] for column in table.columns.values())


def test_the_saved_store_of_format_2_opens(plain):
    """Never write this file again: it stands for those that users have."""
    assert_has_cells(hedgerow.load(Path(__file__).with_name("format-2.h5")).table("node"), plain)


@pytest.mark.parametrize(("options", "version"), [({}, 2), ({"ignore": "x"}, 1), ({"categorical": "x"}, 1)])
def test_a_store_has_the_oldest_format_that_holds_it(tmp_path, options, version):
    hedgerow.save(hedgerow.load(frame(lambda row: words(row, 6)), **options), tmp_path / "t.h5")
    with h5py.File(tmp_path / "t.h5") as file:
        assert file.attrs["hedgerow_store_version"] == version
