"""The manual's examples run, page by page, on the demo's tables."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from hedgerow_cli._app import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
ON_PATH = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
# The commands of other pages need a GPU, a reader's own files or minutes, so they are only parsed.
RUNNABLE = ["predicting.md", "cli.md", "scale.md", "formats.md", "time.md", "updating.md"]


def examples(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def with_store(demo, page):
    if "--out roles.h5" not in examples(page, "sh") or "roles.h5" in examples(page, "python"):
        Path("roles.h5").write_bytes(Path("run/data.h5").read_bytes())


@each([page for page in PAGES if examples(page, "python")])
def test_python_examples_run(with_store, page):
    if 'load("cora")' in examples(page, "python") and "HEDGEROW_DATA" not in os.environ:
        pytest.skip("needs HEDGEROW_DATA")
    Path("examples.py").write_text(f"import hedgerow, numpy as np\n{examples(page, 'python')}")
    subprocess.run([sys.executable, "examples.py"], check=True)


@each([ROOT / "docs" / name for name in RUNNABLE])
def test_shell_examples_run(with_store, page):
    Path("predictions.csv").unlink()
    subprocess.run(["bash", "-e"], input=examples(page, "sh"), text=True, check=True, env=ON_PATH)


def test_the_tutorial_runs_as_written(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = examples(ROOT / "docs/tutorial.md", "sh")
    subprocess.run(["bash", "-e"], input=script, text=True, check=True, env=ON_PATH, cwd=tmp_path)
    table = (tmp_path / "helpdesk/comparison/comparison.md").read_text()
    hmp, mlp = (float(re.search(rf"\| {name} \| 1 \| (\S+)", table)[1]) for name in ("hmp", "mlp"))
    assert hmp > mlp + 0.03


def test_every_command_in_the_manual_parses():
    text = "\n".join(examples(page, "(?:sh|bash|console)") for page in PAGES).replace("\\\n", "")
    lines = re.findall(r"(?:^|\$ |--no-python -- )hedgerow ([^#>&\n]+)", text, re.MULTILINE)
    assert len(lines) > 40
    for name, *arguments in map(shlex.split, lines):
        typer.main.get_command(app).commands[name].make_context(name, arguments)


@each(PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_api_reference_is_current():
    made = subprocess.run(
        [sys.executable, ROOT / "scripts/api_reference.py"], capture_output=True, text=True, check=True
    )
    assert made.stdout == (ROOT / "docs/api.md").read_text(), "python scripts/api_reference.py > docs/api.md"
