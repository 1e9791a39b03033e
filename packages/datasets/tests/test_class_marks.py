"""Columns that give away one class, and honest ones that look a little like them."""

import numpy as np
import pandas as pd
import pytest

import hedgerow

RANDOM = np.random.default_rng(0)
LINE = np.tile([1, 2, 3, 4, 5], 80)
ROLE = np.where(LINE == 1, "owner", RANDOM.choice(["reviewer", "watcher", "guest"], 400))
NUMBER, NOISE = RANDOM.integers(10, 40, 400), RANDOM.random(400)
TICKETS = pd.DataFrame({"hyperedge": np.arange(400) // 5, "node": RANDOM.integers(60, size=400), "role": ROLE})
IS_OWNER = ROLE == "owner"
LEAKS = {
    "blank for one class": np.where(IS_OWNER, None, NUMBER.astype(str).astype(object) + " th part"),
    "blank for two classes": np.where(np.isin(ROLE, ["owner", "guest"]), np.nan, NOISE),
    "filled for one class": np.where(IS_OWNER, NOISE, np.nan),
    "a date for one class": pd.Series(pd.to_datetime(NUMBER, unit="D")).where(IS_OWNER),
    "line number": LINE,
    "line number with slips": np.where(np.arange(400) % 101 == 0, 3, LINE),
    "a value in the middle": np.where(IS_OWNER, 25, NUMBER * 2),
    "a category": np.array(list("-abcde"))[LINE],
    "a low threshold": np.where(IS_OWNER, NUMBER, NUMBER + 30),
    "a high threshold": np.where(IS_OWNER, NUMBER + 30, NUMBER),
}
HONEST = {
    "blank at random": np.where(NOISE < 0.2, np.nan, NUMBER),
    "blank for some owners": np.where(IS_OWNER & (NOISE < 0.5), np.nan, NUMBER),
    "owners tend to be higher": NUMBER + 15 * IS_OWNER,
}


@pytest.mark.parametrize("column", LEAKS.values(), ids=LEAKS)
def test_a_leak_is_left_out_unless_kept(column):
    graph = hedgerow.load(TICKETS.assign(x=column), label="role")
    assert not graph.table("incidence").columns
    assert "'x': it all but equals the label 'role'" in graph.metadata["notes"][-1]
    assert "x" in hedgerow.load(TICKETS.assign(x=column), label="role", keep="x").table("incidence").columns


@pytest.mark.parametrize("column", HONEST.values(), ids=HONEST)
def test_an_honest_column_is_used(column):
    graph = hedgerow.load(TICKETS.assign(x=column), label="role")
    assert list(graph.table("incidence").columns) == ["x"]


def test_a_nodes_own_trait_may_settle_its_role():
    node = np.where(IS_OWNER, NUMBER, NUMBER + 30)
    frame = TICKETS.assign(node=node, team=np.where(node < 40, "customer", np.where(node % 2, "sales", "support")))
    assert list(hedgerow.load(frame, label="role").table("incidence").columns) == ["team"]


def test_a_measurement_that_separates_a_class_is_used_with_a_note():
    graph = hedgerow.load(TICKETS.assign(x=NOISE + IS_OWNER), label="role")
    assert list(graph.table("incidence").columns) == ["x"]
    assert "A threshold on 'x' all but gives a class" in " ".join(graph.metadata["notes"])


def test_a_leak_in_the_table_of_labelled_nodes():
    nodes = pd.DataFrame({"node": range(400), "kind": ROLE, "x": LEAKS["filled for one class"]})
    assert not hedgerow.load(TICKETS[["hyperedge", "node"]], nodes=nodes, node_label="kind").table("node").columns
