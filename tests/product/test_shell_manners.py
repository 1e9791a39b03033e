"""Mistakes, pipes, terminals and Ctrl-C, in a real process."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("demo")
AWKWARD_WEEK = "ticket,account\n=1+1,user-001\n=1+1,\x1b[2Jghost\n"


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ("import roles.csv --hyperedge tickt --node account --out x.h5", "'ticket'"),
        ("train run/data.h5 --set dropuot=0.1 --out x", "Did you mean 'dropout'?"),
        ("train run/data.h5 --exchanger performr --out x", "Did you mean 'performer'?"),
        ("train run/data.h5 --out run", "--force"),
        ("predict run --out predictions.csv", "--force"),
    ],
)
def test_a_mistake_names_its_fix_and_writes_nothing(cli, arguments, fix):
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    last_line = cli(arguments, code=2).stderr.splitlines()[-1]
    assert last_line.startswith("Error: ")
    assert fix in last_line
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


def test_a_terminal_gets_neither_formulas_nor_control_characters(program):
    Path("awkward.csv").write_text(AWKWARD_WEEK)
    screen, terminal = pty.openpty()
    subprocess.run(
        [program, "predict", "run", "awkward.csv", "--ignore=team", "--ignore=years"], stdout=terminal, check=True
    )
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert r"'=1+1,\x1b[2Jghost" in shown.replace('"', "")
    assert "\x1b" not in shown


@pytest.mark.parametrize("arguments", [["predict", "run"], ["info", "run/data.h5"]])
def test_a_closed_pipe_is_quiet(program, arguments):
    with subprocess.Popen([program, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_ctrl_c_gives_a_command_that_finishes_the_run(program, cli):
    command = [program, "train", "run/data.h5", "--epochs", "100", "--set", "checkpoint_seconds=0", "--out", "long"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch"))
        process.send_signal(signal.SIGINT)
        advice = process.stderr.read()
    assert process.returncode == 130
    assert "Resuming after epoch" in cli(advice.partition("Continue with: hedgerow ")[2]).stderr
    unbroken, resumed = (json.loads(Path(run, "metrics.json").read_text()) for run in ("run", "long"))
    assert resumed["test"] == unbroken["test"]


@pytest.mark.parametrize("command", ["predict run", "evaluate run next-week-roles.csv", "info run/data.h5", "plugins"])
def test_a_full_disk_behind_stdout_is_named(demo, program, command):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            [program, *command.split()], stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert result.returncode == 2
    assert result.stderr.endswith("Error: Cannot write to stdout: No space left on device.\n")
