import csv

import pandas as pd
import pytest

import hedgerow

FORMULAS = ["=1+1", " =A1", "\t=A1", "+A1", "-2+3", "@SUM(A1)", "-cmd|' /C calc'!A0"]
HARMLESS = ["@alice", "-5", "+47", "-1.5e3", "-", "=", "a=b", "a@b.org", "a\rb", "a\nb", 'say "hi"', "é"]


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_only_formulas_are_escaped(tmp_path, caplog, name, delimiter):
    frame = pd.DataFrame({"=id": FORMULAS + HARMLESS, "number": -0.5})
    before = frame.copy(deep=True)
    hedgerow.save(frame, tmp_path / name)
    with (tmp_path / name).open(newline="", encoding="utf-8") as file:
        ids, numbers = zip(*csv.reader(file, delimiter=delimiter), strict=True)
    assert list(ids) == ["'=id", *("'" + text for text in FORMULAS), *HARMLESS]
    assert set(numbers[1:]) == {"-0.5"}
    assert f"{len(FORMULAS) + 1} cells" in caplog.text
    pd.testing.assert_frame_equal(frame, before)


def test_no_warning_without_formulas_and_parquet_is_exact(tmp_path, caplog):
    hedgerow.save(pd.DataFrame({"id": HARMLESS}), tmp_path / "out.csv")
    hedgerow.save(pd.DataFrame({"id": FORMULAS}), tmp_path / "out.parquet")
    assert list(pd.read_parquet(tmp_path / "out.parquet").id) == FORMULAS
    assert not caplog.text


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.tsv", "out.parquet", "out.hif"])
def test_everything_survives_export_and_import(tmp_path, plain, name):
    graph = hedgerow.load(
        pd.DataFrame({"hyperedge": "e1", "node": ["007", "b", "b"], "role": list("xyx"), "weight": [0.5, None, 2]}),
        nodes=pd.DataFrame({"node": ["007", "b", "z"], "kind": ["p", None, "q"], "split": ["train", "valid", "test"]}),
        hyperedges=pd.DataFrame({"hyperedge": ["e1", "empty"]}),
        **(roles := {"label": "role", "node_label": "kind", "split_column": "split"}),
    )
    hedgerow.save(graph, tmp_path / name)
    again, expected = plain(hedgerow.load(tmp_path / name, **roles)), plain(graph)
    for level in hedgerow.LEVELS:
        again[level]["attributes"] = {}
    assert again == expected


def test_says_that_a_feature_matrix_is_not_exported(tmp_path, caplog):
    hedgerow.save(hedgerow.load("hyperchains", chains=4), tmp_path / "out.csv")
    assert "does not hold the node feature matrix" in caplog.text
