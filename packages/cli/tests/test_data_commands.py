import json
from pathlib import Path

import pytest


def test_data_options_reach_load_under_their_own_names(cli, loads):
    cli("info", "toy", "--hyperedge", "year", "--hyperedge", "team", "--node-label", "kind", "--skip-rows", "2")
    assert loads == [{"hyperedge": ["year", "team"], "node_label": "kind", "skip_rows": 2}]


def test_option_is_passed_on_as_typed(cli, loads):
    cli("info", "toy", "--option", "code=007", "--option", "filter=A=b")
    assert loads == [{"code": "007", "filter": "A=b"}]


def test_no_file_of_several_is_dropped_in_silence(cli):
    for name in ("a.toy", "b.toy"):
        Path(name).write_text("")
    result = cli("import", "a.toy", "b.toy", "--out", "c.toy")
    assert result.code == 2
    assert "reads one file or folder, not 2" in result.err


def test_info_as_json(cli):
    facts = json.loads(cli("info", "toy", "--json").out)
    assert (facts["nodes"], facts["hyperedges"], facts["incidences"]) == (3, 2, 4)


@pytest.mark.parametrize("command", ["import", "export"])
def test_converting_writes_the_file_and_prints_the_notes(cli, command):
    result = cli(command, "toy", "--out", "copy.toy")
    assert (result.code, result.out) == (0, "")
    assert "Left out the column 'notes'." in result.err
    assert "4 incidences" in Path("copy.toy").read_text()


def test_a_taken_output_is_refused_before_loading_unless_forced(cli, loads):
    Path("copy.toy").write_text("precious")
    result = cli("import", "toy", "--out", "copy.toy")
    assert (result.code, loads, Path("copy.toy").read_text()) == (2, [], "precious")
    assert cli("import", "toy", "--out", "copy.toy", "--force").code == 0
    assert Path("copy.toy").read_text() != "precious"


def test_side_tables_are_repeatable(cli, loads):
    cli("info", "toy", "--nodes", "ages.csv", "--nodes", "teams.csv", "--hyperedges", "sizes.csv")
    assert loads == [{"nodes": ["ages.csv", "teams.csv"], "hyperedges": "sizes.csv"}]


@pytest.mark.parametrize("earlier", [("--option", "label=a"), ("--label", "a")])
def test_a_key_with_two_values_is_refused(cli, loads, earlier):
    result = cli("info", "toy", *earlier, "--option", "label=b")
    assert (result.code, loads) == (2, [])
    assert "Keep one" in result.err


@pytest.mark.parametrize(
    "arguments",
    ["info toy --label a --label b", "import toy --out a.toy --out=b.toy", "train toy --seed 1 --seed 2"],
)
def test_an_option_of_one_value_cannot_be_repeated(cli, loads, arguments):
    result = cli(*arguments.split())
    assert (result.code, loads) == (2, [])
    assert f"{arguments.split()[2]} is given more than once" in result.err
