"""Files with one hyperedge on each line."""

import gzip

import pytest

import hedgerow
from hedgerow import HedgerowError
from hedgerow_datasets import to_sets

BASKETS = "whole milk,rye,007\ntea,whole milk\n\njam\n"
SETS = [{"whole milk", "rye", "007"}, {"tea", "whole milk"}, {"jam"}]


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t", "|"])
def test_baskets_are_known_by_their_lengths(write, delimiter):
    assert to_sets(hedgerow.load(write("t.csv", BASKETS.replace(",", delimiter)))) == SETS


def test_baskets_of_numbers_with_spaces(write):
    assert to_sets(hedgerow.load(write("t.dat", "1 \n1 2 3 \n3  4 \n"))) == [{"1"}, {"1", "2", "3"}, {"3", "4"}]


def test_padded_baskets_need_their_format(write):
    path = write("t.csv", "whole milk,rye,007\ntea,whole milk,\njam,,\n")
    with pytest.raises(HedgerowError, match="--format set-lines"):
        hedgerow.load(path)
    assert to_sets(hedgerow.load(path, format="set-lines")) == SETS


@pytest.mark.parametrize(
    "text", ["hyperedge,node,x\ne,a\nf\n", "ticket,text\nT1,a,b\nT2,a,b,c\n", "Title\nticket,account\nT1,a\n"]
)
def test_a_broken_table_is_not_baskets(write, text):
    with pytest.raises(HedgerowError):
        hedgerow.load(write("t.csv", text))


def test_baskets_take_side_tables_and_new_data(write, plain):
    aisles = write("n.csv", "item,aisle\ntea,1\njam,2\n")
    graph = hedgerow.load(write("t.basket", BASKETS), node="item", nodes=aisles, node_label="aisle")
    assert plain(graph.table("node").labels) == ["1", "2", None, None, None]
    for text in ("tea,jam\n", "hyperedge,item\ne,tea\ne,jam\n"):
        assert to_sets(hedgerow.load(write("new.csv", text), like=graph)) == [{"tea", "jam"}]


def test_gmt(write, plain):
    path = write("t.gmt.gz", gzip.compress(b'A\t5" end\tG1\tG2\t\r\n\r\nB\t\tG2\r\nC\tna\r\n'))
    graph = hedgerow.load(path)
    assert dict(zip(graph.ids("hyperedge")["hyperedge"], to_sets(graph), strict=True)) == {
        "A": {"G1", "G2"},
        "B": {"G2"},
        "C": set(),
    }
    graph = hedgerow.load(path, hyperedge="set", hyperedges=write("h.csv", "set,y\nB,p\nA,q\n"), hyperedge_label="y")
    assert plain(graph.table("hyperedge").labels[graph.index("hyperedge")]) == ["q", "q", "p"]
    with pytest.raises(HedgerowError, match=r"line 1.*no tab"):
        hedgerow.load(write("t.gmt", "A na G1\n"))


@pytest.mark.parametrize("text", ["\n% a\n\n2 3\n1 2\n2 3\n\n% end\n", "2 3 % sizes\n\n1 2\n\n2 3\n"])
def test_hmetis_may_have_blank_lines_and_comments(write, text):
    assert to_sets(hedgerow.load(write("t.hgr", text))) == [{"1", "2"}, {"2", "3"}]
