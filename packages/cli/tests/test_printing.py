from pathlib import Path

import pytest

import hedgerow


def test_version(cli):
    assert cli("--version").out == f"hedgerow {hedgerow.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["info", "missing.toy"], "missing.toy"),
        (["info", "toy", "--option", "length"], "KEY=VALUE"),
        (["info", "toy", "--lable", "x"], "--label"),
        (["train"], "DATA"),
        (["train", "toy", "--set", "lr"], "KEY=VALUE"),
        (["train", "--resume", "run", "--seed", "0"], "--resume"),
        (["predict", "nowhere"], "not a run folder"),
        (["embed", "run", "--level", "edge"], "hyperedge"),
    ],
)
def test_a_mistake_gives_exit_code_2_and_one_message(cli, arguments, cause):
    result = cli(*arguments)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err
    assert result.err.count("Error:") == 1


def test_labels_stay_text_in_a_table(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert r"[bold]x[/bold] :smile: \x1b[2J\x07\u202e" in cli("info", "toy").out


def test_notes_stay_text_and_on_one_line(cli):
    Path("in.toy").write_text("[red]é[/red]\x1b]0;title\x07\nError: forged")
    assert cli("import", "in.toy", "--out", "out.toy").err.startswith(r"[red]é[/red]\x1b]0;title\x07\nError: forged")


def test_json_holds_no_raw_control_characters(cli):
    assert cli("info", "toy", "--json").out.replace("\n", "").isprintable()


def test_plugins_are_listed_with_their_provider_and_problems(cli):
    hedgerow.register("rival", datasets={"toy": dict})
    try:
        rows = [line.split() for line in cli("plugins").out.splitlines()]
    finally:
        hedgerow.unregister("rival")
    assert ["datasets", "toy-plugin", "toy"] in rows
    assert ["problem", "Plugin", "'rival'"] in [row[:3] for row in rows]
