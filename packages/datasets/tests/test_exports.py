"""Tables as Excel, pandas, R, Spark and bibliographic databases write them."""

import tracemalloc

import openpyxl
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError
from hedgerow_datasets import to_sets

PAIRS = pd.DataFrame({"hyperedge": ["e", "e", "f"], "node": ['a "x", b', "c", "c"], "hours": [1.5, None, 3]})


def notes(graph):
    return " ".join(graph.metadata["notes"])


R_CSV = '"","hyperedge","node","hours"\n"1","e","a ""x"", b",1.5\n"2","e","c",NA\n"3","f","c",3\n'
R_TABLE = '"hyperedge" "node" "hours"\n"1" "e" "a \\"x\\", b" 1.5\n"2" "e" "c" NA\n"3" "f" "c" 3\n'
EXPORTS = {
    "pandas": PAIRS.to_csv(),
    "write.csv": R_CSV,
    "write.table without quotes": 'hyperedge\tnode\thours\n1\te\ta "x", b\t1.5\n2\te\tc\tNA\n3\tf\tc\t3\n',
    "write.table": R_TABLE,
    "Spark": 'hyperedge,node,hours\ne,"a \\"x\\", b",1.5\ne,c,\nf,c,3.0\n',
    "Excel's Unicode text": PAIRS.to_csv(sep="\t", index=False, lineterminator="\r\n").encode("utf-16"),
    "Excel's sep": "sep=;\n" + PAIRS.to_csv(sep=";", decimal=",", index=False),
}


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_exports_give_the_frame(write, plain, text):
    graph = hedgerow.load(write("t.txt", text))
    assert to_sets(graph) == [{'a "x", b', "c"}, {"c"}]
    assert plain(graph.table("incidence").columns) == {"hours": [1.5, None, 3]}


def test_decimal_commas_are_not_row_names(write):
    with pytest.raises(HedgerowError, match="more than the header"):
        hedgerow.load(write("t.csv", "hyperedge,node,x\ne,a,1,5\nf,a,2,5\n"))


def test_row_names_are_a_side_tables_ids_unless_they_are_numbers(write, plain):
    for text in (",age\nc,7\nd,9\n", '"age"\n"c" 7\n"d" 9\n'):
        assert plain(hedgerow.load(PAIRS, nodes=write("n.csv", text)).table("node").columns) == {"age": [7, 9, None]}
    with pytest.raises(HedgerowError, match="give it the heading 'node'"):
        hedgerow.load(PAIRS, nodes=write("n.csv", ",age\n0,7\n1,9\n"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("titles", [('"Big" data', 'A 5" disc', '"Open'), ('"Open', "Plain", 'Shut"')])
def test_web_of_science(write, plain, encoding, titles):
    rows = [f"J\tLee, K; Roe, {n}\t{title}\tWOS:{n}\t\r\n" for n, title in enumerate(titles)]
    path = write("savedrecs.txt", ("PT\tAU\tTI\tUT\r\n" + "".join(rows)).encode(encoding))
    graph = hedgerow.load(path, hyperedge="UT", members="AU", member_separator=";", label="TI")
    assert to_sets(graph) == [{"Lee, K", f"Roe, {n}"} for n in range(3)]
    assert plain(graph.table("hyperedge").labels) == list(titles)


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("Lee K, Roe J.", "Roe J, Lee K.", {"Lee K", "Roe J"}),
        ("Li K.; Wu J.", "Wu J.; Li K.", {"Li K.", "Wu J."}),
    ],
    ids=["PubMed", "Scopus"],
)
def test_the_last_author_is_the_same_person(write, first, second, names):
    path = write("t.csv", f'\ufeff"id","Authors"\n"1","{first}"\n"2","{second}"\n"1","{first}"\n')
    graph = hedgerow.load(path, hyperedge="id", members="Authors")
    assert (to_sets(graph), graph.count("incidence")) == ([names, names], 4)


def test_only_identical_rows_merge(write, plain):
    graph = hedgerow.load(PAIRS, hyperedges=write("h.csv", ",hyperedge,size\n0,f,2\n1,f,2\n2,e,5\n"), ignore="column 1")
    assert plain(graph.table("hyperedge").columns) == {"size": [2, 5]}
    assert "identical to an earlier one: 1" in notes(graph)
    with pytest.raises(HedgerowError, match="line 4: hyperedge 'f' already has line 2"):
        hedgerow.load(PAIRS, hyperedges=write("h.csv", "hyperedge,size\nf,2\nf,2\nf,\n"))
    with pytest.raises(HedgerowError, match="already has"):
        hedgerow.load(pd.DataFrame({"id": "e", "all": ["a,b", "a,c"]}), hyperedge="id", members="all")


def test_sheets_are_found_by_their_keys_or_named(tmp_path, plain):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Read me": ["Hello"]}).to_excel(book, sheet_name="Cover", index=False)
        PAIRS.to_excel(book, sheet_name="Roles", index=False)
        for name, ages in {"People": [7, 9], "Old #2": [1, 2]}.items():
            pd.DataFrame({"node": ["c", "d"], "age": ages}).to_excel(book, sheet_name=name, index=False)
    assert plain(hedgerow.load(path, nodes=path).table("node").columns) == {"age": [7, 9, None]}
    assert plain(hedgerow.load(path, nodes=f"{path}#Old #2").table("node").columns) == {"age": [1, 2, None]}
    with pytest.raises(HedgerowError, match="Did you mean 'People'"):
        hedgerow.load(path, nodes=f"{path}#Peple")


def test_a_formatted_empty_cell_costs_nothing(tmp_path):
    book = openpyxl.Workbook()
    for row in [("hyperedge", "node"), *(("e", f"n{number}") for number in range(200)), ("hyperedge", "node")]:
        book.active.append(row)
    for cell in ("XFD1", "XFD2", "A1048576"):
        book.active[cell].font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "t.xlsx")
    hedgerow.load(tmp_path / "t.xlsx")  # so that imports are not counted
    tracemalloc.start()
    graph = hedgerow.load(tmp_path / "t.xlsx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert graph.count("incidence") == 200
    assert peak < 5 * 2**20


def test_a_declared_label_is_blank_in_new_data_too(write, tmp_path, plain):
    path = write("t.csv", "hyperedge,node,y\ne,a,None\ne,b,-1.0\ne,c,2\ne,d, NA\n")
    assert "pass --unlabelled -1 --unlabelled NA --unlabelled None." in notes(hedgerow.load(path, label="y"))
    hedgerow.save(hedgerow.load(path, label="y", unlabelled=[-1, "None", "NA"]), tmp_path / "t.h5")
    saved = hedgerow.load(tmp_path / "t.h5")
    for graph in (saved, hedgerow.load(path, like=saved)):
        assert plain(graph.table("incidence").labels) == [None, None, "2", None]
        assert "--unlabelled" not in notes(graph)
