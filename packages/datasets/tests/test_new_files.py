"""New data is read by what it holds, though the run remembers how its own file was written."""

import gzip

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

import hedgerow
from hedgerow import HedgerowError

ACCENTS = "hyperedge,node\ne,José\ne,Zoë\n"


def nodes(store):
    return list(store.ids("node")["node"])


def trained_on(write, text, **options):
    return hedgerow.load(write("old.csv", text.encode(options.get("encoding", "utf-8"))), **options)


@pytest.mark.parametrize("named", ["cp1252", "latin-1", "mac_roman", "utf-16", "utf-16-le", "utf-16-be"])
def test_each_file_is_decoded_on_its_own(write, named):
    trained = trained_on(write, ACCENTS, encoding=named)
    for text, expected in ((ACCENTS, ["José", "Zoë"]), ("hyperedge,node\ne,bob\n", ["bob"])):
        for encoding in ("utf-8", "utf-8-sig", named):
            assert nodes(hedgerow.load(write("new.csv", text.encode(encoding)), like=trained)) == expected


def test_any_utf8_is_read_as_utf8(write):
    letters = st.characters(min_codepoint=0xA1, exclude_categories=("C", "Z"))

    @hypothesis.given(st.text(letters, min_size=1, max_size=4), st.sampled_from(["cp1252", "cp1251", "gbk"]))
    def check(name, named):
        path = write("t.csv", f"{name},node\ne,{name}\n")
        assert nodes(hedgerow.load(path, hyperedge=name, encoding=named)) == [name]

    check()


@pytest.mark.parametrize("start", ["\u200b", "\u00ad", "\u202a", "\x1b"])
def test_utf8_may_start_with_an_invisible_character(write, start):
    assert nodes(hedgerow.load(write("t.csv", f"{start}\n{ACCENTS}"), encoding="cp1252")) == ["José", "Zoë"]


def test_a_long_utf16_file_is_known_by_its_mark(write):
    text = ACCENTS + f"e,{'a' * 100}\n" * 6000
    assert nodes(hedgerow.load(write("t.csv", text.encode("utf-16")), encoding="cp1252"))[:2] == ["José", "Zoë"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(write, encoding):
    text = "hyperedge,node\n" + f"e,{'a' * 100}\n" * 40_000 + "e,José\n"
    path = write("t.csv.gz", gzip.compress(text.encode(encoding), 1))
    assert nodes(hedgerow.load(path, encoding="cp1252"))[-1] == "José"


def test_a_utf8_side_table_beside_a_cp1252_one(write, plain):
    graph = trained_on(write, ACCENTS, encoding="cp1252", nodes=write("n.csv", "node,age\nZoë,3\nJosé,4\n"))
    assert (nodes(graph), plain(graph.table("node").columns)) == (["Zoë", "José"], {"age": [3, 4]})


def table(cells, delimiter):
    rows = [("hyperedge", "node", "x"), *(("e", f"n{row}", f'"{cell}"') for row, cell in enumerate(cells))]
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_a_decimal_mark_is_not_forced_on_a_file_of_another_make(write, plain, options):
    trained = trained_on(write, table(["1,5", "2,25"], ";"), **options)
    with pytest.raises(HedgerowError, match=r"two ways.*--decimal"):
        hedgerow.load(write("new.csv", table(["1.250", "2.125"], ",")), like=trained)
    new = hedgerow.load(write("new.csv", table(["1.25", "2.125"], ",")), like=trained)
    assert plain(new.table("incidence").columns) == {"x": [1.25, 2.125]}


def test_a_workbooks_numbers_have_no_decimal_mark(write, plain, tmp_path):
    trained = trained_on(write, table(["1,5", "2,25"], ";"))
    pd.DataFrame({"hyperedge": "e", "node": ["a", "b"], "x": [1.125, 2]}).to_excel(tmp_path / "new.xlsx", index=False)
    assert plain(hedgerow.load(tmp_path / "new.xlsx", like=trained).table("incidence").columns) == {"x": [1.125, 2]}


@pytest.mark.parametrize("options", [{}, {"date_format": "%d/%m/%Y"}])
def test_the_runs_date_format_settles_a_doubt_aloud(write, options):
    trained = trained_on(write, table(["25/01/2024", "26/01/2024"], ","), **options)
    new = hedgerow.load(write("new.csv", table(["01/02/2024"], ",")), like=trained)
    assert new.table("incidence").columns["x"][0] == np.datetime64("2024-02-01")
    assert "two ways. It is read with --date-format '%d/%m/%Y'" in new.metadata["warnings"][0]
    new = hedgerow.load(write("new.csv", table(["01/02/2024", "01/22/2024"], ",")), like=trained)
    assert new.table("incidence").columns["x"][0] == np.datetime64("2024-01-02")


def test_another_member_separator_does_not_make_one_node_of_a_list():
    trained = hedgerow.load(pd.DataFrame({"node": ["a;b"]}), members="node", member_separator=";")
    with pytest.raises(HedgerowError, match="--member-separator"):
        hedgerow.load(pd.DataFrame({"node": ["a,b"]}), like=trained)
    assert nodes(hedgerow.load(pd.DataFrame({"node": ["['a', 'b']"]}), like=trained)) == ["a", "b"]
    assert nodes(hedgerow.load(pd.DataFrame({"node": ["Doe, J;b"]}), like=trained)) == ["Doe, J", "b"]


def test_new_data_says_which_of_several_sheets_it_is(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "weeks.xlsx") as workbook:
        for week in ("Week 1", "Week 2"):
            pd.DataFrame({"hyperedge": [week], "node": "a"}).to_excel(workbook, sheet_name=week, index=False)
    new = hedgerow.load(path, like=hedgerow.load(path, sheet="Week 1"))
    assert new.metadata["warnings"] == ["Read the sheet 'Week 1' of weeks.xlsx, one of 2."]
